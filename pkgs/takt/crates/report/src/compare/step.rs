//! Whether the worst latency changed from one stage to the next.
//!
//! A run counts as one observation. Its millions of samples share one boot, one memory layout
//! and one temperature, so they say nothing about how the next run will differ.

use serde::Serialize;

use super::{Stage, rank_sum};
use crate::figures::{duration, latency, to_whole_ns};
use crate::table::Tone;
use crate::{Report, Verdict};

/// A longer run finds a higher maximum. This much is the noise of the tools' clocks.
const DURATION_TOLERANCE: f64 = 0.02;
const CLOCK_TICK_S: f64 = 1.0;

#[derive(Debug, Serialize)]
pub struct Step {
    pub from: String,
    pub to: String,
    pub outcome: Outcome,
    /// Of the median worst latency.
    pub change_us: Option<f64>,
    /// `None` where no test was made.
    pub p_value: Option<f64>,
    pub reason: String,
    /// Set if one stage breaks a limit that the other passes. That needs no repeats.
    pub against_limit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Better,
    Worse,
    NotSupported,
    TooFewRepeats,
    NotComparable,
}

impl Outcome {
    pub(crate) fn words(self) -> (&'static str, Tone) {
        match self {
            Self::Better => ("better", Tone::Good),
            Self::Worse => ("worse", Tone::Bad),
            Self::NotSupported => ("the repeats do not support a difference", Tone::Doubtful),
            Self::TooFewRepeats => ("too few repeats to support a difference", Tone::Doubtful),
            Self::NotComparable => ("not comparable", Tone::Doubtful),
        }
    }
}

impl Step {
    pub(super) fn between(from: &Stage, to: &Stage, significance: f64) -> Self {
        let (outcome, p_value, reason) = match obstacle(from, to) {
            Some(obstacle) => (Outcome::NotComparable, None, obstacle),
            None => weigh(from, to, significance),
        };
        let medians = from.median_max_us.zip(to.median_max_us);
        Self {
            from: from.name.clone(),
            to: to.name.clone(),
            outcome,
            change_us: medians.map(|(from_us, to_us)| to_whole_ns(to_us - from_us)),
            p_value,
            reason,
            against_limit: against_limit(from, to).or_else(|| against_limit(to, from)),
        }
    }

    pub(crate) fn conclusion(&self) -> (&str, Tone) {
        match (self.outcome, &self.against_limit) {
            (Outcome::NotSupported | Outcome::TooFewRepeats, Some(it)) => (it, Tone::Plain),
            (outcome, _) => outcome.words(),
        }
    }
}

fn against_limit(failing: &Stage, passing: &Stage) -> Option<String> {
    let limits_us = (failing.reports().chain(passing.reports())).map(|it| it.max_latency_us);
    let limit_us = limits_us.clone().next();
    let has_one_limit = first_unlike(limits_us).is_none();
    (has_one_limit && failing.max_us > limit_us && passing.verdict == Verdict::Pass).then(|| {
        let [bad, limit, good] = [failing.max_us, limit_us, passing.max_us].map(latency);
        format!("{bad} fails the limit of {limit}, which {good} meets")
    })
}

fn weigh(from: &Stage, to: &Stage, significance: f64) -> (Outcome, Option<f64>, String) {
    let seen = format!("worst latency {}, then {}", describe(from), describe(to));
    let can_tell = |first, second| rank_sum::lowest_p_value(first, second) <= significance;
    if !can_tell(from.runs.len(), to.runs.len()) {
        let needed = (1..).find(|&n| can_tell(n, n)).expect("it falls towards 0");
        let reason = format!("{seen}; it takes {needed} runs of each to tell that from chance");
        return (Outcome::TooFewRepeats, None, reason);
    }
    let test = rank_sum::test(&from.maxima_us(), &to.maxima_us());
    let outcome = match (test.p_value <= significance, test.second_is_lower) {
        (true, true) => Outcome::Better,
        (true, false) => Outcome::Worse,
        (false, _) => Outcome::NotSupported,
    };
    let p_value = match test.p_value {
        ..0.0001 => "p < 0.0001".into(),
        p_value => format!("p = {p_value:.4}"),
    };
    let mut reason = format!("{seen}; {p_value}, and at most {significance:.4} counts");
    // Ranks follow the typical run, but the rare one is what stops a machine.
    if outcome == Outcome::Better && to.max_us >= from.max_us {
        let reason = format!("{seen}; most runs are better, but the worst of all is not");
        return (Outcome::NotSupported, Some(test.p_value), reason);
    } else if outcome == Outcome::NotSupported {
        reason += "; that does not show them to be equal";
    }
    (outcome, Some(test.p_value), reason)
}

fn describe(stage: &Stage) -> String {
    let highest = latency(stage.max_us);
    match stage.maxima_us()[..] {
        [lowest_us, .., _] => format!("{lowest_us} to {highest} in {} runs", stage.runs.len()),
        _ => format!("{highest} in 1 run"),
    }
}

/// Why a difference in the figures would not be one between the stages.
fn obstacle(from: &Stage, to: &Stage) -> Option<String> {
    for run in from.runs.iter().chain(&to.runs) {
        if let Some(flaw) = flaw(&run.report) {
            return Some(format!("{}: {flaw}", run.source.file));
        }
    }
    for stage in [from, to] {
        let settings = stage.reports().filter_map(|run| run.setting.as_ref());
        let setups = settings.map(|setting| {
            let mut loads = setting.loads.clone();
            loads.sort();
            (&setting.guest, &setting.plan_sha256, loads)
        });
        if first_unlike(setups).is_some() {
            let name = &stage.name;
            return Some(format!(
                "the runs of {name} differ in guest, plan or load, so they are no repeats"
            ));
        }
    }
    let reports = || from.reports().chain(to.reports());
    let differ = |what: &str, figure: fn(&Report) -> Option<String>| {
        let (one, other) = first_unlike(reports().filter_map(figure))?;
        Some(format!("the {what} differs: {one} and {other}"))
    };
    let durations_s = || reports().filter_map(|run| run.duration_s);
    let durations_differ = || {
        let (short_s, long_s) = (
            durations_s().reduce(f64::min)?,
            durations_s().reduce(f64::max)?,
        );
        (long_s > short_s * (1.0 + DURATION_TOLERANCE) + CLOCK_TICK_S).then(|| {
            let (short, long) = (duration(short_s), duration(long_s));
            format!("the duration differs: {short} and {long}; a longer run finds a higher maximum")
        })
    };
    differ("tool", |run| Some(run.tool.into()))
        .or_else(|| differ("period", |run| Some(latency(Some(run.period_us?)))))
        .or_else(|| differ("timer gravity", Report::timer_gravity))
        .or_else(durations_differ)
}

fn flaw(run: &Report) -> Option<&str> {
    let record_doubts = [
        (run.emulated == Some(true), "the machine was emulated"),
        (run.run_count > 1, "it holds several runs; give each a file"),
        (
            run.lost > Some(0),
            "it lost requests, so its maximum is not its worst case",
        ),
        (run.max_us.is_none(), "it states no maximum"),
    ];
    let found = record_doubts
        .into_iter()
        .find_map(|(applies, flaw)| applies.then_some(flaw));
    found.or(run.record_doubts.first().map(String::as_str))
}

fn first_unlike<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    let other = values.find(|value| *value != first)?;
    Some((first, other))
}
