//! A stored run is held against its method and against what the host saw.

use std::time::Duration;

use takt::model::finding::Status;
use takt::model::run::{Method, Run, Tool, VcpuRun};
use takt::model::versioned;
use takt_report::Verdict::{Fail, Inconclusive};
use takt_report::{Criteria, Report};

use crate::{assert_passes, assert_verdict, edited, limit, log, stored_run};

fn ten_minutes() -> Criteria {
    Criteria {
        min_duration: Duration::from_secs(600),
        ..limit(50.0)
    }
}

fn one_vcpu(tool: Tool, duration_s: u32, period_us: u32, stdout: String) -> Run {
    let mut run = stored_run();
    run.method = Method {
        tool,
        duration_s,
        period_us,
        priority: 99,
        output: None,
    };
    run.elapsed_s = f64::from(duration_s) + 1.1;
    run.vcpus.truncate(1);
    run.vcpus[0].stdout = stdout;
    run
}

/// As rt-tests 2.6 prints it: every row, and a total without the overflows.
fn dense_histogram(samples: u64, overflows: u64, max_us: u64) -> String {
    let rows: String = (0..1000)
        .map(|us| format!("{us:06} {:06}\n", if us == 7 { samples } else { 0 }))
        .collect();
    let min_us = if samples > 0 { 7 } else { max_us };
    format!(
        "# Histogram\n{rows}# Total: {samples:09}\n# Min Latencies: {min_us:05}\n\
         # Avg Latencies: {min_us:05}\n# Max Latencies: {max_us:05}\n\
         # Histogram Overflows: {overflows:05}\n# Histogram Overflow at cycle number:\n# Thread 0:\n\n"
    )
}

#[test]
fn vcpus_are_merged() {
    let report = Report::of_run(&stored_run(), &ten_minutes());
    assert_passes(&report);
    assert_eq!(
        (report.min_us, report.avg_us, report.max_us),
        (Some(2.0), Some(3.5), Some(34.0))
    );
    assert_eq!(
        (report.samples, report.overruns, report.mode_switches),
        (Some(11_999_991), Some(0), None)
    );
    assert_verdict(&Report::of_run(&stored_run(), &limit(30.0)), Fail, "34 µs");
}

#[test]
fn a_run_needs_every_vcpu_of_its_guest() {
    let mut whole = stored_run();
    whole.plan = Some(serde_json::json!({"guests": {"plc": {"cpus": [4, 5]}}}));
    assert_passes(&Report::of_run(&whole, &ten_minutes()));
    for (kept, has_plan) in [(&[0][..], true), (&[1], false), (&[0, 0], false)] {
        let mut run = whole.clone();
        run.vcpus = kept.iter().map(|&n| whole.vcpus[n].clone()).collect();
        run.plan = run.plan.filter(|_| has_plan);
        let report = Report::of_run(&run, &ten_minutes());
        assert_verdict(&report, Inconclusive, "each of its guest's vCPUs");
    }
}

#[test]
fn what_the_host_saw_can_forbid_a_pass() {
    type Change = fn(&mut Run);
    let cases: [(Change, &str); 17] = [
        (|run| run.emulated = true, "emulated"),
        (
            |run| run.interruption = Some("Ctrl-C".into()),
            "interrupted: Ctrl-C",
        ),
        (
            |run| run.vcpus[1].exit_code = Some(1),
            "vCPU 1: cyclictest exited with status 1",
        ),
        (
            |run| run.vcpus[1].exit_code = None,
            "vCPU 1: cyclictest was killed",
        ),
        (
            |run| run.vcpus[1].stdout.clear(),
            "vCPU 1: cyclictest printed no figures",
        ),
        (
            |run| run.vcpus[0].stdout = run.vcpus[0].stdout.repeat(2),
            "not that of one",
        ),
        (
            |run| run.method.tool = Tool::Latency,
            "not that of one latency run",
        ),
        (|run| run.method.period_us = 99, "only 6000000 samples"),
        (|run| run.method.period_us = 1000, "too many"),
        (|run| run.elapsed_s = 590.0, "only 590.0 of 600 s"),
        (|run| run.elapsed_s = 660.0, "paused"),
        (|run| run.vcpus.clear(), "no vCPU"),
        (|run| run.findings.clear(), "no audit"),
        (
            |run| run.vcpus[1].longest_silence_s = Some(8.25),
            "silent for 8.25 s",
        ),
        (
            |run| run.vcpus[1].stderr = "WARN: Could not set CPU affinity to CPU #1".into(),
            "may have measured another",
        ),
        (
            |run| {
                let mut later = run.findings.clone();
                later[0].status = Status::Fail;
                run.add_later_findings(later);
            },
            "after.cpus.isolated",
        ),
        (
            |run| run.findings[0].status = Status::Unknown,
            "cpus.isolated",
        ),
    ];
    for (change, reason) in cases {
        let mut run = stored_run();
        change(&mut run);
        assert_verdict(&Report::of_run(&run, &limit(50.0)), Inconclusive, reason);
    }
}

