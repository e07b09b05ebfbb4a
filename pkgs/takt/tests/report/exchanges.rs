//! Runs of commands or interrupts are judged by their counts, and pass for nothing else.

use std::time::Duration;

use serde_json::{Value, json};
use takt::bench::exchange;
use takt::model::exchanges::RoundTrips;
use takt::model::run::{Run, Tool, VcpuRun};
use takt::model::versioned;
use takt_report::Verdict::{Fail, Inconclusive};
use takt_report::compare::{Comparison, Outcome, Repeat, Stage};
use takt_report::{Report, Source, html};

use crate::{assert_passes, assert_verdict, limit, stored_run};

/// The latencies take turns.
fn run_of(tool: Tool, latencies_ns: &[u64], answered: u64, lost: u64) -> Run {
    let mut exchanges = RoundTrips::planned(answered + lost);
    for &ns in latencies_ns.iter().cycle().take(answered as usize) {
        exchanges.add_answer(Duration::from_nanos(ns));
    }
    exchanges.lost = lost;
    let mut vcpu = VcpuRun::default();
    vcpu.note_worst(0.05, exchanges.max_us().unwrap_or(0.0));
    Run {
        method: exchange::method(tool, exchanges.planned, 100, 99).unwrap(),
        min_duration_s: Some(0.0),
        elapsed_s: exchanges.planned as f64 / 10_000.0 + 0.5,
        vcpus: vec![vcpu],
        exchanges: Some(exchanges),
        ..stored_run()
    }
}

fn commands(answered: u64, lost: u64) -> Run {
    run_of(Tool::CommandToOutput, &[10_500, 30_500], answered, lost)
}

fn judged(run: &Run) -> Report {
    Report::of_run(run, &limit(50.0))
}

#[test]
fn the_command_gives_exact_figures_and_asks_for_no_ten_minutes() {
    let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    let stored = commands(1000, 0).to_json().unwrap();
    let passed = takt.args(["report", "-", "--json"]).write_stdin(stored);
    let report: Value =
        serde_json::from_slice(&passed.assert().code(0).get_output().stdout).unwrap();
    let figures = ["tool", "min_us", "avg_us", "max_us", "samples", "lost"].map(|key| &report[key]);
    let expected = json!(["command-to-output", 10.5, 20.5, 30.5, 1000, 0]);
    assert_eq!(json!(figures), expected);
    let deviation_us = report["statistics"]["avg"]["std_dev_us"].as_f64().unwrap();
    assert!((deviation_us - 10.0 * (1000.0f64 / 999.0).sqrt()).abs() < 1e-6);
    let text = judged(&commands(1000, 0)).to_string();
    assert!(text.contains("Deviation      10.005 µs") && text.contains("says nothing of"));
}

#[test]
fn a_loss_a_late_answer_and_a_fault_of_the_controller_fail() {
    assert_verdict(
        &judged(&commands(999, 1)),
        Fail,
        "1 of 1 000 commands got no",
    );
    let all_lost = run_of(Tool::IrqResponse, &[], 0, 7);
    assert_verdict(&judged(&all_lost), Fail, "7 of 7 interrupts got no");
    let off_the_scale = run_of(Tool::CommandToOutput, &[9000, 2_000_000_000], 1000, 0);
    assert_eq!(judged(&off_the_scale).reasons.len(), 1);
    assert_verdict(&judged(&off_the_scale), Fail, "2000000 µs");
    let mut switched = commands(1000, 0);
    switched.exchanges.as_mut().unwrap().mode_switches = Some(1);
    assert_verdict(&judged(&switched), Fail, "1 mode switch");
}

#[test]
fn what_is_short_cut_or_at_odds_with_itself_does_not_pass() {
    assert_passes(&judged(&run_of(Tool::IrqResponse, &[3000], 100_000, 0)));
    let few = run_of(Tool::IrqResponse, &[3000], 99_999, 0);
    assert_verdict(&judged(&few), Inconclusive, "100000 are required");
    fn record(run: &mut Run) -> &mut RoundTrips {
        run.exchanges.as_mut().unwrap()
    }
    type Change = fn(&mut Run);
    let changes: [(Change, &str); 11] = [
        (|run| run.emulated = true, "emulated"),
        (|run| run.interruption = Some("why".into()), "interrupted"),
        (|run| run.elapsed_s = 1.2, "did not keep its period"),
        (
            |run| run.environment.cobalt_version = Some("3".into()),
            "built for Cobalt",
        ),
        (|run| run.findings.clear(), "no audit"),
        (|run| run.exchanges = None, "holds no commands"),
        (|run| run.preset = Some("accept".into()), "no preset"),
        (|run| record(run).planned += 1, "1 000 of 1 001"),
        (|run| record(run).histogram_us.clear(), "histogram holds 0"),
        (|run| record(run).max_ns = Some(21_000), "disagrees"),
        (|run| run.vcpus[0].note_worst(1.0, 40.0), "on the way"),
    ];
    for (change, reason) in changes {
        let mut run = commands(1000, 0);
        change(&mut run);
        assert_verdict(&judged(&run), Inconclusive, reason);
    }
}

#[test]
fn a_run_of_version_3_from_the_rig_reports_its_figures() {
    let text = include_str!("../fixtures/run-v3.json");
    let run: Run = versioned::from_json(text).unwrap();
    let report = judged(&run);
    assert_eq!(
        (report.min_us, report.avg_us, report.max_us),
        (Some(525.033), Some(12939.388), Some(30522.919))
    );
    assert_eq!(
        (report.samples, report.lost, report.overruns),
        (Some(100), Some(0), Some(66))
    );
    assert!(report.to_string().contains("6922.632 µs"));
}

#[test]
fn only_these_runs_need_version_3() {
    for (run, version) in [(stored_run(), 2), (commands(3, 1), 3)] {
        let text = run.to_json().unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&text).unwrap()["version"],
            version
        );
        assert_eq!(versioned::from_json::<Run>(&text).unwrap(), run);
    }
}

#[test]
fn the_page_names_the_benchmark_and_its_losses_and_has_both_plots() {
    let run = commands(999, 1);
    let page = html::of_run(&judged(&run), &Source::new("run", b""), &run).unwrap();
    for part in [
        "Command to output report",
        ">Lost<",
        "id=\"histogram\"",
        "id=\"timeline\"",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn they_compare_only_with_their_own_kind_and_without_losses() {
    let stage = |runs: Vec<Run>| {
        let repeat = |run: &Run| Repeat {
            source: Source::new("run", run.to_json().unwrap().as_bytes()),
            report: judged(run),
        };
        Stage::of("stage", runs.iter().map(repeat).collect()).unwrap()
    };
    let repeats = |from_ns: u64, lost| {
        let each = (0..4).map(|n| run_of(Tool::CommandToOutput, &[from_ns + n], 1000, lost));
        stage(each.collect())
    };
    let after = |second| Comparison::of(vec![repeats(40_000, 0), second]);
    assert_eq!(after(repeats(9000, 0)).steps[0].outcome, Outcome::Better);
    let lossy = after(repeats(9000, 2));
    assert_eq!(lossy.stages[1].lost, Some(8));
    assert!(lossy.steps[0].reason.contains("lost requests") && lossy.to_string().contains("Lost"));
    let timer = after(stage(vec![stored_run()]));
    assert!(timer.steps[0].reason.contains("the tool differs"));
}
