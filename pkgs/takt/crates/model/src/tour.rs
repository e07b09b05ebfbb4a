//! A comparison of systems on one machine, as it is stored beside its runs.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::versioned::{self, Versioned};

/// The name of the full system's visits.
pub const FULL_SYSTEM: &str = "takt";
/// cyclictest on the guest's CPUs with no guest, in the full system.
pub const FLOOR: &str = "floor";
pub const MAX_ROUNDS: u32 = 50;
const MAX_NAME_BYTES: usize = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tour {
    pub settings: Settings,
    /// The boots to make. Empty where each visit is recorded by hand.
    pub route: Vec<ScheduledBoot>,
    /// How many of them are over, with or without a result.
    pub stops_done: usize,
    /// Still true after a boot, it tells that the machine went down in a measurement.
    pub is_measuring: bool,
    pub visits: Vec<RoundResult>,
}

impl Versioned for Tour {
    const FORMAT: &'static str = "takt-tour";
    const VERSION: u64 = 2;
    const OLDEST_VERSION: u64 = 1;
}

/// What is the same in every visit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub guest: String,
    pub duration_s: u32,
    pub period_us: u32,
    pub loads: Vec<Load>,
    /// For the guest to answer in.
    pub patience_s: u32,
    /// The bus' round trip is measured, in place of the timer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bus: bool,
}

/// What a tour asks, and so which targets it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    SteadyLoad,
    Day,
    Bus,
}

impl Settings {
    pub fn question(&self) -> Question {
        match (self.loads.contains(&Load::Day), self.bus) {
            (true, _) => Question::Day,
            (_, true) => Question::Bus,
            _ => Question::SteadyLoad,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledBoot {
    pub name: String,
    pub round: u32,
    pub system: PathBuf,
    /// In the boot menu. `None` for the full system, which is the default.
    pub entry_id: Option<String>,
}

/// One measurement of one system. Its run is the file `run_file`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundResult {
    pub name: String,
    pub round: u32,
    /// Why it gave no result.
    pub failure: Option<String>,
    pub counts: Option<Counts>,
    pub events: Option<Events>,
    pub looks: MonitorCounts,
}

/// How often takt looked at the machine during the scored run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MonitorCounts {
    pub audits: u32,
    pub metrics: u32,
}

/// Over the guest's vCPU threads and CPUs, while the scored run's tool was measuring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub duration_s: f64,
    pub involuntary_switches: Option<u64>,
    pub run_queue_wait_ns: Option<u64>,
    pub migrations: Option<u64>,
    pub device_interrupts: Option<u64>,
    pub ipis: Option<u64>,
}

/// From trace events, in a short run of their own, because tracing adds latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    pub duration_s: f64,
    pub host_ticks: Option<u64>,
    pub kvm_exits: Option<u64>,
    /// The timer interrupts that the guest took: the tool's, and its kernel's tick.
    pub guest_timers: Option<u64>,
    /// Of the last vCPU, if the bus was polled there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub polling_exits: Option<u64>,
}

impl Tour {
    pub fn new(settings: Settings, route: Vec<ScheduledBoot>) -> Self {
        Self {
            settings,
            route,
            stops_done: 0,
            is_measuring: false,
            visits: Vec::new(),
        }
    }

    /// In the oldest version that holds it, for the takt of an older system. One that cannot read
    /// a tour which is under way ends it.
    pub fn to_json(&self) -> Result<String> {
        let Settings { bus, loads, .. } = &self.settings;
        match !bus && loads.iter().all(|it| Load::ALL.contains(it)) {
            true => versioned::to_older_json(self, 1),
            false => versioned::to_json(self),
        }
    }

    pub fn next_stop(&self) -> Option<&ScheduledBoot> {
        self.route.get(self.stops_done)
    }

    pub fn next_round_of(&self, name: &str) -> u32 {
        let own = self.visits.iter().filter(|visit| visit.name == name);
        own.map(|visit| visit.round).max().unwrap_or(0) + 1
    }
}

impl RoundResult {
    pub fn failed(name: &str, round: u32, failure: impl ToString) -> Self {
        Self {
            name: name.into(),
            round,
            failure: Some(failure.to_string()),
            ..Self::default()
        }
    }

    /// Within the tour's folder, so that `takt compare` takes each name's folder as a group.
    pub fn run_file(&self) -> Result<PathBuf> {
        check_name(&self.name)?;
        Ok(PathBuf::from(&self.name).join(format!("round-{:02}.json", self.round)))
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain),
        "{name:?} cannot name a system; use up to {MAX_NAME_BYTES} letters, digits, '-' and '_'"
    );
    Ok(())
}

// The names under which they were released.
pub use {MonitorCounts as Looks, RoundResult as Visit, ScheduledBoot as Stop};
