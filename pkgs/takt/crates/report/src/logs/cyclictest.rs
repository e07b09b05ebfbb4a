//! cyclictest's text output: the summary of `-q` and the live display, either of which a
//! histogram may follow.
//!
//! A run that a trace threshold stopped early, or that measured another CPU than was asked for,
//! still prints a summary. Neither passes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use takt_model::measurement::{Measurement, Timeline};

use super::cyclictest_histogram::Table;
use super::lines::Log;
use super::scan::{MAX_COLUMNS, Runs, any_of, count, number, regex};
use super::{Hints, Located, Unit, note_assumed_threads};

/// One thread's `T:` line. Latencies are in the log's own unit.
#[derive(Clone, Copy)]
struct Status {
    period_us: f64,
    cycles: u64,
    min: f64,
    avg: f64,
    max: f64,
}

#[derive(Default)]
struct Output {
    /// Collects the doubts that belong to no thread.
    whole: Measurement,
    threads: BTreeMap<u64, Status>,
    /// How often the live display was drawn.
    frames: u64,
    /// The `T:` lines since it was last begun.
    rows_in_frame: usize,
    /// Something else, such as a prompt, follows the last `T:` line.
    has_ended: bool,
    table: Option<Table>,
    /// Of the live display, in the log's own unit.
    timeline: Timeline,
}

static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "T:",
        "affinity",
        "loadavg:",
        "# Break",
        "# Histogram",
        "# Total:",
        "Latencies:",
    ])
});

static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?-u)T:\s*(\d+)\s*\([\s\d]*\)(?:\s*[A-HJ-Z]:[\s\d-]+)*\s*I:\s*(\d+)\s+C:(\s*\d+)\s+",
        r"Min:(\s*-?\d+)\s+Act:(\s*-?\d+)\s+Avg:(\s*-?\d+)\s+Max:(\s*-?\d+)(?:\s+SMI:\s*\d+)?$"
    ))
});
/// From `C` to `Max`.
const WIDTHS: [usize; 5] = [7, 7, 5, 5, 8];

pub(super) fn read(log: &Log, hints: &Hints) -> Vec<Located> {
    static THREAD: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?-u:\b)T:\s*[0-9]+\s*\((?:[\s0-9]|$)"));
    static THREAD_START: LazyLock<Regex> = LazyLock::new(|| regex(r"^T(?::\s*[0-9]*)?$"));
    let mut runs = Runs::<Output>::new();
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        } else if line.has("T:") && THREAD.is_match(line.text) {
            let fields = STATUS.captures(line.text);
            let status = fields.as_ref().and_then(parse_status);
            runs.close_if(|output| !output.is_continued_by(status));
            let output = runs.at(line);
            output.has_ended = false;
            output.rows_in_frame += 1;
            if let Some(fields) = &fields {
                let columns = (3..).zip(WIDTHS).map(|(n, width)| (&fields[n], width));
                line.require_widths(columns, &mut output.whole);
                let is_cut = line.may_be_cut && fields[7].len() < WIDTHS[4];
                line.require((!is_cut).then_some(()), &mut output.whole);
            }
            output
                .threads
                .extend(line.require(status, &mut output.whole));
            if let Some((_, status)) = status.filter(|(_, status)| status.cycles > 0) {
                let at_s = status.cycles as f64 * status.period_us / 1e6;
                output.timeline.record_so_far(at_s, status.max);
            }
        } else if line.has("policy:") && line.has("loadavg:") {
            runs.close_if(|output| output.table.is_some() || output.frames == 0);
            let output = runs.at(line);
            output.frames += 1;
            output.rows_in_frame = 0;
            output.has_ended = false;
        } else if line.has("/dev/cpu_dma_latency set to") {
            runs.close();
        } else if reports_lost_affinity(line.text) {
            runs.at(line)
                .whole
                .doubt("a thread could not move to its CPU, and measured another");
        } else if line.has("# Break thread:") {
            runs.at(line)
                .whole
                .doubt("it was stopped early by its trace threshold (-b)");
        } else if let Some(value) = line.after("# Break value:").and_then(number) {
            let unit = hints.unit.unwrap_or(Unit::Us);
            runs.at(line).whole.raise_max(unit.to_us(value));
        } else if Table::has_label(line) {
            runs.close_if(|output| match &output.table {
                Some(table) => !table.is_continued_by(line),
                None => output.frames == 0,
            });
            let output = runs.at(line);
            output
                .table
                .get_or_insert_default()
                .read_label(line, &mut output.whole);
        } else if let Some(output) = runs.open() {
            if line.may_be_cut && THREAD_START.is_match(line.text) {
                line.require(None::<()>, &mut output.whole);
            }
            output.has_ended |= !line.may_be_cut || line.text.ends_with(['$', '#']);
            if let Some(table) = &mut output.table {
                table.read_row(line);
            }
        }
    }
    runs.finish(|output| output.measure(hints))
}

