//! The screen output of Xenomai's `latency` and of EVL's `latmus`, which share their rows.
//!
//! `latency` exits with 0 after overruns, so only its figures count. With -b it dies at a mode
//! switch without a summary, which fails the run if the log holds its stderr. It gives buckets and
//! statistics as indices and never states -B, so the histogram is held against the summary.
//! `latmus` may show its worst value in the summary alone, so the worst of rows and summary counts.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement, Spread, Statistics};

use super::latency_summary::{Figures, attach, read_mode, read_title, set_period, wrapping_count};
use super::lines::{Line, Log};
use super::scan::{Runs, any_of, clock_s, count, number};
use super::{Hints, Located, rtai};

/// What `latency -b` names as the cause before it stops at a mode switch.
const SWITCH_CAUSES: [&str; 4] = [
    "received signal",
    "invoked syscall",
    "triggered fault",
    "affected by priority inversion",
];

#[derive(Default)]
struct Screen {
    run: Measurement,
    is_latmus: bool,
    /// The best sample of each row; the worst are in the timeline.
    minima_us: Vec<f64>,
    /// The time of the last row.
    clock_s: f64,
    has_title: bool,
    /// Whether the rows have a column of mode switches.
    has_switches: Option<bool>,
    buckets: Vec<(u64, u64)>,
    /// The `HSS` rows, in buckets and not yet in microseconds.
    statistics: Statistics,
    summarised: bool,
}

static MARKS: LazyLock<Regex> =
    LazyLock::new(|| any_of(&["|", "== ", "warming up", "switches", ", aborting."]));

pub(super) fn read(log: &Log, hints: &Hints) -> Vec<Located> {
    let mut runs = Runs::<Screen>::new();
    // `hectic` and `switchtest` print RTD rows that count context switches.
    let mut counts_switches = false;
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        } else if let Some(row) = line.behind("RTD|") {
            if counts_switches && Figures::parse(row, true).is_none() {
                line.account_for();
            } else if !rtai::is_row(row) {
                unfinished(&mut runs, line).read_row(line, row);
            }
        } else if line.has("RTH|") {
            counts_switches = line.has("ctx switches");
        } else if line.has("RTT|") && line.has("period") {
            unfinished(&mut runs, line).read_title(line, hints);
        } else if let Some(row) = line.behind("RTS|") {
            unfinished(&mut runs, line).read_summary(line, row, hints);
        } else if let Some(row) = line.after("HSD|") {
            unfinished(&mut runs, line).read_bucket(line, row);
        } else if let Some(row) = line.after("HSS|") {
            unfinished(&mut runs, line).read_statistics(line, row);
        } else if let Some(period) = line.after("== Sampling period:") {
            runs.close();
            let run = &mut runs.at(line).run;
            set_period(
                line.require(period.strip_suffix("us").and_then(number), run),
                run,
            );
        } else if let Some(mode) = line.after("== Test mode:") {
            read_mode(mode, &mut unfinished(&mut runs, line).run);
        } else if line.has("warming up on CPU") {
            runs.close();
            runs.at(line).is_latmus = true;
        } else if line.has("due to involuntary mode switches")
            || line.has("switches to in-band mode")
        {
            runs.at(line)
                .run
                .breach("the tool warns that mode switches void its figures");
        } else if reports_mode_switch(line.text) {
            runs.at(line).run.breach("a mode switch stopped it (-b)");
        }
    }
    runs.finish(|screen| screen.measure(hints))
}

/// Whether `text` holds the last words of `latency -b`, which go to its standard error.
pub(crate) fn reports_mode_switch(text: &str) -> bool {
    text.contains(", aborting.") && SWITCH_CAUSES.iter().any(|cause| text.contains(cause))
}

fn unfinished<'a>(runs: &'a mut Runs<Screen>, line: &Line) -> &'a mut Screen {
    runs.close_if(|screen| screen.summarised);
    runs.at(line)
}

impl Screen {
    /// A title states the time of the row after it, which places the rows of a log with gaps.
    fn read_title(&mut self, line: &Line, hints: &Hints) {
        let run = &mut self.run;
        self.is_latmus = line.has(", CPU");
        line.require(read_title(line.text, run).then_some(()), run);
        let time = line.after("RTT|").and_then(|rest| rest.split_once('('));
        let time = time.filter(|_| hints.confirmed_duration_s.is_none());
        let Some(next_s) = time.and_then(|(clock, _)| clock_s(clock)) else {
            return;
        };
        let lost_s = (next_s - 1.0 - self.clock_s).max(0.0);
        if !std::mem::replace(&mut self.has_title, true) {
            for point in &mut run.timeline.points {
                point.at_s += lost_s;
            }
        }
        self.clock_s += lost_s;
    }

