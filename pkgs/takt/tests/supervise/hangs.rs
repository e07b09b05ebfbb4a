//! What counts as a hang, and when.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use proptest::prelude::*;
use takt::channel::health::{Reading, Service, cycles_before, journal};
use takt::channel::ring::Words;
use takt::model::health::Condition::{self, Alive, Damaged, Frozen, Silent, Stalled};
use takt::model::health::{Health, IncidentKind, ServiceState, Supervision};
use takt::supervise::judge::{Judge, LOOK_EVERY};

/// A heartbeat, and 3 s for a hang.
fn settings() -> Supervision {
    crate::plan().guests["plc"].health.clone().unwrap()
}

fn works(it: &mut Reading) {
    (it.beats, it.cycles, it.is_cycling) = (it.beats + 1, it.cycles + 1, true);
}

/// The guest works, and then does `after` for 400 s. Returns each hang, and the look that saw it.
fn hangs(
    settings: &Supervision,
    before: fn(&mut Reading),
    after: fn(&mut Reading),
) -> (Vec<u32>, Condition) {
    let mut judge = Judge::new(settings, &[], Health::default(), Reading::default());
    let mut reading = Reading::default();
    before(&mut reading);
    assert_eq!(judge.observe(&reading, LOOK_EVERY), []);
    let is_seen = |_: &u32| {
        after(&mut reading);
        let troubles = judge.observe(&reading, LOOK_EVERY);
        troubles.iter().any(|it| it.kind == IncidentKind::Hang)
    };
    ((1..4000).filter(is_seen).collect(), judge.health.condition)
}

#[test]
fn a_hang_is_seen_once_and_within_its_time() {
    let settings = &settings();
    assert_eq!(hangs(settings, works, |_| {}), (vec![28], Frozen));
    assert_eq!(
        hangs(settings, works, |it| it.beats += 1),
        (vec![28], Stalled)
    );
    assert_eq!(
        hangs(settings, works, |it| it.is_damaged = true),
        (vec![1], Damaged)
    );
    assert_eq!(hangs(settings, |_| {}, |_| {}), (vec![2999], Frozen));
    // The last beat comes after the last cycle.
    assert_eq!(
        hangs(settings, works, |it| it.beats = 5.min(it.beats + 1)),
        (vec![28], Frozen)
    );
}

#[test]
fn neither_a_stop_on_purpose_nor_a_busy_cycle_is_a_hang() {
    let paused = |it: &mut Reading| (it.beats, it.is_cycling) = (it.beats + 1, false);
    let stopping = |it: &mut Reading| {
        let state = ServiceState::Stopping;
        (it.beats, it.services) = (it.beats + 1, vec![Service { state, crashes: 0 }]);
    };
    for after in [works, paused, stopping, |it: &mut Reading| it.cycles += 1] {
        assert_eq!(hangs(&settings(), works, after), (vec![], Alive));
    }
}

#[test]
fn an_image_is_judged_only_by_what_it_declares() {
    let settings = &Supervision {
        heartbeat: false,
        ..settings()
    };
    assert_eq!(hangs(settings, |_| {}, |_| {}), (vec![], Silent));
    assert_eq!(hangs(settings, works, |_| {}), (vec![28], Stalled));
    let mut judge = Judge::new(settings, &[], Health::default(), Reading::default());
    judge.note_watchdog();
    let troubles = judge.observe(&Reading::default(), LOOK_EVERY);
    assert!(troubles[0].summary.contains("watchdog") && judge.health.condition == Frozen);
}

#[test]
fn an_expired_watchdog_is_a_hang_although_the_guest_lives() {
    let (settings, mut reading) = (settings(), Reading::default());
    let mut judge = Judge::new(&settings, &[], Health::default(), reading.clone());
    judge.note_watchdog();
    for (troubles, condition) in [(1, Frozen), (0, Alive)] {
        works(&mut reading);
        assert_eq!(judge.observe(&reading, LOOK_EVERY).len(), troubles);
        assert_eq!(judge.health.condition, condition);
    }
}

#[test]
fn a_supervisor_that_was_kept_waiting_does_not_blame_the_guest() {
    let (settings, mut reading) = (settings(), Reading::default());
    let mut judge = Judge::new(&settings, &[], Health::default(), reading.clone());
    works(&mut reading);
    for _ in 0..2 {
        assert_eq!(judge.observe(&reading, Duration::from_secs(60)), []);
    }
}

#[test]
fn counts_that_wrap_add_up_and_each_rise_is_one_incident() {
    let (settings, services) = (settings(), ["press".to_owned()]);
    let at = |count: u32, crashes| Reading {
        beats: count,
        cycles: count,
        overruns: count,
        services: vec![Service {
            state: ServiceState::Running,
            crashes,
        }],
        ..Reading::default()
    };
    let mut judge = Judge::new(
        &settings,
        &services,
        Health::default(),
        at(u32::MAX, u16::MAX),
    );
    let troubles = judge.observe(&at(9, 0), LOOK_EVERY);
    let kinds: Vec<_> = troubles.iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [IncidentKind::Crash, IncidentKind::Miss]);
    assert_eq!(judge.observe(&at(9, 0), LOOK_EVERY), []);
    let cycle = judge.health.cycle.unwrap();
    assert_eq!((cycle.count, cycle.overruns), (10, 10));
}

proptest! {
    #[test]
    fn garbage_in_the_memory_gives_only_bounded_results(
        writes in prop::collection::vec((prop_oneof![0..80usize, 1024..1028usize, 1536..1538usize], any::<u32>()), 1..60),
    ) {
        let (memory, settings, services) = (crate::fresh_memory(), settings(), ["press".to_owned()]);
        let mut judge = Judge::new(&settings, &services, Health::default(), Reading::default());
        let mut taken_words = 0;
        for (at, word) in writes {
            memory.store(at, word, Relaxed);
            let reading = Reading::of(&memory, 1);
            prop_assert!(judge.observe(&reading, LOOK_EVERY).len() <= 3);
            prop_assert!(cycles_before(&memory, reading.last_miss.number, 100).len() <= 100);
            prop_assert!(journal::take(&memory, &mut taken_words).len() <= 256 << 10);
            prop_assert_eq!(judge.health.condition == Damaged, reading.is_damaged);
        }
    }
}
