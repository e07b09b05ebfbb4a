//! oslat, in the layouts of version 0.1 and of rt-tests.
//!
//! A run that a trace threshold stopped early never passes. One that shows 99.9% of its time
//! counts as whole, so a stop within the last 0.1% goes unseen.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement};

use super::Located;
use super::lines::{Line, Log};
use super::scan::{MAX_COLUMNS, Runs, any_of, columns, common_divisor, count, number};

/// oslat times itself by a frequency that it estimates, and whole runs show up to 0.08% too little.
const CLOCK_ERROR: f64 = 0.001;

#[derive(Default)]
struct Output {
    run: Measurement,
    asked_s: Option<f64>,
    cores: Vec<String>,
    /// A bucket's upper edge in nanoseconds, and its samples on each core.
    buckets: Vec<(u64, Vec<u64>)>,
    mins_us: Vec<f64>,
    avgs_us: Vec<f64>,
    maxes_us: Vec<f64>,
    /// Version 0.1 rounds its maximum up, and later ones can print nanoseconds.
    drops_fraction: bool,
}

static MARKS: LazyLock<Regex> =
    LazyLock::new(|| any_of(&["Total runtime", "Core:", "core_i:", "Trace threshold"]));

pub(super) fn read(log: &Log) -> Vec<Located> {
    let mut runs = Runs::<Output>::new();
    let mut rows = log
        .lines_if_marked(&MARKS)
        .iter()
        .filter_map(|line| Some((line, line.text.split_once(':')?)))
        .peekable();
    while let Some((line, (label, values))) = rows.next().filter(|_| !runs.is_full()) {
        let is_frequency = |label: &str| label.ends_with(" Freq") || label == "cpu_mhz";
        let heads_table = matches!(label, "Core" | "core_i")
            && rows.peek().is_some_and(|(_, (next, _))| is_frequency(next));
        if label == "Total runtime" && values.ends_with("seconds") {
            runs.close();
            runs.at(line).asked_s = number(values.trim_end_matches("seconds"));
        } else if heads_table {
            runs.close_if(|output| !output.cores.is_empty());
            runs.at(line).cores = values
                .split_whitespace()
                .take(MAX_COLUMNS)
                .map(String::from)
                .collect();
        } else if line.has("Trace threshold (") {
            let run = &mut runs.at(line).run;
            run.doubt("it was stopped early by its trace threshold (-T)");
            let latency = line.after(" with ").and_then(|rest| rest.split_once(" us"));
            if let Some(latency_us) = latency.and_then(|(latency, _)| number(latency)) {
                run.raise_max(latency_us);
            }
        } else if let Some(output) = runs.open().filter(|output| output.run.duration_s.is_none()) {
            let read = output.read_row(line, label, values);
            if read != Some(false) {
                line.require(read, &mut output.run);
            }
        }
    }
    runs.finish(Output::measure)
}

impl Output {
    /// Whether the row is one of oslat's, and `None` if it is a damaged one.
    fn read_row(&mut self, line: &Line, label: &str, values: &str) -> Option<bool> {
        let cores = self.cores.len();
        let each =
            |unit| columns(values.strip_suffix(unit)?, number).filter(|row| row.len() == cores);
        match label {
            "Thread priority" => self.run.fact("Priority", values),
            "Workload" => self.run.fact("Workload", values),
            "Minimum" => self.mins_us = each("(us)")?,
            "Average" => self.avgs_us = each("(us)")?,
            "Maximum" | "maxlat" => {
                self.maxes_us = each("(us)")?;
                self.maxes_us.iter().for_each(|&us| self.run.raise_max(us));
                self.drops_fraction = label == "Maximum" && !values.contains('.');
            }
            // The figures are not padded, so only this shows that a maximum lost a digit.
            "Max-Min" => {
                let mut extremes = self.mins_us.iter().zip(&self.maxes_us).zip(each("(us)")?);
                if extremes.any(|((min_us, max_us), span_us)| min_us + span_us > max_us + 1.0) {
                    self.run.doubt("Max-Min disagrees with the stated maximum");
                }
            }
            "Duration" | "runtime" => {
                self.run.duration_s = each("(sec)")?.into_iter().reduce(f64::min);
            }
            _ if line.has("(us):") => {
                let edge_us = number(label.strip_suffix("(us)")?)?;
                let samples = columns(values.trim_end_matches("(including overflows)"), count);
                let samples = samples.filter(|row| row.len() == cores)?;
                self.buckets
                    .push(((edge_us * 1000.0).round() as u64, samples));
            }
            _ => return Some(false),
        }
        Some(true)
    }

    fn histogram(&self, core: usize) -> Histogram {
        let width_ns = common_divisor(self.buckets.iter().map(|&(edge_ns, _)| edge_ns));
        let bucket = |(edge_ns, samples): &(u64, Vec<u64>)| {
            ((edge_ns / width_ns).saturating_sub(1), samples[core])
        };
        let mut histogram =
            Histogram::new(width_ns as f64 / 1000.0, self.buckets.iter().map(bucket));
        if self
            .buckets
            .last()
            .is_some_and(|(_, samples)| samples[core] > 0)
        {
            histogram.treat_top_as_overflow();
        }
        histogram
    }

    fn measure(self) -> Measurement {
        let cores = (0..self.cores.len())
            .filter(|_| !self.buckets.is_empty())
            .map(|core| {
                let histogram = self.histogram(core);
                Measurement {
                    min_us: self.mins_us.get(core).copied(),
                    avg_us: self.avgs_us.get(core).copied(),
                    max_us: self.maxes_us.get(core).copied(),
                    samples: Some(histogram.total()),
                    histogram: Some(histogram),
                    ..Measurement::default()
                }
                .named(format!("CPU {}", self.cores[core]))
            });
        let mut run = Measurement::merge(cores).unwrap_or_default();
        (run.tool, run.duration_s) = ("oslat", self.run.duration_s.map(f64::round));
        let shown_s = self.run.duration_s;
        run.absorb(self.run);
        if self.drops_fraction {
            run.allow_for_dropped_fraction();
        }
        if run.threads.iter().any(|core| core.samples == Some(0)) {
            run.doubt("a CPU took no samples");
        }
        let highest = self
            .buckets
            .iter()
            .rfind(|(_, samples)| samples.iter().any(|&samples| samples > 0));
        let width_us = run
            .histogram
            .as_ref()
            .map_or(0.0, |histogram| histogram.width_us);
        let floor_us = highest.map(|&(edge_ns, _)| edge_ns as f64 / 1000.0 - width_us);
        if run.max_us.is_none() || run.duration_s.is_none() || floor_us.is_none() {
            run.doubt("the table is missing or cut");
        } else if floor_us > run.max_us.map(|max_us| max_us + width_us / 2.0) {
            run.doubt("the histogram disagrees with the stated maximum");
        }
        if let Some((shown_s, asked_s)) = shown_s.zip(self.asked_s) {
            let ran_s = shown_s.round();
            if shown_s.max(ran_s) < asked_s * (1.0 - CLOCK_ERROR) {
                run.doubt(format!("it was stopped after {ran_s} of {asked_s} s"));
            } else {
                run.duration_s = Some(ran_s.max(asked_s));
            }
        }
        run.note("oslat polls: it times interruptions of a busy CPU, not wake-ups");
        run.cross_checked()
    }
}
