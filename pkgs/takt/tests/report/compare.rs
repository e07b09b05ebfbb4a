//! `takt compare` claims a difference only where repeats support it.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use takt::model::finding::Status;
use takt::model::run::Run;
use takt_report::compare::Outcome::{Better, NotComparable, NotSupported, TooFewRepeats, Worse};
use takt_report::compare::{Comparison, Repeat, Stage};
use takt_report::{Report, Source};

use crate::simulated::Simulated;
use crate::{judged, limit, log, stored_run};

fn summary(max_us: u64) -> String {
    format!("T: 0 (  811) P:90 I:1000 C: 600000 Min:      3 Act:    4 Avg:    4 Max:{max_us:8}\n")
}

fn stage(reports: impl IntoIterator<Item = Report>) -> Stage {
    let repeat = |(report, n)| Repeat {
        source: Source::new("run", &[n]),
        report,
    };
    Stage::of("stage", reports.into_iter().zip(0..).map(repeat).collect()).unwrap()
}

fn of_maxima(stages: &[&[u64]]) -> Comparison {
    let runs = |maxima: &&[u64]| stage(maxima.iter().map(|&us| judged(&summary(us), 50.0)));
    Comparison::of(stages.iter().map(runs).collect())
}

#[test]
fn only_enough_repeats_that_stand_apart_support_a_difference() {
    #[rustfmt::skip]
    let cases: [(&[u64], &[u64], _, _); 8] = [
        (&[700], &[17], TooFewRepeats, "4 runs of each"),
        (&[700, 710, 720], &[17, 18, 19], TooFewRepeats, "4 runs of each"),
        (&[30, 31, 32, 33], &[17, 18, 19, 20], Better, "p = 0.0286"),
        (&[17, 18, 19, 20], &[30, 31, 32, 33], Worse, "17 to 20 µs in 4 runs"),
        (&[20, 31, 32, 33], &[17, 18, 19, 21], NotSupported, "p = 0.0571"),
        (&[20, 20, 20, 20], &[20, 20, 20, 20], NotSupported, "p = 1.0000"),
        (&[21, 22, 23, 24, 25], &[17, 18, 19], Better, "p = 0.0357"),
        (&[30; 8], &[17, 17, 17, 17, 17, 17, 17, 400], NotSupported, "the worst of all is not"),
    ];
    for (before, after, outcome, reason) in cases {
        let step = of_maxima(&[before, after]).steps.remove(0);
        assert!(
            step.outcome == outcome && step.reason.contains(reason),
            "{step:?}"
        );
    }
}

#[test]
fn more_steps_need_more_evidence() {
    let comparison = of_maxima(&[&[40, 41, 42, 43], &[30, 31, 32, 33], &[20, 21, 22, 23]]);
    for step in &comparison.steps {
        assert!(
            step.outcome == TooFewRepeats && step.reason.contains("5 runs"),
            "{step:?}"
        );
    }
    assert_eq!(comparison.steps[1].change_us, Some(-10.0));
}

#[test]
fn unlike_or_broken_runs_are_not_weighed() {
    let good = summary(20);
    for (other, reason) in [
        (good.replace("600000", "900000"), "duration differs"),
        (
            good.replace("I:1000 C: 600000", "I:100 C:6000000"),
            "period differs",
        ),
        (log("timerlat-top.txt"), "tool differs"),
        (good.replace("T: 0", "T: 1"), "threads are missing"),
        (good.repeat(2), "several runs"),
    ] {
        let stages = [&good, &other].map(|text| stage([judged(text, 50.0)]));
        let step = Comparison::of(stages.into()).steps.remove(0);
        assert!(
            step.outcome == NotComparable && step.reason.contains(reason),
            "{step:?}"
        );
    }
    let plot = |gravity| format!("# clock gravity: {gravity}u\n# min");
    let plots = [0, 3500].map(|gravity| log("latmus.gp").replace("# min", &plot(gravity)));
    let stages = plots.map(|text| stage([judged(&text, 50.0)]));
    assert!(
        Comparison::of(stages.into()).steps[0]
            .reason
            .contains("gravity differs")
    );
}