/// Whether `text` holds a warning after which cyclictest goes on, and exits with 0.
pub(crate) fn reports_lost_affinity(text: &str) -> bool {
    text.contains("Could not set CPU affinity")
}

fn parse_status(fields: &Captures) -> Option<(u64, Status)> {
    let thread = count(&fields[1]).filter(|&thread| thread < MAX_COLUMNS as u64)?;
    let status = Status {
        period_us: number(&fields[2])?,
        cycles: count(&fields[3])?,
        min: number(&fields[4])?,
        avg: number(&fields[6])?,
        max: number(&fields[7])?,
    };
    Some((thread, status))
}

impl Output {
    /// Only the live display repeats a thread, and its counters never fall.
    fn is_continued_by(&self, next: Option<(u64, Status)>) -> bool {
        let repeats = next.and_then(|(thread, next)| Some((self.threads.get(&thread)?, next)));
        self.table.is_none()
            && repeats.is_none_or(|(last, next)| {
                self.frames > 1 && next.cycles >= last.cycles && next.max >= last.max
            })
    }

    fn measure(self, hints: &Hints) -> Measurement {
        let unit = hints.unit.unwrap_or(Unit::Us);
        let mut whole = self.whole;
        let displayed: Vec<_> = self
            .threads
            .values()
            .map(|status| status.measure(unit))
            .collect();
        let mut threads = match &self.table {
            Some(table) => table.threads(unit, hints.period_us, &displayed, &mut whole),
            None => Vec::new(),
        };
        if threads.is_empty() {
            threads = displayed;
        }
        let is_frame_whole = self.rows_in_frame >= self.threads.len();
        if self.table.is_none() && self.frames > 1 && !(self.has_ended && is_frame_whole) {
            whole.doubt("the live display does not show that the run ended; use cyclictest -q");
        }
        if !self
            .threads
            .keys()
            .copied()
            .eq(0..self.threads.len() as u64)
        {
            whole.doubt("the lines of some threads are missing");
        }
        let threads = (0..)
            .zip(threads)
            .map(|(n, thread)| finish_thread(n, thread));
        let mut run = Measurement::merge(threads).unwrap_or(Measurement::of("cyclictest"));
        run.absorb(whole);
        if self.frames > 1 {
            for point in self.timeline.points {
                run.timeline
                    .record_so_far(point.at_s, unit.to_us(point.worst_us));
            }
        }
        if unit == Unit::Us {
            run.allow_for_dropped_fraction();
        }
        if hints.unit.is_none() {
            run.note("assumed microseconds; after `cyclictest -N`, pass --unit ns");
        }
        if self.table.is_none() && !self.has_ended {
            note_assumed_threads(&mut run, hints);
        }
        run
    }
}

impl Status {
    fn measure(&self, unit: Unit) -> Measurement {
        Measurement {
            min_us: Some(unit.to_us(self.min)),
            avg_us: Some(unit.to_us(self.avg)),
            max_us: Some(unit.to_us(self.max)),
            samples: Some(self.cycles),
            period_us: Some(self.period_us),
            ..Measurement::of("cyclictest")
        }
    }
}

/// cyclictest states neither overruns nor, in text, a duration; both follow from the period.
pub(crate) fn finish_thread(number: u32, mut thread: Measurement) -> Measurement {
    match (thread.samples, thread.period_us) {
        // It prints start values, such as a minimum of 1000000, as if they were results.
        (Some(0), _) => (thread.min_us, thread.avg_us, thread.max_us) = (None, None, None),
        (Some(samples), Some(period_us)) => {
            let sampled_s = (samples as f64 * period_us / 1e6).round();
            if *thread.duration_s.get_or_insert(sampled_s) == 0.0 {
                thread.doubt("it ran for less than a second");
            }
        }
        _ => thread.doubt("overruns and duration follow from the period (-i); pass --period-us"),
    }
    if thread.min_us.is_some_and(|min_us| min_us < 0.0) {
        thread.doubt("a negative latency shows a clock fault");
    }
    thread.cross_checked().named(format!("thread {number}"))
}