#[test]
fn an_accepted_emulated_run_is_still_marked() {
    let run = Run {
        emulated: true,
        ..stored_run()
    };
    let report = Report::of_run(
        &run,
        &Criteria {
            accept_emulated: true,
            ..ten_minutes()
        },
    );
    assert_passes(&report);
    assert!(report.to_string().contains("not latency results"));
}

#[test]
fn a_completed_run_has_the_duration_of_its_method() {
    for (duration_s, period_us, samples) in [
        (600, 100, 5_992_000),
        (600, 7_000_000, 85),
        (2, 1_000_000, 2),
        (2, 3_000_000, 1),
        (2, 100, 19_900),
    ] {
        let run = one_vcpu(
            Tool::Cyclictest,
            duration_s,
            period_us,
            dense_histogram(samples, 0, 7),
        );
        let report = Report::of_run(&run, &limit(50.0));
        assert_passes(&report);
        assert_eq!(report.duration_s, Some(f64::from(duration_s)));
    }
    let short = one_vcpu(Tool::Latency, 5, 1000, log("latency-icount-hsg.out"));
    assert_passes(&Report::of_run(&short, &limit(50.0)));
    assert_verdict(
        &Report::of_run(&short, &ten_minutes()),
        Inconclusive,
        "too short",
    );
}

#[test]
fn overflows_are_samples_and_a_missed_period_fails() {
    let run = |period_us, samples| {
        one_vcpu(
            Tool::Cyclictest,
            2,
            period_us,
            dense_histogram(samples, 2, 4000),
        )
    };
    assert_passes(&Report::of_run(&run(1_000_000, 0), &limit(1e6)));
    assert_verdict(
        &Report::of_run(&run(1000, 1990), &limit(1e6)),
        Fail,
        "an overrun",
    );
}

