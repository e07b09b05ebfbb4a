use std::fs;

use assert_cmd::Command;
use serde_json::{Value, json};
use takt::model::day::{Cost, EventRecord};
use takt::model::load::Load;
use takt::model::run::Run;
use takt::model::tour::{Counts, Events, MonitorCounts, RoundResult, Tour};
use takt::model::versioned;
use tempfile::TempDir;

use crate::settings;

const QUIET: Counts = Counts {
    duration_s: 10.0,
    involuntary_switches: Some(0),
    run_queue_wait_ns: Some(0),
    migrations: Some(0),
    device_interrupts: Some(0),
    ipis: Some(1),
};
const TWO_EXITS: Events = Events {
    duration_s: 4.0,
    host_ticks: Some(0),
    kvm_exits: Some(8004),
    guest_timers: Some(4000),
    polling_exits: None,
};

struct Folder {
    path: TempDir,
    tour: Tour,
}

impl Folder {
    /// Five rounds in which takt meets every target. Its p99 is 10 µs.
    fn won() -> Self {
        let mut folder = Self {
            path: tempfile::tempdir().unwrap(),
            tour: Tour::new(settings(), Vec::new()),
        };
        for (round, untuned_us) in (1..).zip([59, 79, 69, 199, 49]) {
            folder.add("takt", round, 9, 0);
            folder.add("peer", round, 19, 0);
            folder.add("untuned", round, untuned_us, 0);
        }
        folder
    }

    /// Of 10 000 samples, 200 are at `tail_us` or beyond the histogram, and the others at 4 µs.
    fn add(&mut self, name: &str, round: u32, tail_us: u64, overflows: u64) {
        let mut run: Run = versioned::from_json(include_str!("../fixtures/run-v1.json")).unwrap();
        (run.method.duration_s, run.method.period_us, run.elapsed_s) = (10, 1000, 11.0);
        run.started_at = format!("2026-01-0{round}T00:00:00Z");
        run.vcpus.truncate(1);
        let max_us = if overflows > 0 { 5000 } else { tail_us };
        run.vcpus[0].stdout = format!(
            "# Histogram\n000004 009800\n{tail_us:06} {:06}\n# Min Latencies: 00004\n\
             # Avg Latencies: 00005\n# Max Latencies: {max_us:05}\n\
             # Histogram Overflows: {overflows:05}\n# Histogram Overflow at cycle number:\n# Thread 0:\n",
            200 - overflows
        );
        let visit = RoundResult {
            name: name.into(),
            round,
            counts: Some(Counts {
                ipis: Some(1 + u64::from(name != "takt") * 4),
                ..QUIET
            }),
            events: Some(TWO_EXITS),
            looks: MonitorCounts {
                audits: 1,
                metrics: 1,
            },
            ..RoundResult::default()
        };
        takt_sys::runs::store(&self.path.path().join(visit.run_file().unwrap()), &run).unwrap();
        self.tour
            .visits
            .retain(|it| (&*it.name, it.round) != (name, round));
        self.tour.visits.push(visit);
    }

    /// Gives each round of `name` a day of two events, the second of which was played twice.
    fn add_days(&self, name: &str, preemptions: u64, gap_us: u64) {
        let event = |plays| EventRecord {
            name: format!("event {plays}"),
            applies: true,
            plays,
            cost: Some(Cost {
                preemptions: preemptions * plays,
                taken_ns: gap_us * 1000 * plays,
                longest_gap_ns: gap_us * 1000,
                ..Cost::default()
            }),
        };
        for visit in self.tour.visits.iter().filter(|it| it.name == name) {
            let file = self.path.path().join(visit.run_file().unwrap());
            let mut run = Run::from_json(&fs::read_to_string(&file).unwrap()).unwrap();
            run.day = vec![event(1), event(2)];
            run.interruption = Some("the day is over".into());
            fs::write(file, run.to_json().unwrap()).unwrap();
        }
    }