#[test]
fn a_stored_run_counts_if_its_figures_are_true() {
    type Change = fn(&mut Run);
    let cases: [(Change, _, _); 5] = [
        (
            |run| run.findings[0].status = Status::Fail,
            TooFewRepeats,
            "chance",
        ),
        (|run| run.emulated = true, NotComparable, "emulated"),
        (
            |run| run.interruption = Some("Ctrl-C".into()),
            NotComparable,
            "Ctrl-C",
        ),
        (|run| run.loads.clear(), NotComparable, "no repeats"),
        (
            |run| run.environment.plan_sha256.clear(),
            NotComparable,
            "no repeats",
        ),
    ];
    let report = |run: Run| Report::of_run(&run, &limit(50.0));
    for (change, outcome, reason) in cases {
        let mut changed = stored_run();
        change(&mut changed);
        let stages = vec![
            stage([stored_run()].map(report)),
            stage([stored_run(), changed].map(report)),
        ];
        let step = Comparison::of(stages).steps.remove(0);
        assert!(
            step.outcome == outcome && step.reason.contains(reason),
            "{step:?}"
        );
    }
}

/// In a folder with `old/`, which holds four runs, and some single logs.
fn compare(arguments: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir_all(folder.path().join("old/empty")).unwrap();
    for n in 0..4 {
        write(&format!("old/{n}.log"), &summary(60 + n));
        write(&format!("{n}.log"), &summary(20 + n));
    }
    write("old/.swap", "?");
    write(
        "old/page.html",
        "<meta name=\"generator\" content=\"takt 0\">",
    );
    write("idle=poll.log", &log("latency-icount-hsg.out"));
    write("plot.gp", &log("latency-icount-hsg.gp"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_takt"));
    command.arg("compare").args(arguments.split(' '));
    command.current_dir(&folder).output().unwrap()
}

#[test]
fn folders_and_names_make_stages() {
    let output = compare("old/ new=0.log new=1.log new=2.log new=3.log --json");
    assert_eq!(output.status.code(), Some(0));
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    for (pointer, value) in [
        ("/format", json!("takt-compare")),
        ("/stages/0/name", json!("old")),
        ("/stages/0/verdict", json!("fail")),
        ("/stages/0/max_us", json!(63.0)),
        ("/stages/1/median_max_us", json!(21.5)),
        ("/stages/1/mode_switches", json!(null)),
        ("/stages/1/runs/3/file", json!("3.log")),
        ("/stages/1/runs/3/verdict", json!("pass")),
        ("/steps/0/outcome", json!("better")),
        ("/steps/0/p_value", json!(2.0 / 70.0)),
    ] {
        assert_eq!(printed.pointer(pointer), Some(&value), "{pointer}");
    }
}

#[test]
fn the_terminal_shows_the_table_and_the_overlay() {
    let text = String::from_utf8(compare("0.log old/0.log idle=poll.log").stdout).unwrap();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "old/0.log 1 3 4 60 0 not stated fail",
        "1 10 100 µs 0.log × │ old/0.log │ × idle=poll ",
        "█ │",
        "0.log → old/0.log: 60 µs fails the limit of 50 µs, which 20 µs meets",
    ] {
        assert!(words.contains(part), "{part}:\n{text}");
    }
}

#[test]
fn what_is_no_comparison_exits_2_with_the_cause() {
    for (arguments, cause) in [
        ("old", "give 2 to 24 groups, not 1"),
        ("old old/empty", "empty has 0 files"),
        ("old gone.log", "cannot read gone.log"),
        ("old a=0.log a=0.log", "the same run"),
        ("old a=idle=poll.log a=plot.gp", "the same run"),
        ("--html 0.log 1.log 2.log", "0.log exists"),
    ] {
        let output = compare(arguments);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(cause),
            "{arguments}: {stderr}"
        );
    }
}

#[test]
fn a_comparison_keeps_little_of_each_run_and_refuses_too_much() {
    let long = Simulated {
        seconds: 3600,
        threads: 1,
        spike_us: 40,
        spike_second: 9,
        spike_thread: 0,
    };
    let report = judged(&long.latency(), 50.0);
    let mut room_bytes = 10_000;
    let mut keep = || Repeat::within(&mut room_bytes, Source::new("log", b""), report.clone());
    assert!(keep().is_ok());
    let error = (0..20).find_map(|_| keep().err()).unwrap();
    assert!(error.to_string().contains("compare fewer"), "{error}");
}

#[test]
fn one_run_each_can_show_that_a_limit_is_broken_and_met() {
    let sentence = "707 µs fails the limit of 50 µs, which 17 µs meets";
    for stages in [[&[707][..], &[17]], [&[17], &[707]]] {
        let comparison = of_maxima(&stages);
        assert_eq!(comparison.steps[0].outcome, TooFewRepeats);
        assert!(comparison.to_string().contains(sentence), "{comparison}");
    }
    // cyclictest's 50 is not known to meet 50.
    for after in [50, 60] {
        assert_eq!(of_maxima(&[&[707], &[after]]).steps[0].against_limit, None);
    }
}
