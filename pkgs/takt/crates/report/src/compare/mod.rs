//! Stages of a tuning side by side, and whether their repeats tell them apart.

mod rank_sum;
mod step;
mod text;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use takt_model::measurement::sum_of_faults;
use takt_model::text::printable;
use takt_model::versioned::Versioned;

use crate::figures::{grouped, latency, number, stated, to_whole_ns};
use crate::table::Table;
use crate::{Report, Source, Verdict};
pub use step::{Outcome, Step};

pub const MAX_STAGES: usize = 24;
pub const MAX_REPEATS: usize = 50;
/// What is kept of all runs together.
pub const MAX_BYTES: usize = 128 << 20;
/// The chance that any step of a comparison claims a difference where there is none.
const SIGNIFICANCE: f64 = 0.05;

/// All text is safe to print.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub stages: Vec<Stage>,
    /// From each stage to the next.
    pub steps: Vec<Step>,
    /// The p-value that a step must not exceed.
    pub significance: f64,
}

impl Versioned for Comparison {
    const FORMAT: &'static str = "takt-compare";
    const VERSION: u64 = 1;
}

/// Repeats of one measurement: their extremes, sums and worst verdict.
#[derive(Debug, Serialize)]
pub struct Stage {
    pub name: String,
    pub verdict: Verdict,
    pub min_us: Option<f64>,
    pub avg_us: Option<f64>,
    pub max_us: Option<f64>,
    pub median_max_us: Option<f64>,
    pub overruns: Option<u64>,
    pub mode_switches: Option<u64>,
    pub lost: Option<u64>,
    pub runs: Vec<Repeat>,
}

#[derive(Debug, Serialize)]
pub struct Repeat {
    #[serde(flatten)]
    pub source: Source,
    #[serde(flatten)]
    pub report: Report,
}

impl Repeat {
    /// Keeps what a comparison shows of `report`, and takes the memory for that from `room_bytes`.
    pub fn within(room_bytes: &mut usize, source: Source, mut report: Report) -> Result<Self> {
        /// Of a point or a bucket, with its share of the page.
        const ENTRY_BYTES: usize = 64;
        let measurement = &mut report.measurement;
        measurement.timeline.condense();
        let buckets = measurement.histogram.iter().map(|it| it.counts.len());
        let entries = measurement.timeline.points.len() + buckets.sum::<usize>();
        let size_bytes = entries * ENTRY_BYTES + serde_json::to_vec(&report)?.len();
        *room_bytes = room_bytes.checked_sub(size_bytes).with_context(|| {
            format!(
                "the runs up to {} hold more than {} MiB of figures; compare fewer at once",
                source.file,
                MAX_BYTES >> 20
            )
        })?;
        Ok(Self { source, report })
    }
}

impl Comparison {
    pub fn of(stages: Vec<Stage>) -> Self {
        // Each step is another chance of a false claim, so they share the risk (Bonferroni).
        let significance = SIGNIFICANCE / stages.len().saturating_sub(1).max(1) as f64;
        let step = |pair: &[Stage]| Step::between(&pair[0], &pair[1], significance);
        Self {
            steps: stages.windows(2).map(step).collect(),
            stages,
            significance,
        }
    }

    pub(super) fn reports(&self) -> impl Iterator<Item = &Report> + Clone {
        self.stages.iter().flat_map(Stage::reports)
    }

    pub(super) fn is_emulated(&self) -> bool {
        self.reports().any(|report| report.emulated == Some(true))
    }

    /// Stored runs bring their own.
    pub(super) fn limits_us(&self) -> Vec<f64> {
        let mut limits_us: Vec<f64> = self.reports().map(|run| run.max_latency_us).collect();
        limits_us.sort_by(f64::total_cmp);
        limits_us.dedup();
        limits_us
    }