    fn report(&self, flags: &[&str]) -> (Option<i32>, String) {
        takt::tour::store(self.path.path(), &self.tour).unwrap();
        let mut command = Command::cargo_bin("takt").unwrap();
        command
            .args(["tour", "report"])
            .arg(self.path.path())
            .args(flags);
        let output = command.output().unwrap();
        let text = [output.stdout, output.stderr].concat();
        (output.status.code(), String::from_utf8(text).unwrap())
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.report(&["--json"]).1).unwrap()
    }

    /// The targets that are not met, each with `false` or `null`.
    fn unmet(&self) -> Vec<String> {
        let results = self.json();
        let targets = results["targets"].as_array().unwrap().iter();
        let unmet = targets.filter(|it| it["is_met"] != true);
        let unmet: Vec<_> = unmet
            .map(|it| format!("{}: {}", it["measure"].as_str().unwrap(), it["is_met"]))
            .collect();
        assert_eq!(self.report(&[]).0, Some(i32::from(!unmet.is_empty())));
        unmet
    }
}

#[test]
fn ratios_pair_the_rounds_and_show_their_range() {
    let folder = Folder::won();
    assert_eq!(folder.unmet(), [""; 0]);
    let results = folder.json();
    let untuned = &results["systems"][0];
    assert_eq!(untuned["name"], "untuned");
    // A percentile is its bucket's upper edge.
    let spread = json!({"median": 7.0, "min": 5.0, "max": 20.0, "rounds": 5});
    assert_eq!(untuned["p99_ratio"], spread);
    assert_eq!(untuned["rates"]["ipis_per_s"], 0.5);
    assert!(folder.report(&[]).1.contains("7.00 (5.00 to 20.0)"));
    assert!(
        folder
            .report(&["--against", "peer"])
            .1
            .contains("3.50 (2.50 to 10.0)")
    );
}

#[test]
fn one_disturbance_in_one_round_misses_its_target_and_loses_to_the_peer() {
    type Change = fn(&mut Counts, &mut Events);
    let changes: [(&str, Change); 6] = [
        ("Involuntary", |it, _| it.involuntary_switches = Some(1)),
        ("Run-queue", |it, _| it.run_queue_wait_ns = Some(1)),
        ("Migrations", |it, _| it.migrations = Some(1)),
        ("Device", |it, _| it.device_interrupts = Some(1)),
        ("IPIs", |it, _| it.ipis = Some(30)),
        ("KVM exits", |_, it| it.kvm_exits = Some(10_000)),
    ];
    for (measure, change) in changes {
        let mut folder = Folder::won();
        let visit = &mut folder.tour.visits[3];
        change(
            visit.counts.as_mut().unwrap(),
            visit.events.as_mut().unwrap(),
        );
        let unmet = folder.unmet();
        assert!(
            unmet[0].starts_with(measure) && unmet[0].ends_with("false"),
            "{unmet:?}"
        );
        assert_eq!(unmet[1], "Counts worse than the peer's: false");
        assert_eq!(unmet.len(), 2 + usize::from(measure == "IPIs"));
    }
}

#[test]
fn a_slower_takt_misses_both_ratios() {
    let mut folder = Folder::won();
    (1..=3).for_each(|round| folder.add("takt", round, 21, 0));
    let unmet = ["p99, untuned to takt: false", "p99, takt to peer: false"];
    assert_eq!(folder.unmet(), unmet);
}

#[test]
fn what_is_unknown_meets_no_target() {
    let mut folder = Folder::won();
    folder.add("untuned", 4, 199, 150);
    folder.tour.visits[0].events = None;
    let unmet = folder.unmet();
    assert_eq!(unmet.len(), 3, "{unmet:?}");
    assert!(unmet.iter().all(|it| it.ends_with("null")), "{unmet:?}");
    assert!(
        folder
            .report(&[])
            .1
            .contains("untuned: 1 rounds have no p99")
    );

    let mut folder = Folder::won();
    folder
        .tour
        .visits
        .push(RoundResult::failed("takt", 6, "stalled"));
    assert_eq!(folder.unmet().len(), 10);

    let folder = Folder::won();
    fs::write(folder.path.path().join("takt/round-02.json"), "{").unwrap();
    assert_eq!(folder.unmet().len(), 10);
    assert!(
        folder
            .report(&[])
            .1
            .contains("takt, round 2: its run is damaged")
    );
}

