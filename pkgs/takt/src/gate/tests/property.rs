//! Any life of a machine. The power may fail between any two writes, any write may fail, and
//! any stored file may be damaged.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use takt_model::trial::Outcome;
use takt_sys::files::Compare;
use takt_sys::nixos;
use takt_sys::state::RunState;
use takt_sys::way_back::WayBack;

use super::cut_after;
use super::faults::{DAMAGES, Damage, Disk, Fault, lasting_faults};
use super::pc::{Pc, name_of};

#[derive(Clone, Debug)]
enum Event {
    Rebuild(&'static str),
    /// Runs the gate, and reboots as often as it asks.
    PowerOn,
    /// A program update to what is staged, and its undoing. A cut in either ends the boot.
    Update,
    UndoUpdate,
    /// Other firmware, from the next boot on.
    Flash(u8),
    PanicEarly,
    Emergency,
    DeleteOldGenerations,
    Damage(Index, Damage),
}

/// An event, the number of writes after which the power fails, and what the disks do meanwhile.
type Step = (Event, usize, Vec<Fault>);

fn steps(has_bad_disks: bool) -> impl Strategy<Value = Vec<Step>> {
    let systems = select(&["good", "good-2", "good-3", "bad", "bad-2", "crashing"][..]);
    let damage = (any::<Index>(), select(&DAMAGES[..]));
    let event = prop_oneof![
        4 => systems.prop_map(Event::Rebuild),
        5 => Just(Event::PowerOn),
        3 => Just(Event::Update),
        1 => Just(Event::UndoUpdate),
        1 => (0..3u8).prop_map(Event::Flash),
        1 => Just(Event::PanicEarly),
        1 => Just(Event::Emergency),
        1 => Just(Event::DeleteOldGenerations),
        4 => damage.prop_map(move |(file, how)| match has_bad_disks {
            true => Event::Damage(file, how),
            false => Event::PowerOn,
        }),
    ];
    let fault = prop_oneof![select(lasting_faults()), (0..20usize).prop_map(Fault::Once)];
    let faults = prop::collection::vec(fault, 0..=2 * usize::from(has_bad_disks));
    // Most events need fewer writes than the most.
    prop::collection::vec((event, 0..40usize, faults), 1..16)
}

/// What someone who watched the machine knows.
#[derive(Default)]
struct Witness {
    /// The system that was last deployed.
    asked_for: Option<String>,
    /// The kept system that ran last, where the gate had the time and a disk to note it.
    last_good: Option<String>,
    /// The gate has ended, and the power is still on.
    is_running: bool,
}

fn state_of(pc: &Pc) -> Option<Outcome> {
    RunState::of(&pc.machine).gate().unwrap().map(|it| it.state)
}

impl Witness {
    /// Returns whether a system came up and the gate ended.
    fn live_through(&mut self, pc: &Pc, (event, writes, faults): &Step) -> bool {
        let (boots, kept) = (pc.boots.borrow().len(), pc.history().len());
        let profile = || nixos::profile(&pc.machine).map(|it| name_of(&it.system));
        let way_back = self.last_good.clone().filter(|it| pc.is_whole(it));
        let mut is_up = false;
        let (is_running, profile_before) = (self.is_running, profile());
        pc.suffer(faults);
        let was_cut = cut_after(*writes, || match event {
            Event::Rebuild(name) => drop(pc.try_rebuild(name)),
            Event::PowerOn => is_up = pc.try_power_on(),
            Event::Update if is_running => pc.update(),
            Event::UndoUpdate if is_running => drop(pc.undo_update()),
            Event::Update | Event::UndoUpdate => {}
            Event::Flash(version) => pc.flash(&version.to_string()),
            Event::PanicEarly | Event::Emergency => {
                pc.wants_reboot.set(false);
                if let Some(entry) = pc.default_entry() {
                    pc.boot(&entry);
                    if matches!(event, Event::Emergency) {
                        pc.gate().abort("emergency mode").unwrap();
                    }
                }
            }
            Event::DeleteOldGenerations => pc.delete_old_generations(),
            Event::Damage(file, how) => pc.damage(file.get(&pc.stored_files()), *how),
        });
        if let Event::Rebuild(name) = event
            && profile().as_deref() == Some(name)
        {
            self.asked_for = profile();
        }
        if matches!(event, Event::UndoUpdate) && profile() != profile_before {
            self.asked_for = profile();
        }
        self.is_running = !was_cut && (is_up || (is_running && pc.boots.borrow().len() == boots));
        if matches!(event, Event::Update | Event::UndoUpdate) && is_running {
            let is_calm = !was_cut && faults.is_empty() && state_of(pc) == Some(Outcome::Kept);
            let was_in_service = self.last_good.is_some() && is_calm;
            self.last_good = was_in_service.then(|| pc.in_service());
        }
        // Where the loader strays to an untried system, its trial counts as an update.
        let mut trials = pc.history().into_iter().skip(kept);
        if trials.any(|(name, verdict)| {
            verdict == Outcome::Kept && Some(&name) != self.asked_for.as_ref()
        }) {
            self.asked_for = None;
        }

        if state_of(pc) == Some(Outcome::Kept) {
            assert!(pc.program.borrow().starts_with("good"), "outputs move");
        }
        if is_up && state_of(pc) == Some(Outcome::Rejected) {
            assert!(
                !pc.is_released.get(),
                "outputs move after a failed probation"
            );
        }
        if pc.looks_updated() {
            assert!(
                self.asked_for.iter().all(|it| *it == pc.in_service()),
                "a false pass"
            );
        }
        if is_up && state_of(pc) != Some(Outcome::Kept) {
            assert_stays_up_for_a_true_reason(pc, way_back.as_deref(), faults);
        }
        if pc.boots.borrow().len() > boots && matches!(event, Event::PowerOn) {
            let spares_root = |it: &Fault| {
                !matches!(
                    it,
                    Fault::Once(_) | Fault::Full(Disk::Root) | Fault::ReadOnly(Disk::Root)
                )
            };
            if is_up
                && !was_cut
                && faults.iter().all(spares_root)
                && state_of(pc) == Some(Outcome::Kept)
            {
                self.last_good = Some(pc.booted());
            } else if pc.booted().starts_with("good") {
                self.last_good = None;
            }
        }

        // What the gate takes for its way back is the right one, and it starts.
        if let Ok(entry) = WayBack::of(&pc.machine, &pc.settings).check(Compare::Bytes) {
            let name = name_of(&entry.system);
            assert!(name.starts_with("good") && pc.can_start(&entry));
            assert!(
                self.last_good
                    .iter()
                    .all(|it| *it == name || !pc.is_whole(it))
            );
        }
        assert_eq!(*pc.dead_ends.borrow(), [""; 0]);
        is_up
    }
}

fn assert_stays_up_for_a_true_reason(pc: &Pc, way_back: Option<&str>, faults: &[Fault]) {
    let (state, detail) = pc.gate_state();
    assert_eq!(state, Outcome::Rejected);
    let (_, why) = detail.split_once(". Staying up, because ").unwrap();
    if why.starts_with("no ") {
        assert_eq!(way_back, None, "stopped beside a good system: {detail}");
    } else {
        assert!(
            !faults.is_empty() && why.contains("cannot write") && why.contains("/boot/"),
            "{detail}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(50),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_ends_on_a_good_system_or_stopped_with_a_reason(
        first in select(&["good", "good", "bad"][..]),
        tries in 1..4u32,
        steps in prop_oneof![1 => steps(false), 2 => steps(true)],
    ) {
        let pc = Pc::new(tries);
        pc.rebuild(first);
        let mut witness = Witness::default();
        for step in &steps {
            witness.live_through(&pc, step);
        }

        let calm = (Event::PowerOn, usize::MAX, Vec::new());
        let is_up = witness.live_through(&pc, &calm);
        match state_of(&pc).filter(|_| is_up) {
            Some(Outcome::Kept) => {
                // And there it stays, with a way back.
                witness.live_through(&pc, &calm);
                let (booted, judged) = (pc.booted(), pc.judged.get());
                witness.live_through(&pc, &calm);
                prop_assert_eq!((pc.booted(), pc.judged.get()), (booted, judged));
                prop_assert!(WayBack::of(&pc.machine, &pc.settings).check(Compare::Bytes).is_ok());
            }
            Some(_) => {}
            // A cut in NixOS' installer can empty the menu, until takt has an entry of its own.
            None if WayBack::of(&pc.machine, &pc.settings).kept_systems().is_empty() => {}
            // No program runs when the loader cannot start a kernel.
            None => prop_assert!(steps.iter().any(|it| matches!(it.0, Event::Damage(..)))),
        }
    }
}
