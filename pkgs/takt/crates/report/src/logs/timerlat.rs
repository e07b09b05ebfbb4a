//! `rtla timerlat hist` and `rtla timerlat top`.
//!
//! Each CPU has up to three columns: the interrupt, the kernel thread and the return to user
//! space. They time the same wake-ups, so only the last one is counted.
//!
//! A run that a trace threshold stopped early, or in which rtla missed events, still prints its
//! table. Neither passes.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement};

use super::lines::{Line, Log};
use super::scan::{MAX_COLUMNS, Runs, any_of, clock_s, columns, common_divisor, count};
use super::{Hints, Located, Unit, note_assumed_threads};

const DEFAULT_PERIOD_US: f64 = 1000.0;
/// The rows that end a histogram, in order.
const LABELS: [&str; 5] = ["over:", "count:", "min:", "avg:", "max:"];
/// Of `cur min avg max` in `top`.
const GROUP_WIDTH: usize = 39;

#[derive(Default)]
struct Output<'a> {
    /// The duration, the highest latency anywhere, and the doubts that belong to no CPU.
    whole: Measurement,
    unit: Option<Unit>,
    /// `hist`: the CPU of each column.
    column_cpus: Vec<String>,
    /// `hist`: the latency, then a count for each column.
    rows: Vec<Vec<u64>>,
    /// `hist`: the columns behind `LABELS`, as far as they have come.
    figures: Vec<Vec<f64>>,
    /// `hist`: the first of those rows, which shows whether the log has kept its padding.
    overflow_row: &'a str,
    /// `top`: a row for each CPU.
    cpus: Vec<Measurement>,
    /// Newer versions close the table with the figures of all CPUs.
    has_total: bool,
    /// `hist`: a column times the thread, and not just the interrupt.
    times_thread: bool,
    has_user_threads: bool,
}

static MARKS: LazyLock<Regex> = LazyLock::new(|| any_of(&["timerlat", "Timer Latency", "Index"]));

pub(super) fn read(log: &Log, hints: &Hints) -> Vec<Located> {
    let mut runs = Runs::<Output>::new();
    // The histogram of `rtla osnoise` ends with the same rows, which hold no latencies.
    let mut is_in_noise = false;
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        } else if line.has("# RTLA timerlat histogram") {
            runs.close();
            runs.at(line);
        } else if line.has("IRQ Timer Latency") {
            let duration_s = line.text.split('|').next().and_then(days_and_clock_s);
            runs.close_if(|output| output.cpus.is_empty() || output.whole.duration_s >= duration_s);
            runs.at(line).start_frame(line, duration_s);
        } else if let Some(names) = line
            .after("Index")
            .filter(|_| line.has("IRQ-") || line.has("Thr-"))
        {
            runs.close_if(|output| !output.column_cpus.is_empty() || !output.cpus.is_empty());
            let cpus = names
                .split_whitespace()
                .take(MAX_COLUMNS)
                .filter_map(|name| name.split_once('-'));
            let output = runs.at(line);
            output.column_cpus = cpus.map(|(_, cpu)| cpu.into()).collect();
            output.times_thread = line.has("Thr-") || line.has("Usr-");
            output.has_user_threads = line.has("Usr-");
        } else if line.has("timerlat hit stop tracing") {
            runs.at(line)
                .whole
                .doubt("it was stopped early by its trace threshold");
        } else if line.has("RTLA osnoise") {
            runs.close();
            is_in_noise = true;
        } else if let Some(output) = runs.open() {
            output.read_line(line);
        } else if is_in_noise && is_summary(line) {
            line.account_for();
            is_in_noise = !line.has("max:");
        }
    }
    runs.finish(|output| output.measure(hints))
}

/// `0 00:10:00`.
fn days_and_clock_s(text: &str) -> Option<f64> {
    let (days, clock) = text.trim().split_once(char::is_whitespace)?;
    Some(count(days)? as f64 * 86_400.0 + clock_s(clock)?)
}

fn unit_in(line: &Line) -> Option<Unit> {
    [("(us)", Unit::Us), ("(ns)", Unit::Ns)]
        .into_iter()
        .find(|(tag, _)| line.has(tag))
        .map(|(_, unit)| unit)
}

fn is_summary(line: &Line) -> bool {
    LABELS.iter().any(|label| line.text.starts_with(label))
}

/// A column without samples shows a dash, and its count tells that 0 from a latency.
fn figure(text: &str) -> Option<f64> {
    Some(if text == "-" {
        0.0
    } else {
        count(text)? as f64
    })
}

impl<'a> Output<'a> {
    fn to_us(&self, value: f64) -> f64 {
        self.unit.unwrap_or(Unit::Us).to_us(value)
    }

