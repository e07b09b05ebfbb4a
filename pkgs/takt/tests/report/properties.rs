//! No cut of a bad log passes, and no damage causes a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use takt_report::compare::{Comparison, Repeat, Stage};
use takt_report::logs::Hints;
use takt_report::{Report, Source, Verdict, html};

use crate::simulated::{PRINTERS, Simulated};
use crate::{FAILING, limit, log, stored_run};

const OTHERS: &[&str] = &[
    "latency-icount-hsg.out",
    "latency-icount-hsg.gp",
    "cyclictest-sparse.txt",
];
const EXTREMES: &[&str] = &[
    "",
    "0",
    "-1",
    "nan",
    "inf",
    "1e308",
    "1e-300",
    "4294967296",
    "18446744073709551615",
    "99999999999999999999999",
    "µ\n",
];

fn hints() -> Hints {
    Hints {
        period_us: Some(1000.0),
        ..Hints::default()
    }
}

#[test]
fn no_cut_of_a_failing_log_passes() {
    for name in FAILING {
        let text = log(name);
        // Long files have their summaries at the end; their rows all look alike.
        for end in (0..text.len()).filter(|end| end % 7 == 0 || text.len() - end < 1200) {
            let head = &text[..end];
            assert_ne!(verdict(head, &hints()), Some(Verdict::Pass), "{head}");
        }
    }
}

#[test]
fn no_cut_into_a_stored_runs_figures_passes() {
    let whole = stored_run();
    for end in 0..whole.vcpus[1].stdout.find(" at cycle").unwrap() {
        let mut run = whole.clone();
        run.vcpus[1].stdout.truncate(end);
        assert_eq!(
            Report::of_run(&run, &limit(50.0)).verdict,
            Verdict::Inconclusive,
            "{end}"
        );
    }
}

pub(crate) fn spiked_run() -> impl Strategy<Value = Simulated> {
    let shape = (3..7u64, 1..4u64, 51..160u64, any::<(Index, Index)>());
    shape.prop_map(|(seconds, threads, spike_us, (second, thread))| Simulated {
        seconds,
        threads,
        spike_us,
        spike_second: second.index(seconds as usize) as u64 + 1,
        spike_thread: thread.index(threads as usize) as u64,
    })
}

fn verdict(text: &str, hints: &Hints) -> Option<Verdict> {
    let report = Report::of_log(text, hints, &limit(50.0));
    report.ok().map(|report| report.verdict)
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn one_spike_fails_every_format_and_no_cut_hides_it(
        run in spiked_run(),
        places in prop::collection::vec(any::<Index>(), 12),
    ) {
        for (format, print) in PRINTERS {
            let states_no_period = matches!(format, "cyclictest -h");
            // These cannot show that they lost whole lines at their end.
            let is_open_list = matches!(format, "cyclictest -q" | "timerlat top");
            let hints = Hints { period_us: states_no_period.then_some(1000.0), ..Hints::default() };
            let counted = Hints { threads: is_open_list.then_some(run.threads as usize), ..hints };
            let (good, bad) = (print(&Simulated { spike_us: 48, ..run }), print(&run));
            prop_assert_eq!(verdict(&good, &counted), Some(Verdict::Pass), "{}", good);
            prop_assert_eq!(verdict(&bad, &counted), Some(Verdict::Fail), "{}", bad);

            let line_ends = bad.match_indices('\n').flat_map(|(at, _)| at - 1..at + 3);
            let anywhere = places.iter().map(|place| place.index(bad.len()));
            for at in line_ends.chain(anywhere).filter(|&at| at < bad.len()) {
                let (head, tail) = bad.split_at(at);
                let is_between_lines = head.trim_end_matches(' ').ends_with('\n') || tail.starts_with('\n');
                for part in [head, tail] {
                    let hints = if is_between_lines { &counted } else { &hints };
                    prop_assert_ne!(verdict(part, hints), Some(Verdict::Pass), "{}", part);
                }
            }
        }
    }
}

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A fixture in which some numbers are replaced, and some lines are moved or lost.
fn damaged_log() -> impl Strategy<Value = String> {
    let replacement =
        prop_oneof![4 => select(EXTREMES).prop_map(String::from), 1 => any::<String>()];
    let numbers = prop::collection::vec((any::<Index>(), replacement), 0..6);
    let moves = prop::collection::vec(any::<(Index, Index)>(), 0..3);
    (select([FAILING, OTHERS].concat()), numbers, moves).prop_map(|(name, numbers, moves)| {
        let mut text = log(name);
        for (place, replacement) in numbers {
            let is_digit = |c: char| c.is_ascii_digit();
            let places: Vec<usize> = text.match_indices(is_digit).map(|(at, _)| at).collect();
            let at = *place.get(&places);
            let start = text[..at].trim_end_matches(is_digit).len();
            let end = text.len() - text[at..].trim_start_matches(is_digit).len();
            text.replace_range(start..end, &replacement);
        }
        let mut lines: Vec<&str> = text.split('\n').collect();
        for (from, to) in moves {
            *to.get_mut(&mut lines) = *from.get(&lines);
        }
        lines.join("\n")
    })
}

/// Every coordinate is a number within the plot.
fn assert_drawable(page: &str) {
    for rest in page.split(" d=\"").skip(1) {
        let path = rest.split('"').next().unwrap();
        for number in path.split(['M', 'm', 'H', 'V', 'a', 'Z', ' ', '-']) {
            let is_inside = |place: f64| place <= 760.0;
            assert!(
                number.is_empty() || number.parse().is_ok_and(is_inside),
                "{path}"
            );
        }
    }
}

fn assert_sound(report: &Report) {
    assert_eq!(report.verdict == Verdict::Pass, report.reasons.is_empty());
    if report.verdict == Verdict::Pass {
        assert!(
            report.max_us <= Some(50.0) && report.overruns <= Some(0),
            "{report}"
        );
    }
    for line in report.to_string().split('\n') {
        assert!(
            !line.contains(char::is_control) && line.chars().count() <= 100,
            "{line}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_damaged_log_gives_a_sound_report_or_none(text in damaged_log()) {
        if let Ok(report) = Report::of_log(&text, &hints(), &limit(50.0)) {
            assert_sound(&report);
            let source = Source::new("log", b"");
            assert_drawable(&html::of_log(&report, &source, "").unwrap());
            let stage = || {
                let (source, report) = (source.clone(), report.clone());
                Stage::of("stage", vec![Repeat { source, report }]).unwrap()
            };
            let comparison = Comparison::of(vec![stage(), stage()]);
            assert!(comparison.to_string().contains("stage → stage"));
            assert_drawable(&html::of_comparison(&comparison).unwrap());
        }
    }

    #[test]
    fn any_guest_output_gives_a_sound_report(
        stdout in damaged_log(),
        stderr in "(?s).{0,400}",
        period_us in select(&[0, 1, 100, 1000, u32::MAX][..]),
        duration_s in select(&[0, 5, 600, u32::MAX][..]),
    ) {
        let mut run = stored_run();
        (run.method.period_us, run.method.duration_s) = (period_us, duration_s);
        run.guest.clone_from(&stderr);
        for vcpu in &mut run.vcpus {
            (vcpu.stdout, vcpu.stderr) = (stdout.clone(), stderr.clone());
        }
        let report = Report::of_run(&run, &limit(50.0));
        assert_sound(&report);
        assert_drawable(&html::of_run(&report, &Source::new("run", b""), &run).unwrap());
    }
}
