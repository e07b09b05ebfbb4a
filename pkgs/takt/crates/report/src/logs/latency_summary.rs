//! What the screen output and the plot file of Xenomai's `latency` have in common.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement};

use super::lines::Line;
use super::scan::{count, number, regex};

/// Timer gravity is a few microseconds and cannot explain a wake-up earlier than this.
const EARLIEST_CREDIBLE_US: f64 = -100.0;

/// A histogram that seems to end sooner has wider buckets than assumed.
const FEWEST_CREDIBLE_BUCKETS: u64 = 10;

/// The figures with which a row starts.
#[derive(Clone, Copy)]
pub(super) struct Figures {
    pub min_us: f64,
    pub avg_us: f64,
    pub max_us: f64,
    pub overruns: u64,
    /// Early versions of Xenomai 2 have no such column.
    pub mode_switches: Option<u64>,
}

impl Figures {
    /// Also returns the rest of the row.
    pub(super) fn parse(row: &str, has_switches: bool) -> Option<(Self, &str)> {
        let mut fields = row.splitn(5 + usize::from(has_switches), '|');
        let figures = Self {
            min_us: number(fields.next()?)?,
            avg_us: number(fields.next()?)?,
            max_us: number(fields.next()?)?,
            overruns: count(fields.next()?)?,
            mode_switches: if has_switches {
                Some(count(fields.next()?)?)
            } else {
                None
            },
        };
        // The earliest versions print nanoseconds, as whole numbers.
        (has_switches || row.contains('.')).then_some((figures, fields.next()?))
    }

    /// `row` is what these were read from, and may go on with the best and the worst so far.
    pub(super) fn require_widths(&self, line: &Line, row: &str, run: &mut Measurement) {
        let fields = row.split('|');
        let is_wide = |mean: &str| mean.len() == 12 && mean.starts_with(' ');
        let width = 11 + usize::from(fields.clone().nth(1).is_some_and(is_wide));
        let widths = [width, width, width, 8].into_iter();
        let widths = widths
            .chain(self.mode_switches.map(|_| 6))
            .chain([width; 2]);
        // A plot file's row ends with a bar.
        line.require_widths(fields.filter(|it| !it.is_empty()).zip(widths), run);
    }

    pub(crate) fn widen(&self, run: &mut Measurement) {
        run.lower_min(self.min_us);
        run.raise_max(self.max_us);
        run.overruns = run.overruns.max(Some(self.overruns));
        run.mode_switches = run.mode_switches.max(self.mode_switches);
    }

    pub(super) fn summarise(&self, run: &mut Measurement) {
        // The start values, 10000 and -10000, are printed as if they were results.
        if self.min_us > self.max_us {
            return run.doubt("no second of the run was finished, so its summary is empty");
        }
        let rows_are_worse = run.max_us > Some(self.max_us)
            || run.min_us.is_some_and(|min_us| min_us < self.min_us)
            || run.overruns > Some(self.overruns)
            || run.mode_switches > self.mode_switches;
        if rows_are_worse {
            run.doubt("the rows show worse figures than the summary, so they are not one run");
        }
        self.widen(run);
        run.avg_us = Some(self.avg_us);
        // `latency` shows a stall of seconds as a negative minimum, and not in its maximum.
        if self.min_us < EARLIEST_CREDIBLE_US {
            run.doubt(format!(
                "a minimum of {} µs is a clock fault, or a stall of seconds that wrapped around",
                self.min_us
            ));
        }
    }
}

/// Reads `(mode, N us period, priority P)`, and says whether it was there.
pub(crate) fn read_title(text: &str, run: &mut Measurement) -> bool {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"\(([a-zA-Z -]{1,40}), ([0-9]{1,9}) us period(?:, priority ([0-9]+))?")
    });
    let Some(title) = TITLE.captures(text) else {
        return false;
    };
    set_period(number(&title[2]), run);
    read_mode(&title[1], run);
    if let Some(priority) = title.get(3) {
        run.fact("Priority", priority.as_str());
    }
    true
}

pub(crate) fn set_period(period_us: Option<f64>, run: &mut Measurement) {
    if run.period_us.is_some() && run.period_us != period_us {
        run.doubt("the log states two periods, so it is not one run");
    }
    run.period_us = period_us;
}

/// `latency` counts in signed 32 bits, which turn negative after 60 hours at 100 µs.
pub(crate) fn wrapping_count(text: &str) -> Option<u64> {
    let wrapped = || text.trim().parse().ok().map(i32::cast_unsigned);
    count(text).or_else(|| wrapped().map(u64::from))
}

pub(crate) fn read_mode(mode: &str, run: &mut Measurement) {
    run.fact("Measured in", mode);
    // In latmus' GPIO tests, a user thread answers the edge.
    if !mode.contains("user") && !mode.contains("gpio") {
        run.note("it measured inside the kernel; a user task wakes later");
    }
}

/// Adds the histogram of all samples to a summarised run. Returns false, and adds nothing,
/// if the two cannot describe the same samples.
#[must_use]
pub(super) fn attach(
    mut histogram: Histogram,
    bucket_count: Option<u64>,
    run: &mut Measurement,
) -> bool {
    let (Some(min_us), Some(max_us)) = (run.min_us, run.max_us) else {
        return true;
    };
    let Some(top) = histogram.top_index() else {
        return false;
    };
    // Buckets take the absolute value, and the last one all that lies beyond it.
    let index_of = |latency_us: f64| histogram.index_of(latency_us.abs());
    let holds = |latency_us| {
        histogram
            .counts
            .contains_key(&index_of(latency_us).min(top))
    };
    if !holds(min_us) || !holds(max_us) || !mean_fits(&histogram, max_us, run) {
        return false;
    }
    let summary_top = index_of(min_us).max(index_of(max_us));
    if top < summary_top {
        if top < FEWEST_CREDIBLE_BUCKETS - 1 {
            return false;
        }
        histogram.treat_top_as_overflow();
    } else if top > summary_top {
        // The unfinished last second enters the histogram, but not the summary.
        let floor_us = histogram.floor_us(top);
        run.raise_max(floor_us);
        run.max_bound_us = Some(histogram.floor_us(top.saturating_add(1)));
        run.note("the worst sample came in the last second, which only the histogram covers");
        // The log does not state how many buckets there are, but people choose round numbers.
        if bucket_count.map_or(top % 10 == 9, |buckets| top >= buckets.saturating_sub(1)) {
            run.doubt(format!(
                "a sample of at least {floor_us} µs may be in the last bucket, which hides its size"
            ));
            histogram.treat_top_as_overflow();
        }
    }
    run.histogram = Some(histogram);
    true
}

/// Buckets that are wider than assumed make every sample look too early.
fn mean_fits(histogram: &Histogram, max_us: f64, run: &Measurement) -> bool {
    let (Some(avg_us), Some(duration_s)) = (run.avg_us, run.duration_s) else {
        return true;
    };
    let top = histogram.top_index();
    let most_us = |(&index, &count): (&u64, &u64)| {
        let edge_us = histogram.floor_us(index) + histogram.width_us;
        count as f64
            * if Some(index) == top {
                edge_us.max(max_us)
            } else {
                edge_us
            }
    };
    let highest_mean_us =
        histogram.counts.iter().map(most_us).sum::<f64>() / histogram.total() as f64;
    let finished_share = (duration_s - 1.0) / (duration_s + 1.0);
    avg_us * finished_share <= highest_mean_us
}
