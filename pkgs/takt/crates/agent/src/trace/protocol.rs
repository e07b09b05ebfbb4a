//! What host and agent say to each other after a `Trace` request. Hanging up ends all of it.

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use takt_model::cpu_set::MAX_CPUS;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    pub threshold_us: u32,
    pub period_us: u32,
    pub duration_s: u32,
    pub vcpus: u32,
    pub recording: Option<Recording>,
}

/// How the guest's own events are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Recording {
    /// In the guest's memory, and fetched after the late sample
    Separate,
    /// By trace-cmd's agent, which streams them to the host all the while
    Joint,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case", deny_unknown_fields)]
pub enum TraceCommand {
    /// Follows `Ready`. Answered, in time, with `Late` or `OnTime`.
    Start {},
    ReadClock {},
    /// Answered with `Data` and then `Sent`. The offset is the host's clock less the guest's.
    SendRecording {
        offset_ns: i64,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Answer {
    Ready,
    Late(LateSample),
    OnTime,
    Clock {
        now_ns: u64,
    },
    Data {
        hex: String,
    },
    Sent,
    /// The agent's own reply to whatever fails.
    Refused {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LateSample {
    pub vcpu: u32,
    pub latency_ns: u64,
    /// When the sampling thread did run, by the guest's clock.
    pub woke_ns: u64,
}

/// The clock of every time in these messages, and of takt's traces.
pub fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl TraceRequest {
    pub fn validate(&self) -> Result<()> {
        // `latency` holds a sample in 31 bits of nanoseconds.
        let limits = [
            ("threshold in µs", self.threshold_us, 1..=2_000_000),
            ("period in µs", self.period_us, 20..=1_000_000),
            ("duration in s", self.duration_s, 2..=48 * 3600),
            ("number of vCPUs", self.vcpus, 1..=MAX_CPUS),
        ];
        for (name, value, range) in limits {
            let (low, high) = (range.start(), range.end());
            ensure!(
                range.contains(&value),
                "the {name} must be from {low} to {high}, not {value}"
            );
        }
        Ok(())
    }
}
