//! In the guest: running the latency tool until a sample is late, and learning when that was.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use takt_sys::tracefs::event::Event;
use takt_sys::tracefs::instance::Instance;
use takt_sys::{Machine, text};

use super::protocol::{Answer, LateSample, TraceRequest};

/// `latency` prints only once a second, but with -f it raises this event at each new maximum.
const PEAK_EVENT: &str = "cobalt_core/cobalt_latpeak";

struct Tool {
    vcpu: u32,
    child: Child,
}

impl Drop for Tool {
    fn drop(&mut self) {
        // Both do nothing to a tool that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The pipe comes first, because it must close before its instance can go.
struct Peaks {
    pipe: File,
    _instance: Instance,
}

pub(super) struct Sampler {
    tools: Vec<Tool>,
    peaks: Option<Peaks>,
    threshold_ns: u64,
    is_stopped: bool,
}

fn command_line(watch: &TraceRequest, is_cobalt: bool, vcpu: u32) -> String {
    let TraceRequest {
        threshold_us,
        period_us,
        duration_s,
        ..
    } = watch;
    if is_cobalt {
        return format!("latency -f -q -c {vcpu} -p {period_us} -P 99 -T {duration_s}");
    }
    // Without --tracemark, --breaktrace only ends the run. --spike gives the sample's time.
    format!(
        "cyclictest --mlockall --quiet --threads=1 --affinity={vcpu} --priority=99 \
         --interval={period_us} --duration={duration_s} \
         --breaktrace={threshold_us} --spike={threshold_us}"
    )
}

/// From `T: 0 Spike:      74: TS:  13041669702`, in microseconds.
fn spike_of_cyclictest(output: &str, vcpu: u32) -> Option<LateSample> {
    let (latency, rest) = output.split_once("Spike:")?.1.split_once(": TS:")?;
    let ns = |text: &str| text.trim().parse::<u64>().ok()?.checked_mul(1000);
    Some(LateSample {
        vcpu,
        latency_ns: ns(latency)?,
        woke_ns: ns(rest.lines().next()?)?,
    })
}

/// From `cobalt_latpeak: ** latency peak: 61.042 us **`. An early sample is negative, and none.
fn peak_of_latency(line: &str) -> Option<LateSample> {
    let event = Event::parse(line)?;
    let digits = event.between("peak: ", " us")?.replace('.', "");
    Some(LateSample {
        vcpu: event.origin?.cpu,
        latency_ns: digits.parse().ok()?,
        woke_ns: event.time_ns?,
    })
}

fn read_all(pipe: Option<impl Read>) -> String {
    let mut bytes = Vec::new();
    // What came before an error is all there is.
    let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
    text::decode(&bytes).into_owned()
}

impl Peaks {
    fn listen(machine: &Machine) -> Result<Self> {
        let instance = Instance::create(machine, "peaks")?;
        instance.enable(&[PEAK_EVENT])?;
        instance.start()?;
        Ok(Self {
            pipe: instance.pipe()?,
            _instance: instance,
        })
    }

    fn first_above(&mut self, threshold_ns: u64) -> Result<Option<LateSample>> {
        let mut text = Vec::new();
        match self.pipe.read_to_end(&mut text) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
            _ => {}
        }
        let text = text::decode(&text);
        let mut peaks = text.lines().filter_map(peak_of_latency);
        Ok(peaks.find(|peak| peak.latency_ns > threshold_ns))
    }
}

impl Sampler {
    pub(super) fn start(machine: &Machine, watch: &TraceRequest) -> Result<Self> {
        let is_cobalt = machine.has("/proc/xenomai/version");
        let peaks = is_cobalt.then(|| Peaks::listen(machine)).transpose()?;
        let start_tool = |vcpu| {
            let line = command_line(watch, is_cobalt, vcpu);
            let mut words = line.split(' ');
            let program = words.next().unwrap_or_default();
            // Quiet, both print far less than a pipe holds.
            let mut command = Command::new(program);
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
            let child = command.args(words).stdin(Stdio::null()).spawn();
            let child = child.with_context(|| format!("cannot run {program} in the guest"))?;
            Ok(Tool { vcpu, child })
        };
        Ok(Self {
            tools: (0..watch.vcpus).map(start_tool).collect::<Result<_>>()?,
            peaks,
            threshold_ns: u64::from(watch.threshold_us) * 1000,
            is_stopped: false,
        })
    }

    /// Only signals the tools. Reaping them and removing the trace buffer are slow, and wait for
    /// the drop, because the clocks match worse the later they are compared.
    pub(super) fn stop(&mut self) {
        for tool in &mut self.tools {
            let _ = tool.child.kill();
        }
        self.is_stopped = true;
    }

    pub(super) fn is_running(&self) -> bool {
        !self.is_stopped
    }

    /// `None` while the tools run and no sample is late.
    pub(super) fn outcome(&mut self) -> Result<Option<Answer>> {
        let mut is_running = false;
        for tool in &mut self.tools {
            let Some(status) = tool.child.try_wait()? else {
                is_running = true;
                continue;
            };
            let output = read_all(tool.child.stdout.take());
            if let Some(sample) = spike_of_cyclictest(&output, tool.vcpu) {
                return Ok(Some(Answer::Late(sample)));
            }
            ensure!(
                !output.contains("Break value"),
                "the guest's cyclictest did not say when its late sample was"
            );
            let complaint = read_all(tool.child.stderr.take());
            ensure!(
                status.success(),
                "the latency tool failed ({status}): {}",
                complaint.trim()
            );
        }
        if let Some(peaks) = &mut self.peaks
            && let Some(sample) = peaks.first_above(self.threshold_ns)?
        {
            return Ok(Some(Answer::Late(sample)));
        }
        Ok((!is_running).then_some(Answer::OnTime))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(vcpu: u32, latency_ns: u64, woke_ns: u64) -> Option<LateSample> {
        Some(LateSample {
            vcpu,
            latency_ns,
            woke_ns,
        })
    }

    #[test]
    fn reads_the_time_of_a_spike_from_cyclictest() {
        let summary =
            "T: 0 (30376) P:99 I:1000 C:      1 Min:     74 Act:   74 Avg:   74 Max:      74\n";
        let output = format!("{summary}\nT: 0 Spike:      74: TS:  13041669702\nspikes = 1\n");
        let expected = sample(2, 74_000, 13_041_669_702_000);
        assert_eq!(spike_of_cyclictest(&output, 2), expected);
        assert_eq!(spike_of_cyclictest(summary, 2), None);
    }

    #[test]
    fn stopping_kills_the_tools_and_does_not_wait_for_them() {
        let child = Command::new("sleep").arg("20").spawn().unwrap();
        let process = format!("/proc/{}", child.id());
        let mut sampler = Sampler {
            tools: vec![Tool { vcpu: 0, child }],
            peaks: None,
            threshold_ns: 0,
            is_stopped: false,
        };
        sampler.stop();
        assert!(!sampler.is_running());
        assert!(std::fs::exists(process).unwrap(), "it was reaped");
        assert_eq!(sampler.tools[0].child.wait().unwrap().code(), None);
    }

    #[test]
    fn reads_a_peak_from_cobalt() {
        let line = |peak| {
            format!(
                " sampling-412-414 [001] *.... 9.000250: cobalt_latpeak: ** latency peak: {peak} us **"
            )
        };
        let expected = sample(1, 61_042, 9_000_250_000);
        assert_eq!(peak_of_latency(&line("61.042")), expected);
        assert_eq!(peak_of_latency(&line("0.-350")), None);
    }
}