    pub(super) fn table(&self) -> Table {
        let columns = [
            "Group",
            "Runs",
            "Min, µs",
            "Avg, µs",
            "Max, µs",
            "Overruns",
            "Mode switches",
        ];
        let mut table = Table::of_figures("stages", &columns);
        let counts_losses = self.stages.iter().any(|stage| stage.lost.is_some());
        table.columns.extend(counts_losses.then(|| "Lost".into()));
        table.columns.push("Verdict".into());
        for stage in &self.stages {
            let cells = [
                stage.name.clone(),
                stage.runs.len().to_string(),
                number(stage.min_us),
                number(stage.avg_us),
                number(stage.max_us),
                stated(stage.overruns, grouped),
                stated(stage.mode_switches, grouped),
            ];
            let lost = counts_losses.then(|| stated(stage.lost, grouped));
            let cells = cells
                .into_iter()
                .chain(lost)
                .chain([stage.verdict.name().into()]);
            table.add_toned(stage.verdict.into(), cells);
        }
        table
    }

    /// Why runs did not pass, and what was assumed in reading them, each said once.
    pub(super) fn remarks(&self) -> Vec<String> {
        let limits: Vec<_> = self
            .limits_us()
            .into_iter()
            .map(Some)
            .map(latency)
            .collect();
        let mut remarks = vec![format!("the limit is {}", limits.join(" or "))];
        for run in self.stages.iter().flat_map(|stage| &stage.runs) {
            if matches!(
                run.report.verdict,
                Verdict::Inconclusive | Verdict::Unplugged
            ) {
                remarks.push(format!(
                    "{}: {}",
                    run.source.file,
                    run.report.reasons.join("; ")
                ));
            }
        }
        for note in self.reports().flat_map(|report| &report.notes) {
            if !remarks.contains(note) {
                remarks.push(note.clone());
            }
        }
        remarks
    }
}

impl Stage {
    pub fn of(name: &str, runs: Vec<Repeat>) -> Result<Self> {
        for (n, run) in runs.iter().enumerate() {
            if let Some(twin) = runs[..n].iter().find(|earlier| earlier.is_same_run(run)) {
                bail!(
                    "{} and {} hold the same run, which is no repeat; leave one out",
                    twin.source.file,
                    run.source.file
                );
            }
        }
        ensure!(!runs.is_empty(), "the group {name} has no runs");
        let reports = || runs.iter().map(|run| &run.report);
        let avg_sum_us: Option<f64> = reports().map(|run| run.avg_us).sum();
        let faults = |count: fn(&Report) -> Option<u64>| reports().map(count).reduce(sum_of_faults);
        let mut stage = Self {
            name: printable(name),
            verdict: reports().fold(Verdict::Pass, |worst, run| worst.max(run.verdict)),
            min_us: reports().filter_map(|run| run.min_us).reduce(f64::min),
            avg_us: avg_sum_us.map(|sum_us| to_whole_ns(sum_us / runs.len() as f64)),
            max_us: reports().filter_map(|run| run.max_us).reduce(f64::max),
            median_max_us: None,
            overruns: faults(|run| run.overruns).flatten(),
            mode_switches: faults(|run| run.mode_switches).flatten(),
            lost: faults(|run| run.lost).flatten(),
            runs,
        };
        stage.median_max_us = median(&stage.maxima_us()).map(to_whole_ns);
        Ok(stage)
    }

    pub(super) fn reports(&self) -> impl Iterator<Item = &Report> + Clone {
        self.runs.iter().map(|run| &run.report)
    }

    /// Each run's worst latency, in rising order.
    pub(super) fn maxima_us(&self) -> Vec<f64> {
        let mut maxima_us: Vec<f64> = self.reports().filter_map(|run| run.max_us).collect();
        maxima_us.sort_by(f64::total_cmp);
        maxima_us
    }
}

impl Repeat {
    /// Figures in nanoseconds also give away one run in two forms, such as a log and its plot.
    fn is_same_run(&self, other: &Self) -> bool {
        let figures = |run: &Report| (run.min_us, run.avg_us, run.max_us);
        let is_exact = self.report.max_us.is_some_and(|us| us.fract() != 0.0);
        self.source.sha256 == other.source.sha256
            || is_exact && figures(&self.report) == figures(&other.report)
    }
}

pub(super) fn median(sorted: &[f64]) -> Option<f64> {
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}
