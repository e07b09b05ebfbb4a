//! Judges a stored run or a log, and presents the result as text, JSON or a page.

pub mod acceptance;
pub mod bus;
mod chart;
pub mod compare;
mod day;
mod exchanges;
pub mod figures;
pub mod html;
pub mod input;
pub mod logs;
mod stored;
pub mod table;
mod text;
pub mod tour;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use sha2::{Digest, Sha256};
use takt_model::day::EventRecord;
use takt_model::measurement::{Histogram, Measurement, Statistics, TIMER_GRAVITY, Thread};
use takt_model::run::{Disturbances, Method, Run, Stalls, Tool};
use takt_model::text::{EMULATED, printable};
use takt_model::verdict::judge;
use takt_model::versioned::Versioned;

use figures::to_whole_ns;
use logs::Hints;
use stored::Doubt;
pub use takt_model::verdict::{Criteria, Purpose, Verdict};

const PERCENTS: [f64; 5] = [50.0, 99.0, 99.9, 99.99, 99.999];

/// A figure that the source does not state is `None`. All text is safe to print.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// Empty for a pass, and only then.
    pub reasons: Vec<String>,
    pub notes: Vec<String>,
    pub tool: &'static str,
    pub min_us: Option<f64>,
    pub avg_us: Option<f64>,
    pub max_us: Option<f64>,
    pub samples: Option<u64>,
    pub overruns: Option<u64>,
    pub mode_switches: Option<u64>,
    /// Commands, interrupts or frames that got no answer.
    pub lost: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bus: Option<bus::Bus>,
    pub duration_s: Option<f64>,
    pub period_us: Option<f64>,
    /// When the worst latency had been reached.
    pub worst_at_s: Option<f64>,
    pub percentiles: Vec<Percentile>,
    pub statistics: Statistics,
    pub threads: Vec<Thread>,
    pub max_latency_us: f64,
    pub min_duration_s: f64,
    /// A log does not say.
    pub emulated: Option<bool>,
    #[serde(flatten)]
    pub setting: Option<Setting>,
    #[serde(skip)]
    measurement: Measurement,
    /// The doubts about the record itself, without those about the machine.
    #[serde(skip)]
    record_doubts: Vec<String>,
    /// How many runs the source holds.
    #[serde(skip)]
    run_count: usize,
}

/// The file that a report is of.
#[derive(Clone, Debug, Serialize)]
pub struct Source {
    file: String,
    sha256: String,
}

impl Source {
    pub fn new(name: &str, content: &[u8]) -> Self {
        Self {
            file: printable(name),
            sha256: hex::encode(Sha256::digest(content)),
        }
    }

    /// Without its folder, which means nothing to whoever is handed a page.
    fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}

impl Versioned for Report {
    const FORMAT: &'static str = "takt-report";
    const VERSION: u64 = 1;
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentile {
    pub percent: f64,
    pub at_most_us: f64,
}

/// What a stored run knows beyond its tools' output.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// Empty for a run on the host.
    pub guest: String,
    pub on_host: bool,
    pub started_at: String,
    pub method: Method,
    pub loads: Vec<String>,
    pub interruption: Option<String>,
    pub plan_sha256: String,
    pub vcpus: Vec<Vcpu>,
    #[serde(flatten)]
    pub stalls: Stalls,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub day: Vec<EventRecord>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Vcpu {
    pub vcpu: u32,
    pub host_cpu: u32,
    pub max_us: Option<f64>,
    #[serde(flatten)]
    pub disturbances: Disturbances,
    /// On its host CPU.
    pub interrupts: Option<u64>,
}

impl Report {
    pub fn of_run(run: &Run, criteria: &Criteria) -> Report {
        let (mut measurement, vcpus) = stored::measure(run);
        let mut doubts = stored::host_doubts(run, criteria.accept_emulated);
        doubts.extend(measurement.doubts.drain(..).map(Doubt::Record));
        let mut record_doubts = Vec::new();
        for doubt in doubts {
            if let Doubt::Record(text) = &doubt {
                record_doubts.push(printable(text));
            }
            let (Doubt::Machine(text) | Doubt::Record(text)) = doubt;
            measurement.doubts.push(text);
        }
        if let Some(gravity) = run
            .environment
            .timer_gravity
            .as_ref()
            .filter(|_| run.method.tool == Tool::Latency)
        {
            measurement.fact(TIMER_GRAVITY, gravity);
        }
        let own_duration_s = run.min_duration_s.unwrap_or(0.0);
        if criteria.max_latency_us > run.max_latency_us
            || criteria.min_duration.as_secs_f64() < own_duration_s
        {
            measurement.note(format!(
                "these criteria are milder than those that the run was started to meet: {} µs for {}",
                run.max_latency_us,
                figures::duration(run.min_duration_s.unwrap_or(run.method.duration_s.into()))
            ));
        }
        Report {
            record_doubts,
            bus: bus::Bus::of(run),
            emulated: Some(run.emulated),
            setting: Some(Setting {
                guest: printable(&run.guest),
                on_host: run.on_host,
                started_at: printable(&run.started_at),
                method: run.method,
                loads: all_printable(&run.loads),
                interruption: run.interruption.as_deref().map(printable),
                plan_sha256: printable(&run.environment.plan_sha256),
                vcpus,
                stalls: run.stalls,
                day: day::printable_copy(&run.day),
            }),
            ..Report::of_measurement(measurement, criteria)
        }
    }