    /// `top` draws its table again every second.
    fn start_frame(&mut self, line: &Line, duration_s: Option<f64>) {
        if !self.cpus.is_empty() {
            self.whole.doubt(
                "the live display does not show that the run ended; use rtla timerlat top -q",
            );
        }
        self.record_frame();
        self.cpus.clear();
        self.has_total = false;
        self.has_user_threads = line.has("Ret user");
        self.unit = unit_in(line);
        self.whole.duration_s = duration_s;
    }

    fn record_frame(&mut self) {
        if let Some((at_s, worst_us)) = self.whole.duration_s.zip(self.whole.max_us) {
            self.whole.timeline.record_so_far(at_s, worst_us);
        }
    }

    fn read_line(&mut self, line: &Line<'a>) {
        let is_in_histogram = !self.column_cpus.is_empty() && self.figures.len() < LABELS.len();
        if line.has("events missed") {
            self.whole
                .doubt("rtla missed events, and the worst may be among them");
        } else if is_in_histogram {
            self.read_histogram_row(line);
        } else if !self.column_cpus.is_empty() {
            self.read_histogram_total(line);
        } else if line.has("# Time unit is") {
            self.unit = unit_in(line);
        } else if let Some(duration) = line.after("# Duration:") {
            self.whole.duration_s = days_and_clock_s(duration);
        } else if let Some((cpu, row)) = line.text.split_once(" #")
            && count(cpu).is_some()
        {
            let groups = row
                .split('|')
                .skip(1)
                .map(|it| (it.trim_end(), GROUP_WIDTH));
            line.require_widths(groups, &mut self.whole);
            let read = self.parse_top_row(line, row);
            let read = read.filter(|_| self.cpus.len() < MAX_COLUMNS);
            let named = read.map(|read| read.named(format!("CPU {cpu}")));
            self.cpus.extend(line.require(named, &mut self.whole));
        } else if let Some(row) = line.after("ALL #") {
            line.account_for();
            self.read_total(row);
        } else if line.may_be_cut && count(line.text).is_some() && !self.has_total {
            line.require(None::<()>, &mut self.whole);
        }
    }

    /// `count eN | min avg max | min avg max`, whose maximum survives the loss of a CPU's row.
    fn read_total(&mut self, row: &str) {
        self.has_total = true;
        for group in row.split('|').skip(1) {
            if let Some(&[_, _, max]) = columns(group, figure).as_deref() {
                self.whole.raise_max(self.to_us(max));
            }
        }
    }

    fn read_histogram_row(&mut self, line: &Line<'a>) {
        let width = self.column_cpus.len();
        if let Some(row) = line.after(LABELS[self.figures.len()]) {
            if self.figures.is_empty() {
                self.overflow_row = line.text;
            }
            // Only its padding shows whether a maximum beyond the buckets lost digits.
            let row_width = "max: ".len() + 10 * width;
            let rows = [(self.overflow_row, row_width), (line.text, row_width)];
            line.require_widths(rows, &mut self.whole);
            let is_padded = line.text.len() == row_width;
            let may_be_cut = line.may_be_cut
                && !is_padded
                && self.figures.first().and_then(|over| over.last()) != Some(&0.0);
            let row = columns(row, figure).filter(|row| row.len() == width && !may_be_cut);
            self.figures
                .push(line.require(row, &mut self.whole).unwrap_or_default());
        } else if let Some(row) = columns(line.text, count) {
            if row[1..].iter().any(|&samples| samples > 0) {
                self.whole.raise_max(self.to_us(row[0] as f64));
            }
            self.rows
                .extend(line.require((row.len() == width + 1).then_some(row), &mut self.whole));
        }
    }

    /// The same rows over all CPUs.
    fn read_histogram_total(&mut self, line: &Line) {
        self.has_total |= line.text.starts_with("ALL:");
        if self.has_total && is_summary(line) {
            line.account_for();
            if let Some(row) = line.after("max:") {
                self.has_total = false;
                for max in columns(row, figure).unwrap_or_default() {
                    self.whole.raise_max(self.to_us(max));
                }
            }
        }
    }

    /// `count | cur min avg max | cur min avg max`.
    fn parse_top_row(&mut self, line: &Line, row: &str) -> Option<Measurement> {
        let mut groups = row.split('|');
        let mut cpu = Measurement {
            samples: Some(count(groups.next()?)?),
            ..Measurement::default()
        };
        for group in groups {
            let [_, min, avg, max] = columns(group, figure)?[..] else {
                return None;
            };
            self.whole.raise_max(self.to_us(max));
            if max > 0.0 {
                [cpu.min_us, cpu.avg_us, cpu.max_us] =
                    [min, avg, max].map(|value| Some(self.to_us(value)));
            }
        }
        let has_all_groups = row.matches('|').count() >= 2 + usize::from(self.has_user_threads);
        let is_padded = row.rsplit('|').next()?.len() == GROUP_WIDTH;
        (cpu.max_us.is_some() && has_all_groups && (is_padded || !line.may_be_cut)).then_some(cpu)
    }

