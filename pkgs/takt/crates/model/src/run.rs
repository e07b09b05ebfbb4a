//! A stored benchmark. It holds the tools' raw output and no verdict, so that
//! every later takt judges it afresh.
//!
//! A run on a bus is written as version 4. One with `exchanges` or `method.output` is written as
//! version 3, which covers commands, interrupts, a tour's timer and `--histogram-us`. Every other
//! run is written as version 2, and version 1 still opens.

use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::bus::BusRun;
use crate::cpu_set::CpuSet;
use crate::day::EventRecord;
use crate::exchanges::RoundTrips;
use crate::finding::Finding;
use crate::identity::Identity;
use crate::versioned::{self, Versioned};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// RFC 3339, UTC.
    pub started_at: String,
    /// Its start in seconds since 1970, but above that of each run that was stored by then. So it
    /// orders runs whatever the clock said. `None` from an older takt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<u64>,
    /// Empty for a run on the host.
    pub guest: String,
    #[serde(default)]
    pub on_host: bool,
    /// `accept` for either acceptance preset, and otherwise `None`.
    pub preset: Option<String>,
    pub method: Method,
    /// The limit that the run was started to meet.
    pub max_latency_us: f64,
    /// The shortest run that was to pass.
    pub min_duration_s: Option<f64>,
    /// Empty for an idle machine.
    pub loads: Vec<String>,
    /// The host was itself a virtual machine, by its CPU flags or its firmware's name.
    pub emulated: bool,
    /// By the host's clock, from the request until the last tool has stopped measuring.
    pub elapsed_s: f64,
    /// Why the run ended early, if it did.
    pub interruption: Option<String>,
    pub environment: Environment,
    /// The active plan. Untyped, so that a run opens whatever becomes of the plan's format.
    pub plan: Option<serde_json::Value>,
    /// The audit just before the run and, as `after.ID`, what no longer held at its end.
    pub findings: Vec<Finding>,
    pub vcpus: Vec<VcpuRun>,
    /// In place of the tools' output, where takt did the timing itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exchanges: Option<RoundTrips>,
    /// Only of a run on a bus, whose round trips are in `exchanges`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bus: Option<BusRun>,
    /// Under the load `day`. An older takt skips this key and the next, so they need no new version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub day: Vec<EventRecord>,
    #[serde(default, skip_serializing_if = "Stalls::is_unknown")]
    pub stalls: Stalls,
}

/// How often the hardware held the processor up during the run. Only Intel's processors count it.
/// It does not change the verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stalls {
    pub smis: Option<u64>,
    /// For heat, on the measured cores or their packages.
    pub throttlings: Option<u64>,
}

impl Stalls {
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

impl Versioned for Run {
    const FORMAT: &'static str = "takt-run";
    const VERSION: u64 = 4;
    const OLDEST_VERSION: u64 = 1;
}

impl Run {
    /// As stored.
    pub const MAX_BYTES: u64 = 64 << 20;

    pub fn from_json(text: &str) -> Result<Self> {
        /// A report copies all but the tools' output several times.
        const MAX_OTHER_MIB: usize = 8;
        let mut run: Self = versioned::from_json(text)?;
        let take_output = |it: &mut VcpuRun| (take(&mut it.stdout), take(&mut it.stderr));
        let outputs: Vec<_> = run.vcpus.iter_mut().map(take_output).collect();
        ensure!(
            serde_json::to_vec(&run)?.len() <= MAX_OTHER_MIB << 20,
            "it holds more than {MAX_OTHER_MIB} MiB besides its tools' output, which no run does"
        );
        for (vcpu, output) in run.vcpus.iter_mut().zip(outputs) {
            (vcpu.stdout, vcpu.stderr) = output;
        }
        Ok(run)
    }

    /// In the oldest version that holds it, so that the takt of a system that the machine falls
    /// back to can open the run that failed.
    pub fn to_json(&self) -> Result<String> {
        match (&self.bus, &self.exchanges, self.method.output) {
            (None, None, None) => versioned::to_older_json(self, 2),
            (None, ..) => versioned::to_older_json(self, 3),
            _ => versioned::to_json(self),
        }
    }

    pub fn place(&self) -> String {
        if self.on_host {
            "the host".into()
        } else {
            format!("guest {}", self.guest)
        }
    }

    /// The host CPUs that its own plan gives the guest. `None` for a run on the host.
    pub fn planned_cpus(&self) -> Option<CpuSet> {
        let plan = self.plan.as_ref().filter(|_| !self.on_host)?;
        CpuSet::deserialize(&plan["guests"][&self.guest]["cpus"]).ok()
    }

