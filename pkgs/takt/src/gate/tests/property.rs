//! Any life of a machine, with the power failing between any two steps.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use takt_model::trial::Outcome;
use takt_sys::state::RunState;

use super::cut_after;
use super::pc::Pc;

#[derive(Clone, Debug)]
enum Event {
    Rebuild(&'static str),
    /// Runs the gate, and reboots as often as it asks.
    PowerOn,
    PanicEarly,
    Emergency,
    DeleteOldGenerations,
}

fn events() -> impl Strategy<Value = Vec<(Event, usize)>> {
    let systems = prop::sample::select(&["good", "good-2", "good-3", "bad", "bad-2"][..]);
    let event = prop_oneof![
        4 => systems.prop_map(Event::Rebuild),
        4 => Just(Event::PowerOn),
        1 => Just(Event::PanicEarly),
        1 => Just(Event::Emergency),
        1 => Just(Event::DeleteOldGenerations),
    ];
    // The number of writes after which the power fails; most events need fewer than the most.
    prop::collection::vec((event, 0..20usize), 1..14)
}

fn live_through(pc: &Pc, event: &Event) {
    match event {
        Event::Rebuild(name) => pc.rebuild(name),
        Event::PowerOn => pc.power_on(),
        Event::PanicEarly => pc.boot_default(),
        Event::Emergency => {
            pc.boot_default();
            pc.gate().abort("emergency mode").unwrap();
        }
        Event::DeleteOldGenerations => pc.delete_old_generations(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(50),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_ends_on_a_good_system_or_stopped_with_a_reason(
        first in prop::sample::select(&["good", "bad"][..]),
        tries in 1..4u32,
        events in events(),
    ) {
        let pc = Pc::new(tries);
        pc.rebuild(first);
        for (event, writes) in &events {
            cut_after(*writes, || live_through(&pc, event));
            let gate = RunState::of(&pc.machine).gate().unwrap();
            if gate.is_some_and(|gate| gate.state == Outcome::Kept) {
                prop_assert!(pc.booted().starts_with("good"), "outputs move under {}", pc.booted());
            }
        }

        let had_way_back = pc.loader().last_good().unwrap().is_some();
        pc.power_on();
        match pc.gate_state() {
            (Outcome::Kept, _) => {
                prop_assert!(pc.booted().starts_with("good"));
                // And there it stays.
                let (booted, judged) = (pc.booted(), pc.judged.get());
                pc.power_on();
                prop_assert_eq!((pc.booted(), pc.judged.get()), (booted, judged));
            }
            (state, detail) => {
                prop_assert_eq!(state, Outcome::Rejected);
                prop_assert!(!had_way_back, "stopped beside a good system: {}", detail);
                prop_assert!(detail.contains("too slow. Staying up, because no system"), "{}", detail);
            }
        }
    }
}