    /// In the log's unit. Empty rows are left out, so the others only suggest it.
    fn bucket_size(&mut self, hints: &Hints) -> u64 {
        if let Some(bucket_ns) = hints.bucket_ns.map(u64::from) {
            let is_ns = self.unit == Some(Unit::Ns);
            return if is_ns {
                bucket_ns
            } else {
                bucket_ns.div_ceil(1000)
            };
        }
        let size = common_divisor(self.rows.iter().map(|row| row[0]));
        if size > 1 || self.rows.len() == 1 {
            self.whole.note(format!(
                "assumed buckets of {} ns; if `rtla timerlat hist -b` set others, pass --bucket-ns N",
                (self.to_us(size as f64) * 1000.0).round()
            ));
        }
        size
    }

    fn histogram_cpus(&self, step: u64) -> Option<Vec<Measurement>> {
        let [overflows, counts, mins, avgs, maxes] = &self.figures[..] else {
            return None;
        };
        let is_last_of_cpu = |&n: &usize| self.column_cpus.get(n + 1) != self.column_cpus.get(n);
        let cpu = |last: usize| {
            let of_cpu = (0..=last).rev();
            let mut of_cpu = of_cpu.take_while(|&n| self.column_cpus[n] == self.column_cpus[last]);
            let sampled = of_cpu.find(|&n| counts.get(n) > Some(&0.0));
            let n = sampled.unwrap_or(last);
            let latency_us = |row: &[f64]| Some(sampled.and(Some(self.to_us(*row.get(n)?))));
            let mut cpu = Measurement {
                min_us: latency_us(mins)?,
                avg_us: latency_us(avgs)?,
                max_us: latency_us(maxes)?,
                samples: Some(*counts.get(n)? as u64),
                ..Measurement::default()
            };
            if n != last {
                cpu.doubt("a thread took no samples, so the figures are of the step before it");
            }
            let buckets = self.rows.iter().map(|row| (row[0] / step, row[n + 1]));
            let mut histogram = Histogram::new(self.to_us(step as f64), buckets);
            histogram.overflows = *overflows.get(n)? as u64;
            cpu.attach(histogram);
            Some(cpu.named(format!("CPU {}", count(&self.column_cpus[n])?)))
        };
        (0..self.column_cpus.len())
            .filter(is_last_of_cpu)
            .map(cpu)
            .collect()
    }

    fn measure(mut self, hints: &Hints) -> Measurement {
        if let [_, counts, _, _, maxes] = &self.figures[..] {
            let is_sampled = |&(n, &max): &(usize, &f64)| max > 0.0 || counts.get(n) > Some(&0.0);
            let maxes = maxes.iter().enumerate().filter(is_sampled);
            if let Some(max) = maxes.map(|(_, &max)| max).reduce(f64::max) {
                self.whole.raise_max(self.to_us(max));
            }
        }
        if self.whole.timeline.is_cumulative {
            self.record_frame();
        }
        let column_counts = self.column_cpus.chunk_by(String::eq).map(<[_]>::len);
        if column_counts.clone().min() != column_counts.max() {
            self.whole
                .doubt("some of the last CPU's columns are cut off");
        }
        let step = self.bucket_size(hints);
        let cpus = self.histogram_cpus(step).unwrap_or(self.cpus);
        let mut whole = self.whole;
        if cpus.is_empty() || whole.duration_s.is_none() || self.unit.is_none() {
            whole.doubt("the heading or the summary is cut or damaged");
        }
        let period_us = Some(hints.period_us.unwrap_or(DEFAULT_PERIOD_US));
        // rtla gives its user threads a second to end before it reads the clock.
        let waited_s = f64::from(self.has_user_threads);
        let duration_s = whole.duration_s.map(|shown_s| {
            hints
                .confirmed_duration_s
                .unwrap_or((shown_s - waited_s).max(0.0))
        });
        let cpus = cpus.into_iter().map(|cpu| {
            Measurement {
                period_us,
                duration_s,
                ..cpu
            }
            .cross_checked()
        });
        let mut run = Measurement::merge(cpus).unwrap_or_default();
        run.tool = "rtla timerlat";
        run.absorb(whole);
        if self.unit != Some(Unit::Ns) {
            run.allow_for_dropped_fraction();
        }
        if hints.period_us.is_none() {
            run.note("assumed a period of 1000 µs; after `rtla timerlat -p N`, pass --period-us N");
        }
        if self.column_cpus.is_empty() && !self.has_total {
            note_assumed_threads(&mut run, hints);
        } else if !self.column_cpus.is_empty() && !self.times_thread {
            run.note("it measured the interrupt alone; a thread wakes later");
        }
        run
    }
}
