//! What screens, loggers and serial lines do to a log never makes a failing run pass, and what
//! leaves a good run whole never stops it from passing.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use takt_report::logs::Hints;
use takt_report::{Report, Verdict};

use crate::properties::{seeded, spiked_run};
use crate::simulated::{PRINTERS, Simulated};
use crate::{limit, log};

/// `N` counts the lines, `W` is the same padded, and `H` in hexadecimal.
const PREFIXES: &[&str] = &[
    "08:00:N  ",
    "[W.000000] ",
    "W\t",
    "N ",
    "N:",
    "Feb 02 08:00:00.N plc sh[812]: ",
    "2026-02-02T08:00:00.NZ stdout F ",
    "@4000000037c2H ",
    "rt-test-1  | ",
    "#12 N.5 ",
    "job\tRun the test\t2026-02-02T08:00:00.NZ ",
    "2026-02-02 08:00:00,N - runner - info - ",
    "logs/plc 1.txt:",
    "plc: ",
    "> > ",
    "│ ",
];

const PROSE: &str = "## Histogram\nWe need Max: 50 us, and T: 25 (ambient) at most.\n\
    Last week: Min: 2 Avg: 3 Max: 140\nMaximum: 50 us\nmax:          50\nmax latency: 61.500\n\
    | min | avg | max |\n|--:|--:|--:|\n|  2.614|  4.779| 170.134|\n1. Reboot\ntakt = {\n\
    [  812.345678] e1000e: eth0 NIC Link is Down\n 30:     123456     654321   PCI-MSI eth0\n";

fn logger() -> impl Strategy<Value = String> {
    let made_up = "([a-z]{1,6}|N|W)([-:./@_] ?([a-z]{1,6}|N|W)){0,4}[]:|>)]? ";
    prop_oneof![select(PREFIXES).prop_map(String::from), made_up]
}

fn prefixed(text: &str, prefix: &str) -> String {
    let line = |(n, line): (u32, &str)| {
        let prefix = (prefix.replace('N', &n.to_string()))
            .replace('W', &format!("{n:2}"))
            .replace('H', &format!("{:08x}", n * 999));
        format!("{prefix}{line}\n")
    };
    (1..).zip(text.lines()).map(line).collect()
}

fn wrapped(text: &str, width: usize) -> String {
    let lines: Vec<Vec<char>> = text.lines().map(|line| line.chars().collect()).collect();
    let rows = lines.iter().flat_map(|line| line.chunks(width));
    rows.map(|row| String::from_iter(row) + "\n").collect()
}

fn report(text: &str) -> Option<Report> {
    let hints = Hints {
        period_us: Some(1000.0),
        ..Hints::default()
    };
    Report::of_log(text, &hints, &limit(50.0)).ok()
}

fn outcome(text: &str) -> Option<(Verdict, Option<f64>, Option<u64>)> {
    report(text).map(|it| (it.verdict, it.max_us, it.samples))
}

/// Alone, and where a good run could cover it up.
#[track_caller]
fn assert_never_passes(bad: &str) {
    let good = "# /dev/cpu_dma_latency set to 0us\n\
        T: 0 (  811) P:90 I:1000 C: 900000 Min:      3 Act:    4 Avg:    4 Max:      12\n";
    for text in [bad.into(), format!("{good}{bad}"), format!("{bad}{good}")] {
        let verdict = report(&text).map(|it| it.verdict);
        assert_ne!(verdict, Some(Verdict::Pass), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_prefix_changes_nothing(run in spiked_run(), prefix in logger()) {
        for (_, print) in PRINTERS {
            let (good, bad) = (print(&Simulated { spike_us: 48, ..run }), print(&run));
            for text in [&good, &bad] {
                let logged = prefixed(text, &prefix);
                prop_assert_eq!(outcome(&logged), outcome(text), "{}", logged);
            }
            let beside = log("latency-icount-hsg.out") + &prefixed(&bad, &prefix) + &good;
            prop_assert_eq!(outcome(&beside), outcome(&bad), "{}", beside);
        }
    }

    #[test]
    fn prose_and_lost_padding_leave_a_pass(run in spiked_run(), prefix in logger()) {
        for (_, print) in PRINTERS {
            let good = print(&Simulated { spike_us: 48, ..run });
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
            for text in [
                format!("{PROSE}{good}{PROSE}"),
                format!("{PROSE}{}{PROSE}", prefixed(&good, &prefix)),
                prefixed(&format!("{PROSE}{good}{PROSE}"), &prefix),
                good.lines().map(words).collect(),
            ] {
                prop_assert_eq!(outcome(&text), outcome(&good), "{}", text);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn no_wrap_passes(run in spiked_run(), prefix in logger(), narrowest in 40..47usize) {
        for (_, print) in PRINTERS {
            let (bad, logged) = (print(&run), prefixed(&print(&run), &prefix));
            for width in (narrowest..130).step_by(7).chain(72..=80) {
                assert_never_passes(&wrapped(&bad, width));
                assert_never_passes(&prefixed(&wrapped(&bad, width), &prefix));
                assert_never_passes(&wrapped(&logged, width));
            }
        }
    }

    #[test]
    fn no_split_passes(run in spiked_run(), places in any::<[Index; 8]>()) {
        for (_, print) in PRINTERS {
            let bad = print(&run);
            // Everywhere in the rows that show the spike, and here and there in the others.
            let spike = run.spike_us.to_string();
            let rows = bad.rmatch_indices(&spike).take(2).flat_map(|(at, _)| {
                bad[..at].rfind('\n').unwrap_or(0)..at + spike.len()
            });
            for at in rows.chain(places.iter().map(|place| place.index(bad.len()))) {
                for inserted in ["\n", "[  812.345678] e1000e: eth0 NIC Link is Down\n"] {
                    assert_never_passes(&format!("{}{inserted}{}", &bad[..at], &bad[at..]));
                }
            }
        }
    }

    #[test]
    fn no_join_passes(run in spiked_run(), prefix in logger(), other in select(&PRINTERS[..])) {
        let good = other.1(&Simulated { spike_us: 48, ..run });
        for (_, print) in PRINTERS {
            let all = [good.as_str(), &print(&run), &good].concat();
            for text in [prefixed(&all, &prefix), all.replace('\n', " "), all] {
                assert_never_passes(&text);
                for (at, _) in text.match_indices('\n').filter(|_| text.len() < 6000) {
                    let joined = [&text[..at], &text[at + 1..]].concat();
                    prop_assert_ne!(outcome(&joined).map(|it| it.0), Some(Verdict::Pass), "{}", joined);
                }
            }
        }
    }

    #[test]
    fn no_lost_digit_of_the_worst_case_passes(run in spiked_run()) {
        for (_, print) in PRINTERS {
            let (bad, spike) = (print(&run), run.spike_us.to_string());
            for (start, _) in bad.match_indices(&spike) {
                for at in start..start + spike.len() {
                    // JSON without a histogram has nothing to hold its figures against.
                    if !bad.starts_with('{') {
                        assert_never_passes(&[&bad[..at], &bad[at + 1..]].concat());
                    }
                }
            }
        }
    }
}