    /// Takes in the audit at the run's end.
    pub fn add_later_findings(&mut self, later: Vec<Finding>) {
        let was_unmet = |id: &str| {
            let mut before = self.findings.iter();
            before.any(|it| it.id == id && !it.is_acceptable())
        };
        let is_new = |it: &Finding| !it.is_acceptable() && !was_unmet(&it.id);
        let new: Vec<_> = later.into_iter().filter(is_new).collect();
        self.findings.extend(new.into_iter().map(|finding| Finding {
            id: format!("after.{}", finding.id),
            ..finding
        }));
    }

    /// The ids of the findings that forbid a pass.
    pub fn unmet_findings(&self) -> Vec<&str> {
        let unmet = self.findings.iter().filter(|it| !it.is_acceptable());
        // The host can be measured with its guests stopped, and for oslat it must be.
        let is_excused =
            |id: &str| self.on_host && id.starts_with("guest.") && id.ends_with(".running");
        let ids = unmet.map(|finding| finding.id.as_str());
        ids.filter(|id| !is_excused(id)).collect()
    }

    pub fn worst_so_far_us(&self) -> Option<f64> {
        let each = self.vcpus.iter().filter_map(VcpuRun::worst_so_far_us);
        each.reduce(f64::max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Latency,
    Cyclictest,
    Timerlat,
    Oslat,
    /// From a command on the host until the robot controller has written its output
    CommandToOutput,
    /// From an interrupt that the host raises until the guest has acknowledged it
    IrqResponse,
    /// A frame's round trip on the guest's EtherCAT bus
    Ethercat,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Cyclictest => "cyclictest",
            Self::Timerlat => "rtla timerlat",
            Self::Oslat => "oslat",
            Self::CommandToOutput => "command-to-output",
            Self::IrqResponse => "irq-response",
            Self::Ethercat => "ethercat",
        }
    }

    /// Whether the host times its own requests to the guest. That is no timer latency.
    pub fn is_exchange(self) -> bool {
        self.standard_count().is_some()
    }

    /// Whether it times requests and their answers, and so is no program and measures no timer.
    pub fn times_round_trips(self) -> bool {
        self.is_exchange() || self == Self::Ethercat
    }

    /// How many requests a run makes by default, and the fewest that pass.
    pub fn standard_count(self) -> Option<u64> {
        match self {
            Self::CommandToOutput => Some(1000),
            Self::IrqResponse => Some(100_000),
            _ => None,
        }
    }

