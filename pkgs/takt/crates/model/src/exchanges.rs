//! What a run holds of requests and their answers: commands, interrupts, or frames on a bus.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The histogram has buckets of 1 µs up to here.
pub const HISTOGRAM_END_US: u64 = 100_000;

/// Times are by the host's clock, but those of a bus by the guest's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundTrips {
    pub planned: u64,
    pub answered: u64,
    pub lost: u64,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub sum_ns: u64,
    pub sum_of_squares_us2: f64,
    /// Answers by whole microseconds, without the empty buckets.
    pub histogram_us: BTreeMap<u64, u64>,
    /// Answers beyond the histogram.
    pub overflows: u64,
    /// Of the guest's program during the run, if it counts them.
    pub overruns: Option<u64>,
    pub mode_switches: Option<u64>,
    /// What the figures include.
    pub notes: Vec<String>,
}

impl RoundTrips {
    pub fn planned(count: u64) -> Self {
        Self {
            planned: count,
            ..Self::default()
        }
    }

    pub fn add_answer(&mut self, latency: Duration) {
        let ns = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
        self.answered += 1;
        self.min_ns = Some(self.min_ns.map_or(ns, |min_ns| min_ns.min(ns)));
        self.max_ns = self.max_ns.max(Some(ns));
        self.sum_ns = self.sum_ns.saturating_add(ns);
        self.sum_of_squares_us2 += to_us(ns).powi(2);
        match ns / 1000 {
            us @ ..HISTOGRAM_END_US => *self.histogram_us.entry(us).or_default() += 1,
            _ => self.overflows += 1,
        }
    }

    pub fn sent(&self) -> u64 {
        self.answered.saturating_add(self.lost)
    }

    pub fn min_us(&self) -> Option<f64> {
        self.min_ns.map(to_us)
    }

    pub fn max_us(&self) -> Option<f64> {
        self.max_ns.map(to_us)
    }

    pub fn mean_us(&self) -> Option<f64> {
        (self.answered > 0).then(|| to_us(self.sum_ns) / self.answered as f64)
    }

    /// The sample's standard deviation.
    pub fn std_dev_us(&self) -> Option<f64> {
        let count = self.answered as f64;
        let squares = self.sum_of_squares_us2 - count * self.mean_us()?.powi(2);
        Some((squares.max(0.0) / (count - 1.0).max(1.0)).sqrt())
    }
}

fn to_us(ns: u64) -> f64 {
    ns as f64 / 1000.0
}

// The name under which it was released.
pub use RoundTrips as Exchanges;
