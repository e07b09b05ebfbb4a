//! The systems of a tour side by side: latency as ratios, what disturbed the guest, and the targets.

mod counts;
mod day;
mod targets;
mod text;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use takt_model::run::Run;
use takt_model::text::printable;
use takt_model::tour::{FLOOR, FULL_SYSTEM, MonitorCounts, RoundResult, Settings, Tour};
use takt_model::versioned::Versioned;
use takt_sys::files;

use crate::compare::{self, Comparison, Repeat, Stage};
use crate::{Criteria, Purpose, Report, Source};
use counts::Rates;
use day::DayCost;
use targets::Target;

/// From the least tuned. Other names follow in the order in which they were measured.
const ORDER: [&str; 9] = [
    "untuned",
    "firmware",
    "kernel",
    "host",
    "qemu",
    "thesis",
    "peer",
    FULL_SYSTEM,
    FLOOR,
];

/// All text is safe to print.
#[derive(Debug, Serialize)]
pub struct TourResults {
    pub settings: Settings,
    pub emulated: bool,
    /// The system that the ratios are to.
    pub against: String,
    /// Of the route. More than 0 while the tour is under way, or if it was stopped.
    pub boots_left: usize,
    pub systems: Vec<System>,
    /// Only against the full system.
    pub targets: Vec<Target>,
    /// Of the runs that gave a result.
    #[serde(skip)]
    pub(super) comparison: Comparison,
}

impl Versioned for TourResults {
    const FORMAT: &'static str = "takt-standings";
    const VERSION: u64 = 1;
}

#[derive(Debug, Serialize)]
pub struct System {
    pub name: String,
    pub rounds: Vec<Round>,
    /// Why rounds gave no result, each after its number.
    pub failures: Vec<(u32, String)>,
    pub median_ratio: Option<Spread>,
    pub p99_ratio: Option<Spread>,
    pub max_ratio: Option<Spread>,
    pub rates: Rates,
    /// Over all its rounds.
    pub looks: MonitorCounts,
}

/// A percentile that lies beyond the histogram is `None`: its bound would flatter the others.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Round {
    pub round: u32,
    pub median_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub max_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<DayCost>,
}

/// Of one figure for each round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub rounds: usize,
}

impl Spread {
    fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        Some(Self {
            median: compare::median(&values)?,
            min: *values.first()?,
            max: *values.last()?,
            rounds: values.len(),
        })
    }
}

type Figure = fn(&Round) -> Option<f64>;