#[test]
fn runs_that_ended_before_any_audit_meet_no_target() {
    let mut folder = Folder::won();
    for visit in &mut folder.tour.visits {
        visit.looks.audits = 0;
    }
    let unmet = folder.unmet();
    assert_eq!(unmet.len(), 10);
    assert!(unmet.iter().all(|it| it.ends_with("null")), "{unmet:?}");
}

#[test]
fn a_day_must_have_no_preemption_and_a_tenth_of_the_peers_gaps() {
    let mut folder = Folder::won();
    folder.tour.settings.loads = vec![Load::Day];
    folder.add_days("peer", 3, 500);
    folder.add_days("takt", 0, 50);
    assert_eq!(folder.unmet(), [""; 0]);
    assert_eq!(
        folder.json()["systems"][2]["rounds"][0]["day"]["taken_us"],
        100.0
    );
    folder.add_days("takt", 1, 51);
    let unmet = [
        "Preemptions in a day: false",
        "Time taken in a day, takt to peer: false",
        "Longest gap, takt to peer: false",
    ];
    assert_eq!(folder.unmet(), unmet);
}

#[test]
fn a_bus_must_beat_the_peers_and_poll_without_exits() {
    let mut folder = Folder::won();
    folder.tour.settings.bus = true;
    assert_eq!(folder.unmet(), [""; 0]);
    (1..=3).for_each(|round| folder.add("takt", round, 16, 0));
    for events in folder.tour.visits.iter_mut().flat_map(|it| &mut it.events) {
        events.polling_exits = Some(4);
    }
    let unmet = [
        "Exits of the polling vCPU a second: false",
        "p99 of the round trip, takt to peer: false",
    ];
    assert_eq!(folder.unmet(), unmet);
}

#[test]
fn a_stall_is_a_result_and_a_guests_words_stay_text() {
    let mut folder = Folder::won();
    for round in 1..=2 {
        let words = "the guest stalled: <script>\x1b[2J";
        folder
            .tour
            .visits
            .push(RoundResult::failed("thesis", round, words));
    }
    let page = folder.path.path().join("page.html");
    let (status, text) = folder.report(&["--html", page.to_str().unwrap()]);
    assert_eq!(status, Some(0), "{text}");
    assert!(text.contains("0 of 2") && text.contains("thesis, round 1, 2: the guest stalled"));
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("7.00 (5.00 to 20.0)") && page.contains("the guest stalled"));
    assert!(!page.contains("<script") && !(page + &text).contains('\x1b'));
}

#[test]
fn a_stored_tour_of_version_1_opens_whole() {
    let text = include_str!("../fixtures/tour-v1.json");
    let tour: Tour = versioned::from_json(text).unwrap();
    let as_value = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(as_value(&tour.to_json().unwrap()), as_value(text));
    assert_eq!(tour.visits[1].counts.unwrap().ipis, Some(9));
}

#[test]
fn a_stored_tour_of_version_2_opens_whole() {
    let text = include_str!("../fixtures/tour-v2.json");
    let tour: Tour = versioned::from_json(text).unwrap();
    let as_value = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(as_value(&tour.to_json().unwrap()), as_value(text));
    assert_eq!(tour.visits[0].events.unwrap().polling_exits, Some(0));
}

#[test]
fn a_name_cannot_leave_the_folder() {
    let mut folder = Folder::won();
    folder.tour.visits[0].name = "../takt".into();
    assert!(folder.report(&[]).1.contains("cannot name a system"));
}
