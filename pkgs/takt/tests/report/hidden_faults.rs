//! The ways in which a bad run looks good.

use takt_report::Verdict::{Fail, Inconclusive};

use crate::{FAILING, assert_passes, assert_verdict, edited, judged, log};

const SCREEN: &str = "latency-icount-hsg.out";
const SUMMARY: &str = "RTS|      2.027|      2.062|      2.155|       0|     0|";

#[test]
fn each_fault_is_named() {
    #[rustfmt::skip]
    let cases = [
        (SCREEN, SUMMARY, "RTS|2.027|2.062|2.155|1|0|", Fail, "1 overrun"),
        (SCREEN, SUMMARY, "RTS|2.027|2.062|2.155|0|2|", Fail, "2 mode switches"),
        (SCREEN, SUMMARY, "RTS|-1287675.086|2.062|2.155|0|0|", Inconclusive, "wrapped around"),
        (SCREEN, SUMMARY, "RTS|2.027|2.062|2.130|0|0|", Inconclusive, "worse figures than the summary"),
        (SCREEN, SUMMARY, "RTS|2.027|2.062|nan|0|0|", Inconclusive, "cut or damaged"),
        (SCREEN, SUMMARY, "RTS|2.027|20.062|2.155|0|0|", Inconclusive, "mean 20.062"),
        (SCREEN, "05/00:00:05", "05/00:10:00", Inconclusive, "stopped after 5 of 600 s"),
        (SCREEN, "00:00:05/00:00:05", "00:10:00/00:10:00", Inconclusive, "make 5.0 s"),
        (SCREEN, "avg|      4998", "avg|      4999", Inconclusive, "holds 4998 samples"),
        (SCREEN, "avg|   2 -  3", "avg|   0 -  1", Inconclusive, "--bucket-ns"),
        (SCREEN, "period: 1000", "period: 100", Inconclusive, "two periods"),
        (SCREEN, SUMMARY, "invoked syscall, aborting.\n", Fail, "a mode switch"),
        ("cyclictest-live.txt", "plc:~# ", "# Break value: 7000", Fail, "7000 µs"),
        ("cyclictest-live.txt", "0us\n", "0us\nWARN: Could not set CPU affinity to CPU #1\n", Inconclusive, "measured another"),
        ("cyclictest.json", "-D 10m", "-l 9000000", Inconclusive, "its 9000000 loops"),
        ("timerlat-hist.txt", "412 \n", "412 \n9 (0.01%) events missed, results might not be accurate", Inconclusive, "missed events"),
        ("timerlat-top.txt", "61500\n", "61500\nALL #120000 e0 | 400 800 9100 | 2100 3500 7000000", Fail, "7000 µs"),
        ("oslat.txt", "Test completed.", "oslat: Trace threshold (20 us) triggered on cpu 1 with 7000 us!", Fail, "7000 µs"),
        ("latency-icount-l2.out", "00:00:06/00:00:06", "00:10:00/00:10:00", Inconclusive, "only 5 rows"),
        ("latency-icount-hsg.gp", "2.5 4999\n3 1", "2.5 4999\n3.5 1", Inconclusive, "histogram is cut"),
        ("latency-icount-hsg.gp", "2 1\n2.5 4999\n3 1", "7 1\n7.5 4999\n8 1", Inconclusive, "not one run"),
        ("latmus.txt", "00:00:03\n", "00:00:03\nunexpected switches to in-band mode", Fail, "mode switches"),
        ("latmus.gp", "# min", "# OVERRUNS: 3\n# min", Fail, "3 overruns"),
        ("latmus.gp", "# min", "# IN-BAND SWITCHES: 1\n# min", Fail, "1 mode switch"),
        ("cyclictest-live.txt", "I:1000", "I:200", Fail, "an overrun"),
        ("cyclictest-live.txt", "plc:~# \n", "", Inconclusive, "that the run ended"),
        ("cyclictest-live.txt", "T: 0", "T: 2", Inconclusive, "threads are missing"),
        ("cyclictest-live.txt", "plc:~# ", "# Break thread: 811", Inconclusive, "trace threshold"),
        ("cyclictest-sparse.txt", "Max Latencies: 00021", "Max Latencies: 00017", Inconclusive, "stated maximum"),
        ("cyclictest.json", "-D 10m", "-D 1h", Inconclusive, "stopped after 600 of 3600 s"),
        ("cyclictest.json", "\"return_code\": 0", "\"return_code\": 1", Inconclusive, "status 1"),
        ("cyclictest.json", "\"num_threads\": 2", "\"num_threads\": 3", Inconclusive, "2 of 3 threads"),
        ("timerlat-hist.txt", "00:01:00", "00:10:00", Inconclusive, "make 60.0 s"),
        ("timerlat-top.txt", "61500\n", "61500\nrtla timerlat hit stop tracing", Inconclusive, "trace threshold"),
        ("oslat.txt", "2 seconds", "600 seconds", Inconclusive, "stopped after 2 of 600 s"),
        ("oslat.txt", "4931 (us)", "12 (us)", Inconclusive, "stated maximum"),
        ("hwlatdetect.txt", "test finished", "interrupted\ntest finished", Inconclusive, "interrupted"),
    ];
    for (name, from, to, verdict, reason) in cases {
        assert_verdict(&judged(&edited(name, from, to), 5000.0), verdict, reason);
    }
}

#[test]
fn a_stall_fails_whatever_the_limit() {
    assert_verdict(
        &judged(&log("latency-wall-stall.out"), 1e9),
        Fail,
        "4457 overruns",
    );
}

#[test]
fn start_values_are_not_figures() {
    let report = judged(&log("latency-icount-nodata.out"), 50.0);
    assert_verdict(&report, Inconclusive, "summary is empty");
    assert_eq!((report.min_us, report.max_us), (None, None));
}

#[test]
fn a_spike_in_the_last_second_counts() {
    let spike = |range: &str| {
        let rows = format!("|     4997\nHSD|    avg|{range}|        1");
        edited(SCREEN, "|     4998\n", &(rows + "\n"))
    };
    assert_verdict(&judged(&spike(" 73 - 74 "), 50.0), Fail, "73 µs");
    assert_verdict(
        &judged(&spike(" 50 - 51 "), 50.0),
        Inconclusive,
        "under 51 µs",
    );
    assert_passes(&judged(&spike(" 73 - 74 "), 74.0));
    assert_verdict(
        &judged(&spike(" 299 -300 "), 500.0),
        Inconclusive,
        "last bucket",
    );
}

#[test]
fn a_bad_run_cannot_hide_among_good_ones() {
    let good = [
        log(SCREEN),
        log("latency-icount-hsg.gp"),
        edited("latmus.gp", "310.500", "9.500"),
        edited("cyclictest-live.txt", "     230", "      23"),
        edited("timerlat-top.txt", "61500", "16500"),
        "T: 0 (  811) P:90 I:1000 C: 900000 Min:      3 Act:    4 Avg:    4 Max:      12\n".into(),
    ];
    for good in &good {
        assert_passes(&judged(&good.repeat(2), 50.0));
        for name in FAILING {
            let report = judged(&format!("{good}{}{good}", log(name)), 50.0);
            assert_verdict(&report, Fail, "run at line");
            assert_eq!(report.max_us, judged(&log(name), 50.0).max_us, "{name}");
        }
    }
}

#[test]
fn a_killed_run_is_not_completed_by_the_next() {
    let killed = edited(SCREEN, SUMMARY, "Killed ");
    assert_verdict(
        &judged(&(killed + &log(SCREEN)), 50.0),
        Inconclusive,
        "(RTS) is missing",
    );
}
