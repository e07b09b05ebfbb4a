//! The probation, program updates, and a disk in another PC.

use takt_model::trial::Outcome::{Interrupted, Kept, Rejected};
use takt_sys::history::History;
use takt_sys::state::RunState;

use super::cut_after;
use super::pc::{Pc, store_path};
use crate::gate::{allows_control, rolled_back};

#[test]
fn a_system_that_fails_its_probation_falls_back_or_is_held_again() {
    let pc = Pc::commissioned(1);
    pc.rebuild("crashing");
    pc.power_on();
    assert_eq!(pc.systems(), ["good"; 5]);
    assert_eq!(pc.history()[1..], [("crashing".into(), Rejected)]);

    let first = Pc::new(1);
    first.rebuild("crashing");
    first.power_on();
    assert_eq!(
        (first.gate_state().0, first.is_released.get()),
        (Rejected, false)
    );
}

#[test]
fn a_power_cut_at_any_write_of_an_update_leads_to_a_kept_system_with_no_trial() {
    for name in ["good-2", "crashing"] {
        let mut outcomes = Vec::new();
        for writes in 0.. {
            let pc = Pc::commissioned(1);
            pc.rebuild(name);
            let was_cut = cut_after(writes, || pc.update());
            let (judged, has_begun) = (
                pc.judged.get(),
                pc.loader().staged().unwrap().unwrap().counter
                    != Some(takt_sys::boot_entry::Counter::fresh(1)),
            );
            pc.power_on();
            // Until the first write on a disk, the system is only staged.
            assert!(pc.judged.get() == judged || !has_begun, "{writes}");
            let booted = pc.booted();
            assert_eq!(pc.systems(), [booted.as_str(); 5], "{writes}");
            assert_eq!(pc.looks_updated(), booted == name, "{writes}");
            outcomes.push(booted);
            if !was_cut {
                break;
            }
        }
        assert!(outcomes.contains(&"good".into()));
        assert_eq!(outcomes.pop().unwrap(), name.replace("crashing", "good"));
    }
}

#[test]
fn an_update_that_is_killed_goes_back_and_the_deadline_leaves_it_alone() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    let killed = || {
        pc.gate().abort("no verdict in time").unwrap();
        assert!(allows_control(&pc.machine, &pc.plan).unwrap() && !pc.wants_reboot.get());
        assert_eq!(rolled_back(&pc.machine, &pc.plan).unwrap(), None);
        std::panic::resume_unwind(Box::new(takt_sys::files::power_cut::PowerCut))
    };
    assert!(cut_after(usize::MAX, || drop(pc.gate().try_update(
        &store_path("good-2"),
        &[],
        killed
    ))));
    assert_eq!(
        pc.gate().end_update(|it| pc.run_guests_of(it)).unwrap(),
        None
    );
    assert_eq!(pc.history()[1..], [("good-2".into(), Interrupted)]);
    assert_eq!(
        (pc.systems(), pc.gate_state().0),
        (["good"; 5].map(String::from), Kept)
    );
}

#[test]
fn an_update_stays_the_way_back_until_it_is_undone() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    pc.update();
    pc.rebuild("bad");
    pc.power_on();
    assert_eq!(pc.systems(), ["good-2"; 5]);
    pc.undo_update().unwrap();
    assert!(pc.undo_update().is_err());
    pc.power_on();
    assert_eq!(pc.systems(), ["good"; 5]);
}

#[test]
fn an_earlier_pass_stands_in_for_no_later_attempt() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    pc.update();
    pc.undo_update().unwrap();
    let next = &store_path("good-2");
    for writes in 0..4 {
        pc.rebuild("good-2");
        cut_after(writes, || {
            drop(pc.gate().try_update(next, &[], || anyhow::bail!("late")))
        });
        assert_eq!(
            pc.gate().end_update(|it| pc.run_guests_of(it)).unwrap(),
            None
        );
    }
    pc.rebuild("good-2");
    pc.gate()
        .try_update(next, &[], || anyhow::bail!("late"))
        .unwrap();
    pc.gate().end_update(|it| pc.run_guests_of(it)).unwrap();
    pc.rebuild("good-2");
    pc.power_on();
    assert_eq!(pc.judged.get(), 2);
}

#[test]
fn each_pc_tries_a_kept_system_once_and_a_failure_there_stays_up() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good");
    for (firmware, judged, state) in [
        ("2", 2, Kept),
        ("2", 2, Kept),
        ("slow", 3, Rejected),
        ("2", 3, Kept),
    ] {
        pc.flash(firmware);
        pc.boot_default();
        assert_eq!(
            allows_control(&pc.machine, &pc.plan).unwrap(),
            judged == pc.judged.get()
        );
        pc.gate().run().unwrap();
        assert_eq!(
            (pc.judged.get(), pc.gate_state().0, pc.wants_reboot.get()),
            (judged, state, false)
        );
        assert_eq!(rolled_back(&pc.machine, &pc.plan).unwrap(), None);
    }
}

#[test]
fn a_new_trial_on_another_pc_hides_no_rollback() {
    let pc = Pc::commissioned(1);
    pc.rebuild("bad");
    pc.flash("2");
    pc.power_on();
    assert_eq!(
        pc.history()[1..],
        [("bad".into(), Rejected), ("good".into(), Kept)]
    );
    assert!(!pc.looks_updated());
}

#[test]
fn a_trusted_pc_is_flagged_until_it_is_accepted_and_an_update_does_not_accept_it() {
    let mut pc = Pc::commissioned(1);
    pc.settings.trusts_other_machine = true;
    let flag = || {
        RunState::of(&pc.machine)
            .gate()
            .unwrap()
            .unwrap()
            .other_machine
    };
    pc.rebuild("good");
    pc.flash("2");
    pc.power_on();
    pc.rebuild("good-2");
    pc.update();
    pc.power_on();
    assert_eq!(
        (pc.judged.get(), flag().unwrap()),
        (1, r#"the firmware is "2", and was """#.into())
    );
    pc.gate().keep_by_hand().unwrap();
    pc.power_on();
    assert_eq!(flag(), None);
}

#[test]
fn what_an_older_takt_kept_is_not_held() {
    let pc = Pc::commissioned(1);
    let mut history = History::read(&pc.machine);
    history.trials[0].machine = None;
    history.store(&history.trials[0]).unwrap();
    pc.rebuild("good");
    pc.flash("2");
    pc.power_on();
    assert_eq!((pc.judged.get(), pc.gate_state().0), (1, Kept));
}
