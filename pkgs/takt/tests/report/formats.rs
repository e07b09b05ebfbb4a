//! Each format gives the figures that it states, and no others.

use takt_report::Report;
use takt_report::Verdict::{Fail, Inconclusive, Pass};
use takt_report::logs::{Hints, Unit};

use crate::{FAILING, assert_passes, assert_verdict, edited, judged, limit, log};

#[test]
fn every_format_gives_its_figures() {
    #[rustfmt::skip]
    let cases = [
        // File, tool, minimum, maximum, samples, overruns, seconds, verdict at 50 µs.
        ("latency-icount-hsg.out", "latency", Some(2.027), 2.155, Some(4998), Some(0), Some(5.0), Pass),
        ("latency-icount-hsg.gp", "latency", Some(2.027), 2.155, Some(4998), Some(0), Some(5.0), Pass),
        ("latency-icount-l2.out", "latency", Some(2.027), 2.266, None, Some(0), Some(6.0), Pass),
        ("latency-icount-overflow.gp", "latency", Some(2.028), 2.143, Some(2998), Some(0), Some(3.0), Pass),
        ("latency-wall-hsg.gp", "latency", Some(43.549), 8470.694, Some(4022), Some(672), Some(5.0), Fail),
        ("latmus.txt", "latmus", Some(1.9), 88.5, None, Some(0), Some(3.0), Fail),
        ("latmus.gp", "latmus", Some(1.25), 310.5, Some(9990), Some(0), Some(10.0), Fail),
        ("cyclictest-sparse.txt", "cyclictest", Some(3.0), 21.0, Some(6_000_000), None, None, Inconclusive),
        ("cyclictest-sum-column.txt", "cyclictest", Some(29.0), 21178.0, Some(5695), None, None, Fail),
        ("cyclictest-live.txt", "cyclictest", Some(2.0), 230.0, Some(1_200_000), Some(0), Some(600.0), Fail),
        ("cyclictest.json", "cyclictest", Some(3.0), 120.0, Some(6_000_000), Some(0), Some(600.0), Fail),
        ("timerlat-hist.txt", "rtla timerlat", Some(4.0), 412.0, Some(120_000), Some(0), Some(60.0), Fail),
        ("timerlat-top.txt", "rtla timerlat", Some(2.1), 61.5, Some(60_000), Some(0), Some(60.0), Fail),
        ("oslat.txt", "oslat", Some(1.0), 4931.0, Some(44_465_300), None, Some(2.0), Fail),
        ("hwlatdetect.txt", "hwlatdetect", None, 140.0, Some(2), None, Some(900.0), Fail),
    ];
    for (name, tool, min_us, max_us, samples, overruns, duration_s, verdict) in cases {
        let page = format!(
            "# Results\nOur *new* PC:\n```\n$ run\n{}```\nThanks\n",
            log(name)
        );
        let quoted_mail = format!("> {}", log(name).replace('\n', "\r\n> "));
        let coloured = log(name).replace('\n', "\x1b[0m\n\x1b[1;32m");
        let from_a_browser = log(name).replace(' ', "\u{a0}");
        let saved_page = log(name).replace('"', "&quot;").replace(' ', "&nbsp;");
        let saved_page = format!(
            "<p>Hi</p><div class=\"log\"><b>{}</div>",
            saved_page.replace('\n', "<br>")
        );
        let stamped = [
            "[2026-02-02 08:00:00.125] ",
            "2026-02-02T08:00:00.1234567Z ",
            "Feb  2 08:00:00 plc run[812]: ",
        ]
        .map(|stamp| {
            log(name)
                .lines()
                .map(|line| format!("{stamp}{line}\n"))
                .collect()
        });
        let pasted = [
            log(name),
            page,
            quoted_mail,
            coloured,
            from_a_browser,
            saved_page,
        ];
        for text in pasted.into_iter().chain(stamped) {
            let r = judged(&text, 50.0);
            assert_eq!(
                (
                    r.tool,
                    r.min_us,
                    r.max_us,
                    r.samples,
                    r.overruns,
                    r.duration_s,
                    r.verdict
                ),
                (
                    tool,
                    min_us,
                    Some(max_us),
                    samples,
                    overruns,
                    duration_s,
                    verdict
                ),
                "{name}:\n{text}"
            );
        }
    }
}

#[test]
fn the_limit_is_all_that_fails_the_late_fixtures() {
    for (name, drops_fraction) in [
        ("latmus.txt", false),
        ("latmus.gp", false),
        ("cyclictest-live.txt", true),
        ("cyclictest.json", true),
        ("timerlat-hist.txt", true),
        ("timerlat-top.txt", false),
        ("oslat.txt", true),
        ("hwlatdetect.txt", true),
    ] {
        let max_us = judged(&log(name), 50.0).max_us.unwrap();
        if drops_fraction {
            assert_verdict(
                &judged(&log(name), max_us + 0.9),
                Inconclusive,
                "only known",
            );
        }
        assert_passes(&judged(&log(name), max_us + f64::from(drops_fraction)));
        assert_verdict(&judged(&log(name), max_us - 0.001), Fail, "over the limit");
    }
}

