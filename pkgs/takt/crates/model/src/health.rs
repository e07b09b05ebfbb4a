//! How a guest is supervised, and what its supervisor knows of it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::versioned::Versioned;

/// Bucket `n` counts the cycles that were up to 2ⁿ µs late, and are in no bucket before it.
pub const LATENESS_BUCKETS: usize = 24;

/// A guest's `health` in the plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Supervision {
    /// The three signs of life that the guest is declared to give.
    pub heartbeat: bool,
    pub cycle: bool,
    pub watchdog: bool,
    pub hang_s: u32,
    pub restarts_on_hang: bool,
    pub start_s: u32,
    pub traces: bool,
    pub journal_mib: u64,
    pub core_dumps_mib: u64,
    pub probation: Probation,
}

impl Supervision {
    pub fn has_memory(&self) -> bool {
        self.heartbeat || self.cycle
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probation {
    /// A program update always has one.
    pub is_in_trials: bool,
    pub duration_s: u32,
    /// Command lines, by name.
    pub checks: BTreeMap<String, Vec<String>>,
}

/// An enum whose words in JSON, metrics and text are the same.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$own:meta])* $variant:ident),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        $(#[$meta])*
        pub enum $name { $($(#[$own])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(&format!("{self:?}").to_lowercase())
            }
        }
    };
}

words! {
    #[derive(Default)]
    Condition {
        /// It has given no sign of life yet.
        #[default]
        Silent,
        Alive,
        Frozen,
        /// Its cycle stands still.
        Stalled,
        /// It has overwritten the header of its health memory.
        Damaged,
    }
}

impl Condition {
    pub fn is_hang(self) -> bool {
        !matches!(self, Self::Silent | Self::Alive)
    }
}

words! {
    #[derive(Default)]
    ServiceState {
        #[default]
        Unknown,
        /// Held, finished, or stopped on purpose.
        Stopped,
        Starting,
        Running,
        Stopping,
        Failed,
    }
}

words! {
    IncidentKind {
        /// Of a control service.
        Crash,
        /// QEMU ended unasked.
        End,
        Hang,
        /// The program reported an overrun.
        Miss,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CycleTimes {
    pub number: u32,
    pub late_ns: u32,
    pub run_ns: u32,
}

/// Since the guest started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cycle {
    pub is_running: bool,
    pub count: u64,
    pub overruns: u64,
    pub max_late_ns: u32,
    pub max_run_ns: u32,
    pub late_sum_ns: u64,
    pub lateness_buckets: [u64; LATENESS_BUCKETS],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub qemu_pid: u32,
    /// The host's uptime when this was written.
    pub seen_at_s: f64,
    pub condition: Condition,
    pub services: BTreeMap<String, ServiceState>,
    /// `None` while no program has reported, unless one is declared to.
    pub cycle: Option<Cycle>,
    /// The first incident since the guest started.
    pub first_trouble: Option<String>,
    /// Since the host booted, recorded or not.
    pub incidents: BTreeMap<IncidentKind, u64>,
}

impl Versioned for Health {
    const FORMAT: &'static str = "takt-health";
    const VERSION: u64 = 1;
}

impl Health {
    pub fn is_faulty(&self) -> bool {
        self.condition.is_hang() || self.services.values().any(|it| *it == ServiceState::Failed)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.condition {
            Condition::Silent => write!(out, "It has given no sign of life.")?,
            Condition::Stalled => write!(out, "Its cycle is stalled.")?,
            Condition::Damaged => write!(out, "Its health memory is damaged.")?,
            other => write!(out, "It is {other}.")?,
        }
        for (name, state) in &self.services {
            write!(out, "\nService {name}: {state}")?;
        }
        if let Some(cycle) = &self.cycle {
            write!(
                out,
                "\nCycle: {}; {} cycles, {} overruns; worst lateness {:.1} µs, run time {:.1} µs",
                if cycle.is_running {
                    "running"
                } else {
                    "not running"
                },
                cycle.count,
                cycle.overruns,
                f64::from(cycle.max_late_ns) / 1e3,
                f64::from(cycle.max_run_ns) / 1e3,
            )?;
        }
        let counts = self
            .incidents
            .iter()
            .map(|(kind, it)| format!("{kind} {it}"));
        match counts.collect::<Vec<_>>().join(", ") {
            counts if counts.is_empty() => Ok(()),
            counts => write!(
                out,
                "\nIncidents since boot: {counts}; see 'takt incidents'"
            ),
        }
    }
}

/// The audit before a guest's release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub qemu_pid: u32,
    /// The findings that did not pass.
    pub faults: Vec<String>,
    pub is_held: bool,
}

impl Versioned for Release {
    const FORMAT: &'static str = "takt-release";
    const VERSION: u64 = 1;
}
