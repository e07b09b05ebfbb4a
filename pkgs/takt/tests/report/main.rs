//! `takt report`, from its readers to its command line.

mod acceptance;
mod command;
mod compare;
mod exchanges;
mod formats;
mod hidden_faults;
mod limits;
mod mangled;
mod misread;
mod page;
mod properties;
mod simulated;
mod stored_runs;

use std::time::Duration;

use takt::model::run::Run;
use takt::model::versioned;
use takt_report::logs::Hints;
use takt_report::{Criteria, Report, Verdict};

const RUN_V1: &str = include_str!("../fixtures/run-v1.json");

/// The logs that fail at 50 µs.
const FAILING: &[&str] = &[
    "latency-wall-stall.out",
    "latency-wall-hsg.gp",
    "latmus.txt",
    "latmus.gp",
    "cyclictest-live.txt",
    "cyclictest-sum-column.txt",
    "cyclictest-summary-ns.txt",
    "cyclictest.json",
    "timerlat-hist.txt",
    "timerlat-top.txt",
    "oslat.txt",
    "hwlatdetect.txt",
];

fn log(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/logs");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

/// A fixture with one change, which must apply.
fn edited(name: &str, from: &str, to: &str) -> String {
    let text = log(name);
    assert!(text.contains(from), "{name} lacks {from:?}");
    text.replace(from, to)
}

fn stored_run() -> Run {
    versioned::from_json(RUN_V1).unwrap()
}

fn limit(max_latency_us: f64) -> Criteria {
    Criteria {
        max_latency_us,
        min_duration: Duration::ZERO,
        accept_emulated: false,
    }
}

fn judged(text: &str, max_latency_us: f64) -> Report {
    Report::of_log(text, &Hints::default(), &limit(max_latency_us)).unwrap()
}

#[track_caller]
fn assert_verdict(report: &Report, verdict: Verdict, reason: &str) {
    let is_given = report.reasons.iter().any(|given| given.contains(reason));
    assert!(
        report.verdict == verdict && is_given,
        "expected {verdict:?} for {reason:?}:\n{report}"
    );
}

#[track_caller]
fn assert_passes(report: &Report) {
    assert!(
        report.verdict == Verdict::Pass && report.reasons.is_empty(),
        "{report}"
    );
}