    pub fn requests(self) -> &'static str {
        match self {
            Self::CommandToOutput => "commands",
            Self::IrqResponse => "interrupts",
            Self::Ethercat => "frames",
            _ => "wake-ups",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Method {
    pub tool: Tool,
    pub duration_s: u32,
    /// oslat polls, and ignores it.
    pub period_us: u32,
    /// 0 is the normal policy. Only oslat and the bus take it, and the bus then polls.
    pub priority: u8,
    /// For cyclictest and `latency`. `None` in an ordinary run, which an older agent can then take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Output>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// Where the histogram ends.
    pub histogram_us: u32,
    pub report_every_s: u32,
}

impl Output {
    pub const MAX_HISTOGRAM_US: u32 = 100_000;
    pub const MAX_REPORT_EVERY_S: u32 = 10;
}

impl Method {
    /// How many periods cover the duration.
    pub fn cycles(&self) -> u64 {
        (u64::from(self.duration_s) * 1_000_000).div_ceil(self.period_us.max(1).into())
    }

    /// Where the histogram of cyclictest or `latency` ends.
    pub fn histogram_us(&self) -> u32 {
        (self.output).map_or(1000, |it| it.histogram_us.min(Output::MAX_HISTOGRAM_US))
    }

    /// How often a periodic tool tells its worst case. Each time costs a guest a few exits.
    pub fn report_every_s(&self) -> u32 {
        let wanted_s = (self.output).map_or(self.duration_s / 120, |it| it.report_every_s);
        match (self.tool, self.output) {
            (Tool::Latency, None) => 1,
            _ => wanted_s.clamp(1, Output::MAX_REPORT_EVERY_S),
        }
    }

    /// The duration of each start of the tool. oslat tells nothing until it ends, so it runs in
    /// slices, and a run that is cut short loses only the last.
    pub fn slices_s(&self) -> Vec<u32> {
        /// Within the number of runs that the log readers take.
        const MAX_SLICES: u32 = 720;
        let total_s = self.duration_s;
        let count = match self.tool {
            Tool::Oslat => total_s.div_ceil((total_s / 10).clamp(5, 60)),
            _ => 1,
        };
        let count = count.clamp(1, MAX_SLICES);
        let slice_s = |index| total_s / count + u32::from(index < total_s % count);
        (0..count).map(slice_s).collect()
    }
}

impl fmt::Display for Method {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, ", self.tool.name())?;
        match self.tool {
            Tool::Oslat => write!(out, "polling")?,
            _ if self.priority == 0 => write!(out, "polling, every {} µs", self.period_us)?,
            _ => write!(out, "every {} µs", self.period_us)?,
        }
        match self.priority {
            0 => write!(out, " at normal priority")?,
            priority => write!(out, " at priority {priority}")?,
        }
        let duration = Duration::from_secs(self.duration_s.into());
        write!(out, " for {}", humantime::format_duration(duration))
    }
}

/// The machine and the software that a run was made on. What they do not say is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub takt_version: String,
    pub plan_sha256: String,
    pub cpu_model: Option<String>,
    pub host_kernel: Option<String>,
    pub guest_kernel: Option<String>,
    /// Cobalt fires timers this much early, which `latency` does not add back.
    pub timer_gravity: Option<String>,
    pub computer: Option<String>,
    pub mainboard: Option<String>,
    pub firmware: Option<String>,
    pub microcode: Option<String>,
    pub online_cpus: Option<String>,
    pub memory_mib: Option<u64>,
    pub host_kernel_build: Option<String>,
    pub host_command_line: Option<String>,
    pub host_clocksource: Option<String>,
    pub guest_kernel_build: Option<String>,
    pub guest_clocksource: Option<String>,
    pub cobalt_version: Option<String>,
    /// An older takt skips these four, so they need no new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    /// Its name in the Nix store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// A digest of the machine's id, which tells two PCs with one declaration apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<String>,
}

impl Environment {
    /// What is known, as labels and foreign text.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let memory = self.memory_mib.map(|mib| format!("{mib} MiB"));
        let facts = [
            ("Host name", self.host_name.as_ref()),
            ("System", self.system.as_ref()),
            ("Installation", self.installation.as_ref()),
            ("Computer", self.computer.as_ref()),
            ("Mainboard", self.mainboard.as_ref()),
            ("Firmware", self.firmware.as_ref()),
            ("Processor", self.cpu_model.as_ref()),
            ("Microcode", self.microcode.as_ref()),
            ("Online CPUs", self.online_cpus.as_ref()),
            ("Memory", memory.as_ref()),
            ("Host kernel", self.host_kernel.as_ref()),
            ("Host kernel build", self.host_kernel_build.as_ref()),
            ("Host kernel parameters", self.host_command_line.as_ref()),
            ("Host clock source", self.host_clocksource.as_ref()),
            ("Guest kernel", self.guest_kernel.as_ref()),
            ("Guest kernel build", self.guest_kernel_build.as_ref()),
            ("Guest clock source", self.guest_clocksource.as_ref()),
            ("Cobalt core", self.cobalt_version.as_ref()),
            ("Timer gravity", self.timer_gravity.as_ref()),
            ("Plan SHA-256", Some(&self.plan_sha256)),
            ("takt", Some(&self.takt_version)),
        ];
        let identity = self.identity.iter().flat_map(Identity::labelled);
        let known = identity.chain(facts);
        known
            .filter_map(|(label, value)| Some((label, value?.clone())))
            .collect()
    }
}

/// One measured vCPU or, on the host, one CPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VcpuRun {
    pub vcpu: u32,
    pub host_cpu: u32,
    /// Empty when the first one's tool measured this one too, as timerlat does.
    pub command: Vec<String>,
    /// The tool's raw output, as is `stderr`.
    pub stdout: String,
    pub stderr: String,
    /// `None` when the tool was killed or never ended.
    pub exit_code: Option<i32>,
    pub disturbances: Disturbances,
    /// What the host CPU took during the run, by row of /proc/interrupts. What the hardware posts
    /// straight to a guest is not seen.
    pub interrupts: Option<BTreeMap<String, u64>>,
    /// A point for each rise, and one for the last report.
    #[serde(default)]
    pub worst_so_far: Vec<Worst>,
    /// The longest that the host listened in vain between two reports. A paused guest measures
    /// nothing, so a long silence forbids a pass. A shorter pause can go unseen.
    pub longest_silence_s: Option<f64>,
}

/// The worst latency up to a moment of the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worst {
    pub at_s: f64,
    pub max_us: f64,
}

impl VcpuRun {
    pub fn worst_so_far_us(&self) -> Option<f64> {
        self.worst_so_far.last().map(|worst| worst.max_us)
    }

    pub fn note_worst(&mut self, at_s: f64, seen_us: f64) {
        /// A real maximum rises a few dozen times; a guest can make up more.
        const MAX_POINTS: usize = 1000;
        let max_us = self.worst_so_far_us().map_or(seen_us, |us| us.max(seen_us));
        let points = &mut self.worst_so_far;
        let ends_level = matches!(&points[..], [.., a, b] if a.max_us == b.max_us);
        if ends_level || points.len() >= MAX_POINTS {
            points.pop();
        }
        let at_s = (at_s * 1000.0).round() / 1000.0;
        points.push(Worst { at_s, max_us });
    }
}

/// What the host did to the vCPU's thread during the run. Each is `None` in a run on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disturbances {
    pub involuntary_switches: Option<u64>,
    pub migrations: Option<u64>,
    pub run_queue_wait_ns: Option<u64>,
}