    /// `last_fields` is the number of those that follow the figures. All rows have one layout.
    fn read_figures<'a>(
        &mut self,
        line: &Line,
        row: &'a str,
        last_fields: usize,
    ) -> Option<(Figures, &'a str)> {
        let in_row = || row.split('|').count() != 4 + last_fields;
        let read = Figures::parse(row, self.has_switches.unwrap_or_else(in_row));
        let (figures, rest) = line.require(read, &mut self.run)?;
        self.has_switches = Some(figures.mode_switches.is_some());
        figures.require_widths(line, row, &mut self.run);
        Some((figures, rest))
    }

    fn read_row(&mut self, line: &Line, row: &str) {
        let Some((figures, rest)) = self.read_figures(line, row, 2) else {
            return;
        };
        let run = &mut self.run;
        figures.widen(run);
        self.clock_s += 1.0;
        self.minima_us.push(figures.min_us);
        run.timeline.record(self.clock_s, figures.max_us);
        let so_far = rest
            .split_once('|')
            .and_then(|(best, worst)| number(best).zip(number(worst)));
        if let Some((best_us, worst_us)) = line.require(so_far, run) {
            run.lower_min(best_us);
            run.raise_max(worst_us);
        }
    }

    fn read_summary(&mut self, line: &Line, row: &str, hints: &Hints) {
        self.summarised = true;
        let Some((figures, rest)) = self.read_figures(line, row, 1) else {
            return;
        };
        let run = &mut self.run;
        figures.summarise(run);
        let times = rest.split_once('/').and_then(|(ran, asked)| {
            let asked_s = clock_s(asked)?;
            let confirmed_s = hints.confirmed_duration_s.filter(|&it| it == asked_s);
            Some((confirmed_s.or_else(|| clock_s(ran))?, asked_s))
        });
        if let Some((ran_s, asked_s)) = line.require(times, run) {
            // The clock counts whole seconds, so a run can show one more than it took.
            run.duration_s = Some(if ran_s == asked_s + 1.0 {
                asked_s
            } else {
                ran_s
            });
            if ran_s < asked_s {
                run.doubt(format!("it was stopped after {ran_s} of {asked_s} s"));
            }
        }
    }

    /// `kind| lo -hi | count`. Only `avg` holds every sample.
    fn read_bucket(&mut self, line: &Line, row: &str) {
        let Some(row) = row.strip_prefix("avg|") else {
            return;
        };
        let bucket = row.split_once('|').and_then(|(range, samples)| {
            let (from, to) = range.split_once('-')?;
            let (from, to) = count(from).zip(count(to))?;
            (to.checked_sub(from)? == 1).then_some((from, wrapping_count(samples)?))
        });
        self.buckets.extend(line.require(bucket, &mut self.run));
    }

    /// `kind| samples| mean| standard deviation`.
    fn read_statistics(&mut self, line: &Line, row: &str) {
        let mut fields = row.split('|');
        let (kind, samples) = (fields.next(), fields.next().and_then(wrapping_count));
        let spread = samples.and_then(|samples| {
            Some(Spread {
                samples,
                mean_us: number(fields.next()?)?,
                std_dev_us: number(fields.next()?)?,
                from_buckets: true,
            })
        });
        match kind {
            Some("min") => self.statistics.min = spread,
            Some("max") => self.statistics.max = spread,
            Some("avg") => {
                self.statistics.avg = spread;
                self.run.samples = line.require(samples, &mut self.run);
            }
            _ => {}
        }
    }

    fn statistics(&self, width_us: f64) -> Statistics {
        let in_us = |spread: Spread| Spread {
            mean_us: spread.mean_us * width_us,
            std_dev_us: spread.std_dev_us * width_us,
            ..spread
        };
        // The tool multiplies a bucket's index and count in 32 bits, which 12 hours overflow.
        let has_not_overflowed = |spread: &Spread| {
            let sum = |avg_us| spread.samples as f64 * avg_us / width_us;
            self.run
                .avg_us
                .map(sum)
                .is_some_and(|sum| sum < f64::from(i32::MAX))
        };
        let minima = self.minima_us.iter().map(|&us| (us, 1));
        let maxima = self.run.timeline.points.iter();
        let maxima = maxima.map(|point| (point.worst_us, 1));
        let Statistics { min, avg, max } = self.statistics;
        Statistics {
            min: min.map(in_us).or_else(|| Spread::of(minima, false)),
            avg: avg.filter(has_not_overflowed).map(in_us),
            max: max.map(in_us).or_else(|| Spread::of(maxima, false)),
        }
    }

    fn measure(self, hints: &Hints) -> Measurement {
        let width_us = f64::from(hints.bucket_ns.unwrap_or(1000)) / 1000.0;
        let (statistics, rows) = (self.statistics(width_us), self.minima_us.len());
        let mut run = Measurement {
            statistics,
            ..self.run
        };
        run.tool = if self.is_latmus { "latmus" } else { "latency" };
        if self.has_switches == Some(false) {
            run.note("this version of latency does not count mode switches");
        }
        if !self.summarised {
            run.doubt("the summary (RTS) is missing: the tool was killed or the log is cut");
        }
        // `latmus -q` prints nothing but its summary. All else has lost its beginning.
        if rows == 0 && run.samples.is_none() {
            run.period_us = run.period_us.or(hints.period_us);
        }
        if run.period_us.is_none() {
            run.doubt(
                "the heading is missing; give the whole log, or after `latmus -q`, --period-us",
            );
        }
        // Without a sample count, only the rows show that sampling went on to the end.
        if let (None, Some(0), Some(duration_s)) = (run.samples, run.overruns, run.duration_s)
            && rows > 0
            && (rows as f64) < duration_s - 2.0
        {
            run.doubt(format!(
                "only {rows} rows cover {duration_s} s; give the whole log"
            ));
        }
        if hints.bucket_ns.is_none() && (run.samples.is_some() || !self.buckets.is_empty()) {
            run.note("assumed buckets of 1000 ns; after `latency -B N`, pass --bucket-ns N");
        }
        if !self.buckets.is_empty() {
            let histogram = Histogram::new(width_us, self.buckets);
            if !attach(histogram, hints.bucket_count, &mut run) {
                run.doubt("the histogram disagrees with the summary; is --bucket-ns right?");
            }
        }
        run.cross_checked()
    }
}
