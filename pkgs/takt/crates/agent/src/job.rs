//! The command lines of the measuring tools. The agent runs no others.

use takt_model::cpu_set::CpuSet;
use takt_model::run::{Method, Tool};
use takt_sys::kill_with_parent;

/// One start of a tool on some CPUs.
#[derive(Clone, Debug)]
pub struct Job {
    pub method: Method,
    pub cpus: CpuSet,
    /// `None` in a guest.
    pub host: Option<OnHost>,
}

#[derive(Clone, Debug)]
pub struct OnHost {
    /// Where the tool's other threads run.
    pub housekeeping: CpuSet,
    /// Above the vCPUs. Each tool moves a thread to the measured CPU before it raises that
    /// thread's priority, and behind a polling vCPU it would never get that far.
    pub start_priority: u8,
}

impl Job {
    pub fn in_guest(method: Method, vcpus: u32) -> Self {
        Self {
            method,
            cpus: (0..vcpus).collect(),
            host: None,
        }
    }

    /// Each with the first CPU that it measures.
    pub fn command_lines(&self) -> Vec<(u32, Vec<String>)> {
        let mut cpus = self.cpus.iter();
        // The kernel has one timerlat tracer, for all CPUs.
        if self.method.tool == Tool::Timerlat {
            let first = cpus.next().map(|cpu| (cpu, self.command_line(&self.cpus)));
            return first.into_iter().collect();
        }
        cpus.map(|cpu| (cpu, self.command_line(&CpuSet::from_iter([cpu]))))
            .collect()
    }

    pub fn command_line(&self, cpus: &CpuSet) -> Vec<String> {
        let mut line = self.tool_line(cpus);
        if let Some(host) = &self.host {
            let housekeeping = &host.housekeeping;
            let placement = match self.method.tool {
                Tool::Cyclictest => format!("--mainaffinity={housekeeping}"),
                Tool::Timerlat => format!("-H {housekeeping}"),
                Tool::Oslat => format!("-C {}", housekeeping.iter().next().unwrap_or(0)),
                _ => String::new(),
            };
            let policy = match self.method.tool {
                // It only runs on CPUs without a vCPU, and its main thread must stay normal.
                Tool::Oslat => String::new(),
                _ => format!("chrt --fifo {}", host.start_priority),
            };
            // If takt is killed, rtla must outlive printing to nobody, or its tracer stays on.
            let kill_with_parent = kill_with_parent::WORDS.join(" ") + " env --ignore-signal=PIPE";
            line = format!("{kill_with_parent} {policy} {line} {placement}");
        }
        line.split_whitespace().map(String::from).collect()
    }

    fn tool_line(&self, cpus: &CpuSet) -> String {
        let Method {
            tool,
            duration_s,
            period_us,
            priority,
            ..
        } = self.method;
        let histogram_us = self.method.histogram_us();
        match tool {
            // Without -b, `latency` overlooks every mode switch that costs under 100 µs.
            Tool::Latency => format!(
                "latency -b -s -h -H {histogram_us} -c {cpus} -p {period_us} -P {priority} \
                 -T {duration_s}"
            ),
            Tool::Cyclictest => format!(
                "cyclictest --mlockall --quiet --threads=1 --affinity={cpus} --priority={priority} \
                 --interval={period_us} --duration={duration_s} --histogram={histogram_us}"
            ),
            Tool::Timerlat => format!(
                "rtla timerlat hist --no-aa -E 1000 -c {cpus} -p {period_us} -P f:{priority} \
                 -d {duration_s}s"
            ),
            Tool::Oslat if priority == 0 => format!("oslat -z -b 1000 -c {cpus} -D {duration_s}"),
            Tool::Oslat => format!("oslat -z -b 1000 -c {cpus} -D {duration_s} -f {priority}"),
            Tool::CommandToOutput | Tool::IrqResponse | Tool::Ethercat => String::new(),
        }
    }
}