impl System {
    fn read(folder: &Path, name: &str, visits: &[RoundResult]) -> (Self, Vec<Repeat>) {
        let (mut rounds, mut failures, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
        let mut measured = Vec::new();
        for visit in visits.iter().filter(|visit| visit.name == name) {
            match read_run(folder, visit) {
                Ok(repeat) => {
                    rounds.push(Round::of(visit.round, &repeat.report));
                    repeats.push(repeat);
                    measured.push(visit);
                }
                Err(error) => failures.push((visit.round, printable(&format!("{error:#}")))),
            }
        }
        let system = Self {
            name: printable(name),
            rounds,
            failures,
            median_ratio: None,
            p99_ratio: None,
            max_ratio: None,
            rates: Rates::of(&measured),
            looks: measured
                .iter()
                .fold(MonitorCounts::default(), |sum, it| MonitorCounts {
                    audits: sum.audits.saturating_add(it.looks.audits),
                    metrics: sum.metrics.saturating_add(it.looks.metrics),
                }),
        };
        (system, repeats)
    }

    /// Of one figure of a day's cost.
    fn day(&self, figure: fn(DayCost) -> f64) -> Option<Spread> {
        let each = self.rounds.iter().map(|it| it.day.map(figure));
        Spread::of(each.collect::<Option<_>>()?)
    }

    /// Each round is held against the same round, in which the machine was most alike.
    fn ratio_to(&self, others: &[Round], figure: Figure) -> Option<Spread> {
        let ratio = |own: &Round| {
            let other = others.iter().find(|other| other.round == own.round)?;
            Some(figure(own)? / figure(other)?).filter(|ratio| ratio.is_finite())
        };
        Spread::of(self.rounds.iter().filter_map(ratio).collect())
    }
}

impl Round {
    fn of(round: u32, report: &Report) -> Self {
        let percentile_us = |percent: f64| {
            let histogram = report.histogram()?;
            let above = histogram.total() as f64 * (100.0 - percent) / 100.0;
            let is_within = histogram.overflows as f64 <= above;
            report
                .measurement
                .percentile_us(percent)
                .filter(|_| is_within)
        };
        Self {
            round,
            median_us: percentile_us(50.0),
            p99_us: percentile_us(99.0),
            max_us: report.max_us,
            day: (report.setting.as_ref()).and_then(|it| DayCost::of(&it.day)),
        }
    }
}

fn read_run(folder: &Path, visit: &RoundResult) -> Result<Repeat> {
    if let Some(failure) = &visit.failure {
        anyhow::bail!("{failure}");
    }
    let file = visit.run_file()?;
    let text = files::read_text(&folder.join(&file), Run::MAX_BYTES)?;
    let run = Run::from_json(&text).context("its run is damaged")?;
    let criteria = Criteria::for_run(&run, Purpose::Tour)?;
    let report = Report::of_run(&run, &criteria);
    let is_whole = report.samples > Some(0)
        && match &run.day[..] {
            [] => run.interruption.is_none(),
            day => takt_model::day::is_whole(day),
        };
    ensure!(is_whole, "{}", report.reasons.join("; "));
    let source = Source::new(&file.to_string_lossy(), text.as_bytes());
    Ok(Repeat { source, report })
}

impl TourResults {
    /// `folder` has the runs of `tour`.
    pub fn read(tour: Tour, folder: &Path, against: &str) -> Result<Self> {
        let planned = tour.route.iter().map(|stop| stop.name.as_str());
        let mut names = Vec::new();
        for name in planned.chain(tour.visits.iter().map(|visit| visit.name.as_str())) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        ensure!(
            names.len() <= compare::MAX_STAGES,
            "a comparison holds at most {} systems; split the folder",
            compare::MAX_STAGES
        );
        names.sort_by_key(|name| ORDER.iter().position(|it| it == name).unwrap_or(usize::MAX));
        let reference = names.iter().position(|name| *name == against);
        let reference = reference.with_context(|| {
            let names = names.join(", ");
            format!("the tour has no system {against:?}; give --against one of {names}")
        })?;

        let (mut systems, mut stages) = (Vec::new(), Vec::new());
        for name in names {
            let (system, repeats) = System::read(folder, name, &tour.visits);
            if !repeats.is_empty() {
                stages.push(Stage::of(name, repeats)?);
            }
            systems.push(system);
        }
        let references = systems[reference].rounds.clone();
        for system in &mut systems {
            system.median_ratio = system.ratio_to(&references, |it| it.median_us);
            system.p99_ratio = system.ratio_to(&references, |it| it.p99_us);
            system.max_ratio = system.ratio_to(&references, |it| it.max_us);
        }
        let comparison = Comparison::of(stages);
        Ok(Self {
            emulated: comparison.is_emulated(),
            against: printable(against),
            boots_left: tour.route.len().saturating_sub(tour.stops_done),
            targets: match against {
                FULL_SYSTEM => targets::of(tour.settings.question(), &systems[reference], &systems),
                _ => Vec::new(),
            },
            settings: Settings {
                guest: printable(&tour.settings.guest),
                ..tour.settings
            },
            systems,
            comparison,
        })
    }

    pub fn meets_targets(&self) -> bool {
        self.boots_left == 0 && self.targets.iter().all(|it| it.is_met == Some(true))
    }
}