    /// Of several runs, reports the worst, with the reasons of all.
    pub fn of_log(text: &str, hints: &Hints, criteria: &Criteria) -> Result<Report> {
        let runs = logs::read(text, hints)?;
        let run_count = runs.len();
        ensure!(
            run_count <= logs::MAX_RUNS,
            "it holds more than {} runs; split the file",
            logs::MAX_RUNS
        );
        if runs
            .iter()
            .all(|(_, run)| run.max_us.is_none() && run.duration_s.is_none())
        {
            let cause = runs.iter().find_map(|(_, run)| run.doubts.first());
            bail!(
                "it holds no latency figures{}; give a run stored by `takt bench`, or the whole \
                 output of latency, latmus, cyclictest, rtla timerlat, oslat or hwlatdetect",
                cause.map(|cause| format!(" ({cause})")).unwrap_or_default()
            );
        }
        let mut reasons = Vec::new();
        let reports = runs.into_iter().map(|(line, run)| {
            let report = Report::of_measurement(run, criteria);
            reasons.extend(
                report
                    .reasons
                    .iter()
                    .map(|reason| format!("run at line {line}: {reason}")),
            );
            (line, report)
        });
        let badness = |report: &Report| (report.verdict, report.max_us);
        let (line, mut worst) = reports
            .reduce(|a, b| if badness(&b.1) > badness(&a.1) { b } else { a })
            .expect("a run has figures");
        worst.notes.extend(worst.blind_spots());
        worst.run_count = run_count;
        if run_count > 1 {
            worst.reasons = reasons;
            worst.notes.push(format!(
                "the file holds {run_count} runs; these figures are of the worst, at line {line}"
            ));
        }
        Ok(worst)
    }

    fn of_measurement(measurement: Measurement, criteria: &Criteria) -> Report {
        let (verdict, reasons) = judge(&measurement, criteria);
        let percentile = |&percent: &f64| {
            let at_most_us = to_whole_ns(measurement.percentile_us(percent)?);
            Some(Percentile {
                percent,
                at_most_us,
            })
        };
        let peak = measurement.timeline.peak();
        let peak = peak.filter(|peak| Some(peak.worst_us) == measurement.max_us);
        let from_histogram = || {
            measurement
                .histogram
                .as_ref()
                .filter(|it| it.overflows == 0)?
                .spread()
        };
        Report {
            verdict,
            reasons: all_printable(&reasons),
            notes: all_printable(&measurement.notes),
            tool: measurement.tool,
            min_us: measurement.min_us,
            avg_us: measurement.avg_us.map(to_whole_ns),
            max_us: measurement.max_us,
            samples: measurement.samples,
            overruns: measurement.overruns,
            mode_switches: measurement.mode_switches,
            lost: measurement.lost,
            bus: None,
            duration_s: measurement.duration_s,
            period_us: measurement.period_us,
            worst_at_s: peak.map(|peak| peak.at_s),
            percentiles: PERCENTS.iter().filter_map(percentile).collect(),
            statistics: Statistics {
                avg: measurement.statistics.avg.or_else(from_histogram),
                ..measurement.statistics
            },
            threads: (measurement.threads.iter())
                .map(|thread| Thread {
                    name: printable(&thread.name),
                    ..*thread
                })
                .collect(),
            max_latency_us: criteria.max_latency_us,
            min_duration_s: criteria.min_duration.as_secs_f64(),
            emulated: None,
            setting: None,
            record_doubts: all_printable(&measurement.doubts),
            run_count: 1,
            measurement,
        }
    }

    /// What Xenomai's tools leave out of a log. `takt bench` runs them so that they cannot.
    fn blind_spots(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if matches!(self.tool, "latency" | "latmus") {
            notes.push(match self.timer_gravity() {
                Some(gravity) => format!("timers fired early by their gravity, {gravity}"),
                None => "Cobalt and EVL fire timers early by their gravity, which the log does not state".into(),
            });
        }
        if self.tool == "latency" && self.verdict == Verdict::Pass {
            notes.push(
                "latency counts a mode switch only with a peak above 100 µs; -b stops at any"
                    .into(),
            );
            if self.histogram().is_none() {
                notes.push("the summary leaves out the last second; -h would cover it".into());
            }
        }
        notes
    }

    fn histogram(&self) -> Option<&Histogram> {
        let histogram = self.measurement.histogram.as_ref();
        histogram.filter(|histogram| histogram.total() > 0)
    }

    fn timer_gravity(&self) -> Option<String> {
        let mut facts = self.measurement.facts.iter();
        facts.find_map(|(name, value)| (*name == TIMER_GRAVITY).then(|| printable(value)))
    }

    /// The tool and its settings, as far as they are known.
    fn method(&self) -> String {
        match (&self.setting, self.period_us) {
            (Some(setting), _) => setting.method.to_string(),
            (None, Some(period_us)) => format!("{}, every {period_us} µs", self.tool),
            (None, None) => self.tool.into(),
        }
    }
}

fn all_printable(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| printable(text)).collect()
}
