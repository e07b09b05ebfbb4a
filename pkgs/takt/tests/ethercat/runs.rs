//! From what a guest reports of its bus to the verdict, the page and the stored run.

use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use takt::bench::bus;
use takt::model::bus::{Bus, BusRun, Tally};
use takt::model::exchanges::RoundTrips;
use takt::model::run::{Method, Run, Tool, VcpuRun};
use takt_agent::ethercat::batch::Batch;
use takt_agent::protocol::Reply;
use takt_report::compare::{Comparison, Repeat, Stage};
use takt_report::{Criteria, Purpose, Report, Source, Verdict, html};
use takt_sys::wire::Wire;

pub(crate) const BUS: Bus = Bus {
    port: 0,
    has_native_driver: false,
    cycle_us: 1000,
    max_round_trip_us: Some(250.0),
    max_jitter_us: 50.0,
    slaves: Some(3),
};
const END: Reply = Reply::Exited {
    vcpu: 0,
    code: Some(0),
};

/// One second of a good bus.
fn good() -> Batch {
    Batch {
        round_trips_ns: [80_000, 120_000].repeat(500),
        tally: Tally {
            max_jitter_ns: 12_000,
            jitter_sum_ns: 4_000_000,
            fewest_slaves: Some(3),
            most_slaves: Some(3),
            ..Tally::default()
        },
        ..Batch::default()
    }
}

fn collected(replies: &[Reply], keep_going: fn(&mut Run) -> Result<()>) -> (Run, Result<()>) {
    let earlier = Run::from_json(include_str!("../fixtures/run-v1.json")).unwrap();
    let mut run = Run {
        method: Method {
            tool: Tool::Ethercat,
            duration_s: 2,
            period_us: 1000,
            ..earlier.method
        },
        max_latency_us: 250.0,
        min_duration_s: Some(2.0),
        vcpus: vec![VcpuRun::default()],
        exchanges: Some(RoundTrips::planned(2000)),
        bus: Some(BusRun {
            declared: BUS,
            had_link_at_start: true,
            tally: Tally::default(),
        }),
        ..earlier
    };
    let (host, guest) = UnixStream::pair().unwrap();
    let guest = Wire::new(guest).unwrap();
    replies.iter().for_each(|it| guest.send(it).unwrap());
    guest.hang_up();
    let outcome = bus::collect(&mut Wire::new(host).unwrap(), &mut run, keep_going);
    run.elapsed_s = 2.5;
    (run, outcome)
}

/// Its second half has the change.
fn run_with(change: impl FnOnce(&mut Batch)) -> Run {
    let mut second = good();
    change(&mut second);
    let replies = [
        Reply::Link { is_up: true },
        Reply::Bus(good()),
        Reply::Bus(second),
        END,
    ];
    let (run, outcome) = collected(&replies, |_| Ok(()));
    outcome.unwrap();
    run
}

fn judged(run: &Run) -> Report {
    Report::of_run(run, &Criteria::for_run(run, Purpose::AsStarted).unwrap())
}

#[track_caller]
fn assert_verdict(run: &Run, verdict: Verdict, reason: &str) {
    let report = judged(run);
    let is_given = report.reasons.iter().any(|it| it.contains(reason));
    assert!(report.verdict == verdict && is_given, "{reason}:\n{report}");
}

#[test]
fn a_good_bus_passes_with_exact_figures_and_on_cobalt_says_which_path_it_took() {
    let mut run = run_with(|_| {});
    let report = judged(&run);
    assert_eq!(
        (report.verdict, report.avg_us, report.max_us),
        (Verdict::Pass, Some(100.0), Some(120.0))
    );
    assert!(
        report.to_string().contains("12 µs, and 4 µs on average"),
        "{report}"
    );
    let says_so = |run: &Run| {
        judged(run)
            .notes
            .iter()
            .any(|it| it.contains("not use Cobalt's"))
    };
    assert!(!says_so(&run));
    run.environment.cobalt_version = Some("3.3.3".into());
    assert!(says_so(&run));
    assert!(!judged(&run).to_string().contains("native"));
    run.bus.as_mut().unwrap().declared.has_native_driver = true;
    assert!(judged(&run).to_string().contains("native"));
}

#[test]
fn each_fault_of_the_bus_fails_by_its_name() {
    type Change = fn(&mut Batch);
    let faults: [(Change, &str); 8] = [
        (|it| it.round_trips_ns[7] = 250_001, "over the limit of 250"),
        (
            |it| it.tally.max_jitter_ns = 50_001,
            "send jitter, 50.001 µs",
        ),
        (|it| it.tally.late = 1, "1 frame(s) came back after"),
        (
            |it| it.lost = it.round_trips_ns.drain(..2).len() as u64,
            "2 of 2 000 frames got no",
        ),
        (
            |it| it.missed = it.round_trips_ns.drain(..2).len() as u64,
            "2 overruns",
        ),
        (
            |it| it.tally.fewest_slaves = Some(1),
            "at times only 1 of 3 slaves",
        ),
        (
            |it| it.tally.most_slaves = Some(4),
            "4 slaves answered, and ethercat.slaves declares 3",
        ),
        (|it| it.tally.link_losses = 1, "link went down 1 time"),
    ];
    for (change, reason) in faults {
        let run = run_with(change);
        assert_verdict(&run, Verdict::Fail, reason);
        assert_eq!(judged(&run).reasons.len(), 1, "{}", judged(&run));
    }
    let mut undeclared = run_with(|it| it.tally.fewest_slaves = Some(2));
    undeclared.bus.as_mut().unwrap().declared.slaves = None;
    assert_verdict(&undeclared, Verdict::Fail, "has position 2");
}