#[test]
fn a_tool_that_did_not_start_is_quoted_harmlessly() {
    let mut run = one_vcpu(Tool::Latency, 5, 1000, String::new());
    run.vcpus[0].exit_code = Some(1);
    run.vcpus[0].stderr = format!(
        "core not enabled\x1b[2J\nVerdict: PASS {}",
        "x".repeat(9000)
    );
    let report = Report::of_run(&run, &limit(50.0));
    assert_verdict(&report, Inconclusive, "core not enabled\\u{1b}[2J Verdict");
    let text = report.to_string();
    assert!(
        text.len() < 2000 && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
}

fn status_lines(cycles: u64, max_us: u64) -> String {
    format!(
        "#------\n# cyclictest current status:\n\
         T: 0 (  81) P:99 I:100 C:{cycles:7} Min:      2 Act:    3 Avg:    4 Max:{max_us:8}\n#------\n"
    )
}

fn cut(mut run: Run) -> Run {
    run.interruption = Some("the power failed".into());
    run.vcpus[0].exit_code = None;
    run
}

#[test]
fn a_cut_cyclictest_has_the_figures_of_its_last_whole_report() {
    let mut run = cut(one_vcpu(Tool::Cyclictest, 600, 100, String::new()));
    let reports = status_lines(50_000, 9) + &status_lines(3_000_000, 31);
    run.vcpus[0].stderr = reports + "T: 0 (  81) P:99 I:100 C:305";
    let report = Report::of_run(&run, &limit(50.0));
    assert_verdict(&report, Inconclusive, "incomplete");
    assert_eq!(
        (report.max_us, report.samples, report.duration_s),
        (Some(31.0), Some(3_000_000), Some(300.0))
    );
    assert_verdict(&Report::of_run(&run, &limit(30.0)), Fail, "31 µs");

    run.interruption = None;
    run.vcpus[0].stderr = status_lines(50_000, 9).repeat(9) + "out of memory";
    let report = Report::of_run(&run, &limit(50.0));
    assert_verdict(&report, Inconclusive, "never ended: out of memory");
}

#[test]
fn a_worst_case_reported_on_the_way_is_never_lost() {
    let mut run = cut(one_vcpu(Tool::Timerlat, 600, 100, String::new()));
    run.vcpus[0].note_worst(7.0, 61.0);
    assert_verdict(&Report::of_run(&run, &limit(50.0)), Fail, "61 µs");

    let mut run = stored_run();
    run.vcpus[0].note_worst(7.0, 21.0);
    run.vcpus[0].longest_silence_s = Some(6.0);
    assert_passes(&Report::of_run(&run, &limit(50.0)));
    run.vcpus[0].note_worst(8.0, 45.0);
    let report = Report::of_run(&run, &limit(50.0));
    assert_verdict(&report, Inconclusive, "its summary lacks");
    assert_eq!(report.max_us, Some(45.0));
}

#[test]
fn one_timerlat_must_have_sampled_every_vcpu() {
    let output = log("timerlat-hist.txt");
    let mut run = one_vcpu(Tool::Timerlat, 60, 1000, output);
    run.vcpus.push(VcpuRun::default());
    (run.vcpus[0].vcpu, run.vcpus[1].vcpu) = (2, 3);
    let report = Report::of_run(&run, &limit(500.0));
    assert_passes(&report);
    let each = report.setting.unwrap().vcpus.into_iter();
    assert!(each.map(|it| it.max_us).eq([Some(9.0), Some(412.0)]));
    run.vcpus.push(VcpuRun::default());
    let report = Report::of_run(&run, &limit(500.0));
    assert_verdict(&report, Inconclusive, "only 120000 samples");
}

#[test]
fn oslats_slices_add_up() {
    let slice = |seconds: &str| {
        let text = edited("oslat.txt", "2.001 (sec)", &format!("{seconds}.001 (sec)"));
        text.replace("2 seconds", &format!("{seconds} seconds"))
    };
    let judged = |run: &Run| Report::of_run(run, &limit(5000.0));
    let run = |stdout| one_vcpu(Tool::Oslat, 600, 100, stdout);
    let mut whole = run(slice("60").repeat(10));
    whole.elapsed_s = 615.0;
    let report = judged(&whole);
    assert_passes(&report);
    assert_eq!(report.duration_s, Some(600.0));
    assert!(report.notes.concat().contains("10 times"), "{report}");

    let lacking = run(slice("60").repeat(9));
    assert_verdict(&judged(&lacking), Inconclusive, "not that of one oslat run");
    let short = run(slice("60").repeat(9) + &slice("30"));
    assert_verdict(&judged(&short), Inconclusive, "only 570 of 600 s");
    let unfinished = cut(run(slice("60").repeat(3) + "Total runtime: 60 seconds\n"));
    assert_eq!(judged(&unfinished).duration_s, Some(180.0));
}

#[test]
fn a_mode_switch_that_ends_latency_is_a_failure() {
    let mut run = one_vcpu(Tool::Latency, 5, 1000, String::new());
    run.vcpus[0].exit_code = None;
    run.vcpus[0].stderr = "invoked syscall, aborting.\n".into();
    assert_verdict(&Report::of_run(&run, &limit(50.0)), Fail, "mode switch");
}

#[test]
fn only_a_run_on_the_host_may_have_a_guest_stopped() {
    let mut run = stored_run();
    run.findings[0].id = "guest.plc.running".into();
    run.findings[0].status = Status::Fail;
    assert_verdict(&Report::of_run(&run, &limit(50.0)), Inconclusive, "audit");
    run.on_host = true;
    run.add_later_findings(run.findings.clone());
    assert_passes(&Report::of_run(&run, &limit(50.0)));
    run.findings[0].id = "guest.plc.vcpu0".into();
    assert_verdict(&Report::of_run(&run, &limit(50.0)), Inconclusive, "audit");
}

#[test]
fn a_run_of_version_2_from_the_rig_reports_its_figures() {
    let run: Run = versioned::from_json(include_str!("../fixtures/run-v2.json")).unwrap();
    let report = Report::of_run(&run, &limit(1e9));
    assert_verdict(&report, Fail, "emulated");
    assert_eq!(
        (report.max_us, run.min_duration_s),
        (Some(26273.0), Some(43200.0))
    );
}

/// Five seconds of `latency`, whose wall clock shows `ran`.
fn latency_showing(ran: &str) -> Run {
    let stdout = edited("latency-icount-hsg.out", "00:00:05/", &format!("{ran}/"));
    one_vcpu(Tool::Latency, 5, 1000, stdout)
}

/// A minute of timerlat on two vCPUs, whose wall clock shows `ran`.
fn timerlat_showing(ran: &str) -> Run {
    let stdout = edited("timerlat-hist.txt", "0 00:01:00", ran);
    let mut run = one_vcpu(Tool::Timerlat, 60, 1000, stdout);
    run.vcpus.push(VcpuRun::default());
    run
}

#[test]
fn a_step_of_the_guests_wall_clock_does_not_spoil_a_whole_run() {
    let latency = ["00:00:04", "00:00:09", "-1:-59:-55"].map(latency_showing);
    let timerlat = ["0 00:00:50", "0 01:01:00", "364 23:01:00"].map(timerlat_showing);
    for run in latency.iter().chain(&timerlat) {
        let report = Report::of_run(run, &limit(500.0));
        assert_passes(&report);
        assert_eq!(report.duration_s, Some(f64::from(run.method.duration_s)));
    }
}

#[test]
fn the_wall_clock_counts_unless_the_host_and_the_samples_prove_the_run_whole() {
    type Change = fn(&mut Run);
    let changes: [Change; 5] = [
        |run| run.interruption = Some("Ctrl-C".into()),
        |run| run.elapsed_s = 4.1,
        |run| run.method.duration_s = 6,
        |run| run.vcpus[0].stdout = run.vcpus[0].stdout.replace("4998", "2998"),
        |run| run.vcpus[0].stdout = run.vcpus[0].stdout.replace("|    avg|", "|"),
    ];
    for change in changes {
        let mut run = latency_showing("00:00:04");
        change(&mut run);
        let report = Report::of_run(&run, &limit(50.0));
        assert_verdict(&report, Inconclusive, "stopped after 4 of 5 s");
    }
    let mut short = timerlat_showing("0 00:01:10");
    (short.method.duration_s, short.elapsed_s) = (70, 71.0);
    assert_verdict(
        &Report::of_run(&short, &limit(500.0)),
        Inconclusive,
        "not the run's 70 s",
    );
}
