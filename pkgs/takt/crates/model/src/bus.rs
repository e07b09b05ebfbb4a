//! A guest's EtherCAT bus: what is declared of it, and what a run finds.

use serde::{Deserialize, Serialize};

/// In the plan.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bus {
    /// The number in the port's name.
    pub port: u8,
    /// Its master takes the card from Linux' driver, through which a benchmark sends.
    pub has_native_driver: bool,
    pub cycle_us: u32,
    /// With it, trials and acceptance measure the bus.
    pub max_round_trip_us: Option<f64>,
    pub max_jitter_us: f64,
    pub slaves: Option<u16>,
}

impl Bus {
    pub fn is_gated(&self) -> bool {
        self.max_round_trip_us.is_some()
    }

    pub fn round_trip_limit_us(&self) -> f64 {
        self.max_round_trip_us.unwrap_or(self.cycle_us.into())
    }
}

/// As modules/guest/fieldbus.nix names it.
pub fn port_name(port: u8) -> String {
    format!("fieldbus{port}")
}

/// A part of a run, beside its round trips.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BusRun {
    pub declared: Bus,
    pub had_link_at_start: bool,
    pub tally: Tally,
}

/// What a run, or a part of one, counts besides the round trips.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Frames that came back after the next cycle was due.
    pub late: u64,
    /// How long after its time a frame was handed to the port.
    pub max_jitter_ns: u64,
    pub jitter_sum_ns: u64,
    /// By the working counters. `None` while no frame has come back.
    pub fewest_slaves: Option<u16>,
    pub most_slaves: Option<u16>,
    pub link_losses: u64,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        let fewest = [self.fewest_slaves, other.fewest_slaves].into_iter();
        *self = Self {
            late: self.late.saturating_add(other.late),
            max_jitter_ns: self.max_jitter_ns.max(other.max_jitter_ns),
            jitter_sum_ns: self.jitter_sum_ns.saturating_add(other.jitter_sum_ns),
            fewest_slaves: fewest.flatten().min(),
            most_slaves: self.most_slaves.max(other.most_slaves),
            link_losses: self.link_losses.saturating_add(other.link_losses),
        };
    }
}
