//! The figures behind the page, and its file. checks/browser tests how it looks.

use std::fs;
use std::path::Path;
use std::process::Output;

use takt::model::run::Run;
use takt_report::logs::Hints;
use takt_report::{Report, Source, html};

use crate::simulated::{PRINTERS, Simulated};
use crate::{RUN_V1, edited, judged, limit, log, stored_run};

const SPIKED: Simulated = Simulated {
    seconds: 60,
    threads: 2,
    spike_us: 80,
    spike_second: 30,
    spike_thread: 1,
};

#[test]
fn the_worst_case_keeps_its_time_when_rows_are_lost() {
    let whole = SPIKED.latency();
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();
    let without_head = lines[10..].concat();
    let with_gap = lines[..5].concat() + &lines[15..].concat();
    let before_first_title = lines[28..].concat();
    let live = PRINTERS.iter().find(|(format, _)| *format == "cyclictest");
    for text in [
        &whole,
        &without_head,
        &with_gap,
        &before_first_title,
        &live.unwrap().1(&SPIKED),
    ] {
        assert_eq!(judged(text, 50.0).worst_at_s, Some(30.0), "{text}");
    }
    let in_last_second = Simulated {
        spike_second: 60,
        ..SPIKED
    };
    assert_eq!(judged(&in_last_second.latency(), 50.0).worst_at_s, None);
}

#[test]
fn statistics_are_in_microseconds_whatever_the_buckets() {
    let hints = Hints {
        bucket_ns: Some(100),
        ..Hints::default()
    };
    let report = Report::of_log(&log("latency-icount-overflow.out"), &hints, &limit(50.0));
    let all = report.unwrap().statistics.avg.unwrap();
    assert!(
        all.from_buckets && (all.mean_us - 0.9).abs() < 1e-9,
        "{all:?}"
    );

    // 58 rows of 4 µs and one of 80 µs.
    let maxima = judged(&SPIKED.latency(), 50.0).statistics.max.unwrap();
    assert_eq!((maxima.samples, maxima.from_buckets), (59, false));
    assert!((maxima.mean_us - 312.0 / 59.0).abs() < 1e-9, "{maxima:?}");
    assert!(
        (maxima.std_dev_us - 76.0 / 59f64.sqrt()).abs() < 1e-9,
        "{maxima:?}"
    );
}

#[test]
fn a_mean_that_overflowed_in_the_tool_is_recomputed() {
    let twelve_hours = "== Sampling period: 100 us\nHSD|avg|12 - 13|432000000\n\
                        HSS|avg|432000000|2.058|9.942\nRTS|12.1|12.5|12.9|0|0|12:00:00/12:00:00\n";
    let all = judged(twelve_hours, 50.0).statistics.avg.unwrap();
    assert_eq!((all.mean_us, all.std_dev_us), (12.0, 0.0));
}

#[test]
fn each_thread_keeps_its_figures() {
    for (format, print) in &PRINTERS[3..10] {
        let threads = judged(&print(&SPIKED), 50.0).threads;
        let maxima_us: Vec<_> = threads.iter().map(|thread| thread.max_us).collect();
        assert_eq!(maxima_us, [Some(4.0), Some(80.0)], "{format}");
    }
}

#[test]
fn interrupts_are_summed_and_a_run_brings_its_own_duration() {
    let mut run = stored_run();
    run.vcpus[0].interrupts = Some([("LOC".into(), 1200), ("RES".into(), 34)].into());
    run.min_duration_s = Some(43_200.0);
    let stored = takt::model::versioned::to_json(&run).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = report(&stored, &folder.path().join("page.html"));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("1 234") && text.contains("12h is required"),
        "{text}"
    );
}

#[test]
fn a_run_cannot_lower_the_default_duration() {
    let short = RUN_V1.replace("\"emulated\"", "\"min_duration_s\": 5, \"emulated\"");
    let folder = tempfile::tempdir().unwrap();
    let output = report(&short, &folder.path().join("page.html"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("(at least 10m)"));
}

#[test]
fn milder_criteria_than_a_runs_own_are_disclosed() {
    let notes = |run: &Run, limit_us| Report::of_run(run, &limit(limit_us)).notes.concat();
    let mut run = stored_run();
    assert!(!notes(&run, 40.0).contains("milder"));
    assert!(notes(&run, 41.0).contains("milder"));
    run.min_duration_s = Some(43_200.0);
    assert!(notes(&run, 40.0).contains("40 µs for 12h"));
}

#[test]
fn long_raw_output_loses_its_middle() {
    let text = format!("first\n{}last\n", "µµµ\n".repeat(700_000));
    let report = judged(&log("latmus.txt"), 50.0);
    let page = html::of_log(&report, &Source::new("log", b""), &text).unwrap();
    assert!(page.contains("<pre>first") && page.contains("last\n</pre>"));
    assert!(page.contains("bytes are left out") && page.len() < 4_300_000);
}

fn report(input: &str, page: &Path) -> Output {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    command.args(["report", "-", "--html"]).arg(page);
    command.write_stdin(input).output().unwrap()
}

#[test]
fn a_page_replaces_only_a_page() {
    let folder = tempfile::tempdir().unwrap();
    let (page, run) = (
        folder.path().join("new/page.html"),
        folder.path().join("run.json"),
    );
    assert_eq!(report(RUN_V1, &page).status.code(), Some(0));
    assert_eq!(report(&log("latmus.txt"), &page).status.code(), Some(1));
    assert!(fs::read_to_string(&page).unwrap().contains("<title>FAIL"));

    fs::write(&run, RUN_V1).unwrap();
    for taken in [&run, folder.path(), &run.join("page.html")] {
        let output = report(RUN_V1, taken);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }
    assert_eq!(fs::read_to_string(&run).unwrap(), RUN_V1);
}

#[test]
fn a_page_is_not_taken_for_the_log_within_it() {
    let text = edited("latmus.txt", "88.500", "8.500");
    let page = html::of_log(&judged(&text, 50.0), &Source::new("log", b""), &text).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = report(&page, &folder.path().join("page.html"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a page that takt wrote"));
}

#[test]
fn a_page_has_one_mean_and_leaves_hints_and_folders_to_the_terminal() {
    let report = judged(&log("latency-wall-stall.out"), 50.0);
    let page = html::of_log(&report, &Source::new("/home/a/log", b""), "").unwrap();
    let terminal = report.to_string();
    assert_eq!(report.statistics.avg.unwrap().mean_us.floor(), 160.0);
    assert!(page.contains("<td>236.920<") && !page.contains("<td>160.") && !page.contains("/home"));
    assert!(terminal.contains("--bucket-ns"), "{terminal}");
    assert!(page.contains("assumed buckets of 1000 ns") && !page.contains("--bucket-ns"));
}
