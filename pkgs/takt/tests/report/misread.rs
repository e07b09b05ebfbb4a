//! Logs that are easy to misread: damaged ones that look whole, and whole ones that look strange.

use std::time::Duration;

use serde_json::json;
use takt_report::Verdict::{Fail, Inconclusive, Pass};
use takt_report::logs::Hints;
use takt_report::{Criteria, Report};

use crate::{FAILING, assert_passes, assert_verdict, edited, judged, limit, log};

fn fault(name: &str) -> String {
    log(&format!("faults/{name}.txt"))
}

#[test]
fn damage_that_lowers_a_figure_is_named() {
    for (name, reason) in [
        ("cyclictest-wrapped-80", "line 3 is cut or damaged"),
        (
            "cyclictest-lost-digit",
            "line 3 has a figure that is too narrow",
        ),
        (
            "latmus-lost-digit",
            "line 7 has a figure that is too narrow",
        ),
        (
            "timerlat-top-lost-digit",
            "line 5 has a figure that is too narrow",
        ),
        ("latency-bucket-lost-digit", "line 15 is cut or damaged"),
        ("timerlat-top-negative-max", "line 5 is cut or damaged"),
        (
            "cyclictest-dmesg-in-last-row",
            "line 4 looks like a tool's output",
        ),
        (
            "cyclictest-live-lost-colon",
            "line 13 looks like a tool's output",
        ),
    ] {
        assert_verdict(&judged(&fault(name), 50.0), Inconclusive, reason);
    }
    #[rustfmt::skip]
    let edits = [
        ("timerlat-hist.txt", "412", "41", "too narrow"),
        ("latency-icount-hsg.gp", "2.155|       0|", "2.155|      0|", "too narrow"),
        ("latmus.gp", "310.500", "31\n0.500", "line 8 is cut"),
        ("latmus.gp", "# min", "# IN-BAND SW\nITCHES: 1\n# min", "looks like"),
        ("oslat.txt", "4931", "49", "Max-Min disagrees"),
        ("cyclictest-sum-column.txt", "19690 21178 21178", "1969 2117 2117", "cut or damaged"),
        ("cyclictest-live.txt", "T: 1 (  812) P:90 I:1000 C: 600000 Min:      2 Act:    5 Avg:    6 Max:     230", "T: 1", "that the run ended"),
    ];
    for (name, from, to, reason) in edits {
        assert_verdict(
            &judged(&edited(name, from, to), 5000.0),
            Inconclusive,
            reason,
        );
    }
}

#[test]
fn a_row_without_padding_shows_its_wrap_by_the_next_line() {
    let row = "T: 0 ( 811) P:99 I:1000 C: 600000 Min: 2 Act: 3 Avg: 3 Max: 18\n";
    assert_passes(&judged(row, 50.0));
    assert_verdict(&judged(&format!("{row}7\n"), 50.0), Inconclusive, "cut");
}

#[test]
fn another_programs_line_does_not_change_the_prefix() {
    let text = edited("timerlat-hist.txt", "\nover:", "\nplc: state = {\nover:");
    let stamped = text.lines().map(|line| format!("08:00:01 {line}\n"));
    assert_passes(&judged(&stamped.collect::<String>(), 500.0));
}

#[test]
fn a_run_that_a_logger_has_quoted_is_not_overlooked() {
    for name in FAILING {
        let bad = log(name);
        let quoted = bad
            .lines()
            .map(|line| format!("{}\n", json!({"log": line, "t": 1})));
        let text = log("latency-icount-hsg.out") + &quoted.collect::<String>();
        assert_ne!(judged(&text, 50.0).verdict, Pass, "{text}");
    }
}

#[test]
fn other_versions_and_tools_give_their_figures() {
    #[rustfmt::skip]
    let cases = [
        // File, minimum, maximum, samples, overruns, mode switches, verdict.
        ("rtai-kernel-good", Some(0.198), 4.41, None, Some(0), None, Inconclusive),
        ("xenomai2-no-msw", Some(1.18), 12.906, None, Some(0), None, Pass),
        ("cyclictest-old-histogram", Some(3.0), 14.0, Some(600_000), Some(0), None, Pass),
        ("timerlat-hist-empty-user", Some(17.0), 17.0, Some(1), None, None, Inconclusive),
        ("jenkins-timerlat-top", Some(2.0), 214.0, Some(1_200_000), Some(0), None, Fail),
    ];
    let hints = Hints {
        period_us: Some(1000.0),
        ..Hints::default()
    };
    for (name, min_us, max_us, samples, overruns, switches, verdict) in cases {
        let r = Report::of_log(&fault(name), &hints, &limit(50.0)).unwrap();
        assert_eq!(
            (
                r.min_us,
                r.max_us,
                r.samples,
                r.overruns,
                r.mode_switches,
                r.verdict
            ),
            (min_us, Some(max_us), samples, overruns, switches, verdict),
            "{name}"
        );
    }
    let late = fault("rtai-kernel-good").replace("4410|          0", "4410|          5");
    assert_verdict(&judged(&late, 50.0), Fail, "5 overruns");
    let notes = judged(&fault("latmus-oob-gpio"), 50.0).notes.concat();
    assert!(!notes.contains("inside the kernel"), "{notes}");
}

#[test]
fn rows_in_nanoseconds_are_not_taken_for_microseconds() {
    let untitled = fault("rtai-kernel-good").replace("RTH|", "");
    let earliest_xenomai = fault("xenomai2-no-msw").replace('.', "");
    for text in [untitled, earliest_xenomai] {
        let error = Report::of_log(&text, &Hints::default(), &limit(50.0)).unwrap_err();
        assert!(error.to_string().contains("no latency figures"), "{error}");
    }
}

#[test]
fn oslats_slow_clock_does_not_shorten_a_whole_run() {
    for (asked_s, shown_s, verdict) in [
        (43200, "43180.320", Pass),
        (900, "899.280", Pass),
        (43200, "43100.000", Inconclusive),
    ] {
        let text = fault("oslat-12h-complete").replace("43180.320", shown_s);
        let text = text.replace("43200", &asked_s.to_string());
        let criteria = Criteria {
            min_duration: Duration::from_secs(asked_s),
            ..limit(50.0)
        };
        let report = Report::of_log(&text, &Hints::default(), &criteria).unwrap();
        assert_eq!(report.verdict, verdict, "{report}");
    }
}

#[test]
fn rtlas_other_tables_are_accounted_for() {
    let summary = "count:   120000    120000 \nmin:          1         4 \n\
                   avg:          1         4 \nmax:          4       412 \n";
    let run = log("timerlat-hist.txt");
    for heading in ["ALL:        IRQ       Thr", "# RTLA osnoise histogram"] {
        assert_passes(&judged(&format!("{run}{heading}\n{summary}"), 500.0));
    }
    for stray in [summary, "max:         16        36     \n"] {
        let report = judged(&format!("{run}{stray}"), 500.0);
        assert_verdict(&report, Inconclusive, "looks like");
    }
}

#[test]
fn a_screen_that_cuts_off_a_cpus_thread_does_not_pass() {
    let whole = log("timerlat-hist.txt");
    assert_passes(&judged(&whole, 500.0));
    let cut: String = whole.lines().map(|it| format!("{it:.35}\n")).collect();
    assert_verdict(&judged(&cut, 500.0), Inconclusive, "cut off");
}