#[test]
fn a_bus_without_a_link_or_without_a_slave_is_unplugged() {
    let (run, outcome) = collected(&[Reply::Link { is_up: false }], |_| Ok(()));
    outcome.unwrap();
    assert_verdict(&run, Verdict::Unplugged, "fieldbus0 has no link");
    let silence = Reply::Bus(Batch {
        lost: 5,
        ..Batch::default()
    });
    let (run, _) = collected(&[Reply::Link { is_up: true }, silence, END], |_| Ok(()));
    assert_verdict(&run, Verdict::Unplugged, "but no slave answers");
    let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    let output = takt
        .args(["report", "-", "--json"])
        .write_stdin(run.to_json().unwrap());
    let output = output.assert().code(1).get_output().stdout.clone();
    assert!(
        String::from_utf8(output)
            .unwrap()
            .contains(r#""verdict": "unplugged""#)
    );
}

#[test]
fn a_run_that_is_not_whole_does_not_pass() {
    let short = run_with(|it| it.round_trips_ns.truncate(999));
    assert_verdict(&short, Verdict::Inconclusive, "accounts for 1 999 of 2 000");
    let (mut hurried, mut stripped) = (run_with(|_| {}), run_with(|_| {}));
    hurried.elapsed_s = 0.1;
    assert_verdict(&hurried, Verdict::Inconclusive, "ran for only");
    stripped.bus = None;
    assert_verdict(&stripped, Verdict::Inconclusive, "nothing of its bus");
}

#[test]
fn a_guest_that_goes_or_is_stopped_leaves_what_it_had_reported() {
    let begun = [Reply::Link { is_up: true }, Reply::Bus(good())];
    let (run, outcome) = collected(&begun, |_| Ok(()));
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("stopped answering")
    );
    assert_eq!(run.worst_so_far_us(), Some(120.0));
    let (run, outcome) = collected(&begun, |_| bail!("Ctrl-C"));
    assert_eq!(outcome.unwrap_err().to_string(), "Ctrl-C");
    assert_eq!(run.exchanges.unwrap().answered, 1000);
}

#[test]
fn a_guest_can_make_no_count_run_over() {
    let run = run_with(|it| {
        (it.lost, it.missed, it.round_trips_ns[0]) = (u64::MAX, u64::MAX, u64::MAX);
        (it.tally.late, it.tally.jitter_sum_ns) = (u64::MAX, u64::MAX);
    });
    assert_verdict(&run, Verdict::Fail, "got no answer");
}

#[test]
fn it_has_a_page_and_can_be_compared() {
    let runs = [run_with(|_| {}), run_with(|it| it.tally.late = 1)];
    let source = |index: u8| Source::new("bus.json", &[index]);
    let page = html::of_run(&judged(&runs[1]), &source(1), &runs[1]).unwrap();
    for words in ["Bus round trip report", "Send jitter", "breached"] {
        assert!(page.contains(words), "{words}");
    }
    let stages = (0..).zip(&runs).map(|(index, run)| {
        let (source, report) = (source(index), judged(run));
        Stage::of("bus", vec![Repeat { source, report }]).unwrap()
    });
    let verdicts = Comparison::of(stages.collect())
        .stages
        .into_iter()
        .map(|it| it.verdict);
    assert!(verdicts.eq([Verdict::Pass, Verdict::Fail]));
}

#[test]
fn a_stored_run_of_version_4_opens_whole_under_a_name_that_is_no_guests() {
    let text = include_str!("../fixtures/run-v4.json");
    let run = Run::from_json(text).unwrap();
    assert_eq!(run.to_json().unwrap(), text);
    assert_verdict(&run, Verdict::Fail, "only 2 of 3 slaves");
    let path = takt_sys::runs::unused_path(Path::new("/dev/null"), &run);
    assert!(path.to_str().unwrap().ends_with("Z-_ethercat-plc.json"));
}

#[test]
fn a_stored_run_keeps_the_last_digit_of_its_sums() {
    let mut run = Run::from_json(include_str!("../fixtures/run-v4.json")).unwrap();
    for ns in 1_000_001..1_000_100 {
        let trips = run.exchanges.as_mut().unwrap();
        trips.sum_of_squares_us2 += (f64::from(ns) / 1000.0).powi(2);
        let reopened = Run::from_json(&run.to_json().unwrap()).unwrap();
        assert_eq!(reopened.exchanges, run.exchanges);
    }
}