#[test]
fn an_assumption_is_named_until_a_hint_replaces_it() {
    let hinted = |name, hints| Report::of_log(&log(name), &hints, &limit(50.0)).unwrap();
    let none = Hints::default();

    assert!(hinted("cyclictest-summary-ns.txt", none).notes[0].contains("--unit ns"));
    assert!(hinted("cyclictest-summary-ns.txt", none).notes[1].contains("--threads"));
    let in_ns = hinted(
        "cyclictest-summary-ns.txt",
        Hints {
            unit: Some(Unit::Ns),
            threads: Some(2),
            ..none
        },
    );
    assert_eq!((in_ns.max_us, in_ns.notes.len()), (Some(7563.955), 0));

    assert_verdict(
        &hinted("latency-icount-overflow.out", none),
        Inconclusive,
        "--bucket-ns",
    );
    assert_passes(&hinted(
        "latency-icount-overflow.out",
        Hints {
            bucket_ns: Some(100),
            ..none
        },
    ));

    assert_verdict(
        &hinted("cyclictest-sparse.txt", none),
        Inconclusive,
        "--period-us",
    );
    let timed = hinted(
        "cyclictest-sparse.txt",
        Hints {
            period_us: Some(100.0),
            ..none
        },
    );
    assert_eq!((timed.verdict, timed.duration_s), (Pass, Some(600.0)));
}

#[test]
fn percentiles_are_upper_bounds_that_the_samples_support() {
    let bounds_us = |name| -> Vec<f64> {
        judged(&log(name), 50.0)
            .percentiles
            .iter()
            .map(|p| p.at_most_us)
            .collect()
    };
    assert_eq!(
        bounds_us("cyclictest-sparse.txt"),
        [5.0, 6.0, 9.0, 13.0, 13.0]
    );
    // The last cell hides larger values, and 9990 samples have no 99.99th percentile.
    assert_eq!(bounds_us("latmus.gp"), [3.0, 3.0, 310.5]);
}

#[test]
fn hwlatdetect_below_its_threshold_bounds_the_maximum() {
    let quiet = edited("hwlatdetect.txt", "140us", "Below threshold").replace("ts:", "");
    assert_verdict(&judged(&quiet, 50.0), Inconclusive, "no maximum");
    let quiet = quiet.replace(": 2", ": 0");
    assert_passes(&judged(&quiet, 50.0));
    assert_eq!(judged(&quiet, 50.0).max_us, None);
    assert_verdict(&judged(&quiet, 5.0), Inconclusive, "under 10 µs");
}

#[test]
fn timerlat_takes_its_bucket_size() {
    let text = "# RTLA timerlat histogram\n# Time unit is microseconds (us)\n# Duration: 0 00:00:09\n\
                Index Thr-002\n0 9000\nover: 0\ncount: 9000\nmin: 2\navg: 3\nmax: 7\n";
    assert!(judged(text, 50.0).notes[0].contains("--bucket-ns"));
    assert_verdict(&judged(text, 50.0), Inconclusive, "stated maximum");
    let hints = Hints {
        bucket_ns: Some(10_000),
        ..Hints::default()
    };
    assert_passes(&Report::of_log(text, &hints, &limit(50.0)).unwrap());
}

#[test]
fn timerlats_wait_for_its_user_threads_is_not_part_of_the_run() {
    let text = edited("timerlat-hist.txt", "Thr-", "Usr-").replace("00:01:00", "00:01:02");
    assert_passes(&judged(&text, 500.0));
    assert_eq!(judged(&text, 500.0).duration_s, Some(61.0));
}

#[test]
fn a_summary_alone_needs_the_users_word() {
    let summary = "RTS|1.900|2.450|8.500|0|0|00:10:00/00:10:00\n";
    assert_verdict(&judged(summary, 50.0), Inconclusive, "heading is missing");
    let hints = Hints {
        period_us: Some(1000.0),
        ..Hints::default()
    };
    assert_passes(&Report::of_log(summary, &hints, &limit(50.0)).unwrap());
}

#[test]
fn a_plot_within_the_screen_output_is_the_same_run() {
    let plot = log("latency-icount-hsg.gp") + "RTS|";
    let report = judged(&edited("latency-icount-hsg.out", "RTS|", &plot), 50.0);
    assert_passes(&report);
    assert!(!report.notes.concat().contains("2 runs"), "{report}");
}

#[test]
fn counts_that_outgrew_32_bits_are_read() {
    let three_days = "== Sampling period: 100 us\nHSD|avg|4 - 5|-1702967296\n\
                      HSS|avg|-1702967296|-0.5|0.1\nRTS|4.1|4.5|4.9|0|0|72:00:00/72:00:00\n";
    assert_passes(&judged(three_days, 50.0));
    assert_eq!(judged(three_days, 50.0).samples, Some(2_592_000_000));
}

#[test]
fn json_keys_may_come_in_any_order() {
    let reordered = edited(
        "cyclictest.json",
        "\"file_version\"",
        "\"sysinfo\": {}, \"file_version\"",
    );
    assert_eq!(judged(&reordered, 50.0).max_us, Some(120.0));
}

#[test]
fn rows_that_count_context_switches_are_no_latencies() {
    let hectic = "RTT|  00:00:01\nRTH|---------cpu|ctx switches|-------total\nRTD|  0|  12|  12\n";
    let error = Report::of_log(hectic, &Hints::default(), &limit(50.0)).unwrap_err();
    assert!(error.to_string().contains("no latency figures"));
    assert_passes(&judged(&(log("latency-icount-hsg.out") + hectic), 50.0));
}

#[test]
fn a_log_needs_no_last_line_break() {
    for name in FAILING {
        let (whole, trimmed) = (judged(&log(name), 50.0), judged(log(name).trim_end(), 50.0));
        assert_eq!(trimmed.reasons, whole.reasons, "{name}");
    }
}
