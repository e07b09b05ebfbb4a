//! RTAI's latency test. Its rows look like Xenomai's, but are in nanoseconds and in another order.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::Measurement;

use super::Located;
use super::lines::Log;
use super::scan::{Runs, any_of, count, number};

const TITLE: &str = "ovl min";

static MARKS: LazyLock<Regex> = LazyLock::new(|| any_of(&[TITLE]));

pub(super) fn read(log: &Log) -> Vec<Located> {
    let mut runs = Runs::<Measurement>::new();
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        } else if line.has("RTH|") && line.has(TITLE) {
            runs.at(line);
        } else if line.has("RTH|") {
            runs.close();
        } else if let Some((row, run)) = line.after("RTD|").zip(runs.open())
            && let Some(([lowest_ns, highest_ns], overruns)) = parse_row(row)
        {
            line.account_for();
            run.lower_min(lowest_ns / 1000.0);
            run.raise_max(highest_ns / 1000.0);
            run.overruns = run.overruns.max(Some(overruns));
        }
    }
    runs.finish(|mut run| {
        run.tool = "RTAI latency";
        run.doubt("RTAI prints no summary, so its log cannot show that it is whole");
        run
    })
}

pub(super) fn is_row(row: &str) -> bool {
    parse_row(row).is_some()
}

/// `min | lowest so far | mean | max | highest so far | overruns`.
fn parse_row(row: &str) -> Option<([f64; 2], u64)> {
    let (figures, overruns) = row.rsplit_once('|').filter(|_| !row.contains('.'))?;
    let figures: Vec<f64> = figures.splitn(5, '|').map(number).collect::<Option<_>>()?;
    let [min, lowest, _, max, highest] = figures[..] else {
        return None;
    };
    Some(([min.min(lowest), max.max(highest)], count(overruns)?))
}
