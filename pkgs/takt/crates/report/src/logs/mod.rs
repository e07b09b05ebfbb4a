//! Reads the logs of latency tools, one format to a file.
//!
//! Every reader sees the whole text and takes the runs that it knows, so a log of one tool
//! cannot hide behind that of another. What a reader cannot make sense of becomes a doubt,
//! and so does a line that looks like a tool's and that no reader took.
//!
//! A lost digit leaves no trace where nothing is padded or repeated. That is so in cyclictest's
//! JSON, in hwlatdetect's summary without its stalls, in the header of `latmus -g`, and in a log
//! whose padding a web page has removed.

mod cyclictest;
mod cyclictest_histogram;
mod cyclictest_json;
mod hwlatdetect;
mod latency;
mod latency_gnuplot;
mod latency_summary;
mod latmus_gnuplot;
mod lines;
pub mod live;
mod oslat;
mod plain_text;
mod prefix;
mod rtai;
mod scan;
mod timerlat;

use anyhow::Result;
pub(crate) use latency::reports_mode_switch;
use lines::Log;
pub(crate) use lines::count_pieces;
pub use plain_text::ESCAPE_SEQUENCE;
pub(crate) use plain_text::without_nuls;
use takt_model::measurement::Measurement;

use crate::figures::excerpt;

/// Readers stop once they have found more runs than this; such a text must be refused.
pub(crate) const MAX_RUNS: usize = 1000;
/// More than any tool fits into a file of the largest size.
const MAX_LINES: usize = 5_000_000;

/// What the user knows and a log does not state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub unit: Option<Unit>,
    pub period_us: Option<f64>,
    /// `latency -B`, or `rtla timerlat hist -b`.
    pub bucket_ns: Option<u32>,
    /// `latency -H`.
    pub bucket_count: Option<u64>,
    /// How many threads or CPUs were measured.
    pub threads: Option<usize>,
    /// A duration that another clock has confirmed. It replaces what `latency` and rtla read from
    /// the wall clock, which may have been stepped. The sample count is then held against it.
    pub confirmed_duration_s: Option<f64>,
    /// How many more logs the same file holds. They share the limit on lines.
    pub other_logs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    Us,
    Ns,
}

impl Unit {
    fn to_us(self, value: f64) -> f64 {
        match self {
            Self::Us => value,
            Self::Ns => value / 1000.0,
        }
    }
}

/// A run, and the line on which it starts.
pub type Located = (u32, Measurement);

/// Every run in `text`, in order.
pub fn read(text: &str, hints: &Hints) -> Result<Vec<Located>> {
    let text = plain_text::plain_text(text);
    let log = Log::new(&text, MAX_LINES / (hints.other_logs + 1))?;
    let mut runs = Vec::new();
    runs.extend(latency::read(&log, hints));
    runs.extend(latency_gnuplot::read(&log, hints));
    runs.extend(rtai::read(&log));
    runs.extend(cyclictest::read(&log, hints));
    runs.extend(cyclictest_json::read(&log, hints));
    runs.extend(latmus_gnuplot::read(&log));
    runs.extend(timerlat::read(&log, hints));
    runs.extend(oslat::read(&log));
    runs.extend(hwlatdetect::read(&log));
    runs.sort_by_key(|&(line, _)| line);
    runs.dedup_by(|(_, later), (_, earlier)| latency_gnuplot::join(earlier, later));
    for (_, run) in &mut runs {
        let found = run.threads.len().max(1);
        if let Some(expected) = hints.threads.filter(|&expected| expected != found) {
            run.doubt(format!("it shows {found} of {expected} threads or CPUs"));
        }
    }
    if let Some(line) = log.unaccounted_line() {
        if runs.is_empty() {
            runs.push((line.number, Measurement::default()));
        }
        let later = runs.partition_point(|&(start, _)| start <= line.number);
        runs[later.saturating_sub(1)].1.doubt(format!(
            "line {} looks like a tool's output, but is no whole row of any run: {}",
            line.number,
            excerpt(line.text)
        ));
    }
    Ok(runs)
}

/// For a list of threads that nothing closes, and that may have lost its last lines.
fn note_assumed_threads(run: &mut Measurement, hints: &Hints) {
    if hints.threads.is_none() {
        run.note(format!(
            "assumed that no line is lost after the {} shown; to check that, pass --threads N",
            run.threads.len()
        ));
    }
}
