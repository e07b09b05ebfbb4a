//! The rule that turns a measurement into a verdict.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::measurement::Measurement;
use crate::run::Run;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Criteria {
    pub max_latency_us: f64,
    pub min_duration: Duration,
    /// For the emulated test rig's boot gate only.
    pub accept_emulated: bool,
}

/// Who judges a stored run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// `takt bench`, the metrics and the bundle: as the run was started.
    AsStarted,
    /// `takt report` and `takt compare`: a short run passes only if the reader asks for that.
    Report,
    /// A trial, which must have lasted its whole time.
    Gate { accept_emulated: bool },
    /// One round of a tour.
    Tour,
}

impl Criteria {
    /// The thesis' bar, for a log and for a run that states no duration of its own.
    pub const THESIS: Self = Self {
        max_latency_us: 50.0,
        min_duration: Duration::from_secs(600),
        accept_emulated: false,
    };

    pub fn for_run(run: &Run, purpose: Purpose) -> Result<Self> {
        let own = run.min_duration_s.map(Duration::try_from_secs_f64);
        let own = own.transpose().context("its min_duration_s is damaged");
        let standard = Self::THESIS.min_duration;
        let min_duration = match purpose {
            Purpose::AsStarted => own?.unwrap_or(standard),
            // Commands and interrupts are held to a count instead.
            Purpose::Report if run.method.tool.is_exchange() => own?.unwrap_or_default(),
            Purpose::Report => own?.unwrap_or_default().max(standard),
            Purpose::Gate { .. } | Purpose::Tour => {
                Duration::from_secs(run.method.duration_s.into())
            }
        };
        Ok(Self {
            max_latency_us: run.max_latency_us,
            min_duration,
            accept_emulated: purpose
                == Purpose::Gate {
                    accept_emulated: true,
                },
        })
    }
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Inconclusive,
    /// Of a run on a bus alone: no slave was there.
    Unplugged,
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Unplugged => "unplugged",
            Self::Fail => "fail",
        }
    }
}

/// The verdict and its reasons, breaches first. Only a pass has no reasons.
pub fn judge(measurement: &Measurement, criteria: &Criteria) -> (Verdict, Vec<String>) {
    if let Some(reason) = &measurement.unplugged {
        return (Verdict::Unplugged, vec![reason.clone()]);
    }
    let (breaches, doubts) = (
        breaches(measurement, criteria),
        doubts(measurement, criteria),
    );
    let verdict = match (breaches.is_empty(), doubts.is_empty()) {
        (false, _) => Verdict::Fail,
        (true, false) => Verdict::Inconclusive,
        (true, true) => Verdict::Pass,
    };
    (verdict, [breaches, doubts].concat())
}

fn breaches(measurement: &Measurement, criteria: &Criteria) -> Vec<String> {
    let limit_us = criteria.max_latency_us;
    let mut breaches = Vec::new();
    if let Some(max_us) = measurement.max_us.filter(|&max_us| max_us > limit_us) {
        breaches.push(format!(
            "the worst latency, {max_us} µs, is over the limit of {limit_us} µs"
        ));
    }
    for (count, one, many) in [
        (measurement.overruns, "overrun", "overruns"),
        (measurement.mode_switches, "mode switch", "mode switches"),
    ] {
        match count {
            None | Some(0) => {}
            Some(1) => breaches.push(format!("1 {one}; none is allowed")),
            Some(count) => breaches.push(format!("{count} {many}; none is allowed")),
        }
    }
    breaches.extend_from_slice(&measurement.breaches);
    breaches
}

fn doubts(measurement: &Measurement, criteria: &Criteria) -> Vec<String> {
    let limit_us = criteria.max_latency_us;
    let mut doubts = measurement.doubts.clone();
    if !limit_us.is_finite() {
        doubts.push(format!("the limit, {limit_us} µs, is not a finite number"));
    }
    let Some(ceiling_us) = measurement.max_ceiling_us() else {
        doubts.push("there is no latency figure".into());
        return doubts;
    };
    if ceiling_us > limit_us && measurement.max_us.is_none_or(|max_us| max_us <= limit_us) {
        doubts.push(format!(
            "the worst latency is only known to be under {ceiling_us} µs; the limit is {limit_us} µs"
        ));
    }
    let sent = measurement.samples.unwrap_or(0);
    let sent = sent.saturating_add(measurement.lost.unwrap_or(0));
    if let Some(needed) = measurement.min_samples.filter(|&needed| sent < needed) {
        doubts.push(format!(
            "too few: it took {sent} samples, and {needed} are required"
        ));
    }
    let needed = humantime::format_duration(criteria.min_duration);
    match measurement.duration_s {
        Some(duration_s) if duration_s < criteria.min_duration.as_secs_f64() => {
            doubts.push(format!(
                "too short: it ran for {duration_s} s, and {needed} is required"
            ));
        }
        None if !criteria.min_duration.is_zero() => {
            doubts.push(format!("the duration is unknown, and {needed} is required"));
        }
        _ => {}
    }
    doubts
}
