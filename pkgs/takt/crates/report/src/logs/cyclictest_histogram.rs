//! The histogram of `cyclictest -h` and `-H`.
//!
//! rt-tests 2.6 prints every row and `# Total`; 2.10 prints neither that nor empty rows. Early
//! versions end with the number of overflows.

use takt_model::measurement::{Histogram, Measurement};

use super::Unit;
use super::lines::Line;
use super::scan::{columns, count};

/// In the order in which they are printed.
const LABELS: [&str; 7] = [
    "# Histogram",
    "# Total:",
    "# Min Latencies:",
    "# Avg Latencies:",
    "# Max Latencies:",
    "# Histogram Overflows:",
    "# Histogram Overflow at",
];
const HEADING: usize = 0;
const END: usize = LABELS.len() - 1;
/// The summary pads its figures with zeros.
const SUMMARY_DIGITS: usize = 5;

#[derive(Default)]
pub(super) struct Table {
    /// The bucket, then a count for each thread; `-H` adds their sum.
    rows: Vec<Vec<u64>>,
    /// The columns behind each of `LABELS`.
    figures: [Vec<u64>; LABELS.len()],
    last_label: usize,
}

fn label_of<'a>(line: &Line<'a>) -> Option<(usize, &'a str)> {
    let comment = line.has("# ").then_some(line)?;
    let (label, rest) = (0..LABELS.len())
        .rev()
        .find_map(|n| Some((n, comment.after(LABELS[n])?)))?;
    // Prose has such headings and totals too.
    let is_prose = match label {
        HEADING => !rest.is_empty() || line.has("##"),
        1 => !rest.starts_with('0') && columns(rest, count).is_none(),
        _ => false,
    };
    (!is_prose).then_some((label, rest))
}

impl Table {
    pub(crate) fn has_label(line: &Line) -> bool {
        label_of(line).is_some()
    }

    pub(crate) fn is_continued_by(&self, line: &Line) -> bool {
        label_of(line).is_some_and(|(label, _)| label > self.last_label)
    }

    pub(crate) fn read_label(&mut self, line: &Line, whole: &mut Measurement) {
        let Some((label, rest)) = label_of(line) else {
            return;
        };
        self.last_label = label;
        if label != HEADING && label != END {
            let figures = columns(rest, count);
            let is_padded = rest.split_whitespace().all(|it| it.len() >= SUMMARY_DIGITS);
            line.require(figures.as_ref().filter(|_| is_padded), whole);
            self.figures[label] = figures.unwrap_or_default();
        }
    }

    pub(crate) fn read_row(&mut self, line: &Line) {
        if self.last_label == HEADING
            && let Some(row) = columns(line.text, count)
        {
            line.account_for();
            self.rows.push(row);
        }
    }

    /// `displayed` is the live display that came before. Puts on `whole` what is wrong with the
    /// table as such, and the highest latency that it shows anywhere.
    pub(super) fn threads(
        &self,
        unit: Unit,
        period_us: Option<f64>,
        displayed: &[Measurement],
        whole: &mut Measurement,
    ) -> Vec<Measurement> {
        let [_, totals, mins, avgs, maxes, overflows, _] = &self.figures;
        let to_us = |value: u64| unit.to_us(value as f64);
        let filled = self
            .rows
            .iter()
            .filter(|row| row[1..].iter().any(|&samples| samples > 0));
        let seen = filled.map(|row| row[0]).chain(maxes.iter().copied());
        let seen_us = seen
            .map(to_us)
            .chain(displayed.iter().filter_map(|thread| thread.max_us));
        seen_us.for_each(|latency_us| whole.raise_max(latency_us));

        let has_sum = mins.len() > 1 && maxes.len() == mins.len() + 1;
        let is_whole = (self.last_label == END || !totals.is_empty())
            && !mins.is_empty()
            && avgs.len() == mins.len()
            && (maxes.len() == mins.len() || has_sum)
            && overflows.len() == maxes.len()
            && self
                .rows
                .iter()
                .all(|row| row.len() > mins.len() && row.len() <= maxes.len() + 2);
        if !is_whole {
            whole.doubt("the histogram is cut or damaged");
            return Vec::new();
        }
        let thread = |n: usize| {
            let buckets = self.rows.iter().map(|row| (row[0], row[n + 1]));
            let mut histogram = Histogram::new(to_us(1), buckets);
            // `# Total` leaves the overflows out.
            let counted = totals.get(n).copied().unwrap_or(histogram.total());
            histogram.overflows = overflows[n];
            let mut thread = Measurement {
                min_us: Some(to_us(mins[n])),
                avg_us: Some(to_us(avgs[n])),
                max_us: Some(to_us(maxes[n])),
                samples: Some(counted.saturating_add(overflows[n])),
                period_us: displayed
                    .get(n)
                    .and_then(|shown| shown.period_us)
                    .or(period_us),
                ..Measurement::of("cyclictest")
            };
            if displayed
                .get(n)
                .is_some_and(|shown| shown.max_us > thread.max_us || shown.samples > thread.samples)
            {
                thread.doubt("the live display and the histogram are not of one run");
            }
            if overflows[n] > 0 && self.rows.last().is_some_and(|row| maxes[n] <= row[0]) {
                thread.doubt("the histogram disagrees with the stated maximum");
            }
            thread.attach(histogram);
            thread
        };
        (0..mins.len()).map(thread).collect()
    }
}
