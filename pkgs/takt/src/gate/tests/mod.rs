mod bad_disk;
mod control;
mod faults;
mod pc;
mod property;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use takt_model::trial::Outcome::{Interrupted, Kept, OnTrial, Rejected};
use takt_sys::files::power_cut::{CHANGES_LEFT, PowerCut};
use takt_sys::history::History;
use takt_sys::nixos;

use super::may_abort_blindly;
use pc::{Pc, store_path};

#[test]
fn a_kept_system_is_never_tried_again() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    pc.power_on();
    pc.power_on();
    assert_eq!(pc.systems(), ["good-2"; 5]);
    // NixOS gives it a new entry, with a new counter.
    pc.rebuild("good");
    pc.power_on();
    assert_eq!(pc.systems(), ["good"; 5]);
    assert_eq!(pc.judged.get(), 2);
    assert_eq!(pc.machine.list("/boot/EFI/takt").unwrap(), ["good.efi"]);
}

#[test]
fn a_verdict_is_final_whatever_the_tries_until_the_user_asks_again() {
    let pc = Pc::commissioned(3);
    pc.rebuild("bad");
    pc.power_on();
    assert_eq!(*pc.boots.borrow(), ["good", "bad", "good"]);
    assert_eq!(pc.systems(), ["good"; 5]);
    assert_eq!(nixos::profile(&pc.machine).unwrap().number, Some(1));
    pc.rebuild("bad");
    pc.power_on();
    assert_eq!(
        pc.history()[1..],
        [("bad".into(), Rejected), ("bad".into(), Rejected)]
    );
}

#[test]
fn a_system_that_dies_early_uses_up_its_tries() {
    let pc = Pc::commissioned(2);
    pc.rebuild("panics");
    pc.boot_default();
    pc.boot_default();
    pc.power_on();
    assert_eq!(*pc.boots.borrow(), ["good", "panics", "panics", "good"]);
    assert_eq!(pc.history()[1..], [("panics".into(), Interrupted)]);
    assert_eq!(pc.systems(), ["good"; 5]);
}

#[test]
fn a_stage_is_no_fallback_even_when_nothing_else_is_left() {
    let pc = Pc::new(1);
    pc.rebuild("panics");
    pc.put("/boot/EFI/nixos/stage.efi", "stage");
    pc.put(
        "/boot/loader/entries/nixos-stage+1.conf",
        "linux /EFI/nixos/stage.efi\noptions init=/nix/store/stage/init takt.stage=untuned\n\
         sort-key ~takt-stage-0",
    );
    super::stage(&pc.machine, &pc.settings).unwrap();
    pc.boot_default();
    pc.boot_default();
    assert_eq!(*pc.boots.borrow(), ["panics", "panics"]);
}

#[test]
fn the_last_good_system_outlasts_the_menus_limit() {
    let pc = Pc::commissioned(1);
    for name in ["untried-2", "untried-3", "bad"] {
        pc.rebuild(name);
    }
    assert!(
        pc.loader()
            .entries_of(&store_path("good"))
            .unwrap()
            .is_empty()
    );
    pc.power_on();
    assert_eq!(pc.systems(), ["good"; 5]);
}

#[test]
fn without_a_good_system_the_machine_stays_up_until_kept_by_hand() {
    let pc = Pc::new(1);
    pc.rebuild("installer");
    pc.rebuild("bad");
    pc.power_on();
    pc.power_on();
    assert_eq!(
        *pc.boots.borrow(),
        ["bad", "bad"],
        "a reboot by hand tries it again"
    );
    let (state, detail) = pc.gate_state();
    assert!(
        state == Rejected && detail.contains("too slow. Staying up"),
        "{detail}"
    );

    pc.gate().keep_by_hand().unwrap();
    assert_eq!(pc.gate_state().0, Kept);
    assert!(pc.gate().keep_by_hand().is_err());
    pc.power_on();
    assert_eq!(
        (pc.judged.get(), pc.systems()),
        (2, ["bad"; 5].map(String::from))
    );
}

#[test]
fn with_nothing_kept_a_power_cut_costs_the_mended_system_one_reboot() {
    let pc = Pc::new(1);
    pc.rebuild("bad");
    pc.power_on();
    pc.rebuild("good");
    pc.boot_default();
    pc.power_on();
    pc.power_on();
    assert_eq!(*pc.boots.borrow(), ["bad", "good", "bad", "good"]);
    assert!(pc.looks_updated());
}

#[test]
fn a_loader_that_insists_on_a_bad_entry_causes_no_loop() {
    let pc = Pc::commissioned(1);
    pc.rebuild("bad");
    for should_reboot in [true, false] {
        pc.boot(&pc.loader().staged().unwrap().unwrap());
        assert_eq!(may_abort_blindly(&pc.machine, 1), should_reboot);
        pc.gate().run().unwrap();
        assert_eq!(pc.wants_reboot.get(), should_reboot);
    }
}

#[test]
fn an_abort_ends_a_trial_and_no_other_boot() {
    let pc = Pc::commissioned(1);
    pc.rebuild("good-2");
    pc.boot_default();
    pc.gate().abort("emergency mode").unwrap();
    assert!(pc.wants_reboot.get());
    assert!(!pc.gate().run().unwrap(), "the verdict stands");

    pc.boot_default();
    assert!(!may_abort_blindly(&pc.machine, 1));
    pc.gate().abort("emergency mode").unwrap();
    assert!(!pc.wants_reboot.get());
    pc.gate().run().unwrap();
    assert_eq!(pc.history()[1..], [("good-2".into(), Rejected)]);
}

#[test]
fn a_system_staged_during_a_trial_still_gets_its_own() {
    let pc = Pc::commissioned(1);
    pc.rebuild("bad");
    pc.boot_default();
    pc.rebuild("good-2");
    pc.gate().run().unwrap();
    pc.power_on();
    assert_eq!(pc.systems(), ["good-2"; 5]);
}

#[test]
fn an_entry_without_a_counter_is_no_proof() {
    let pc = Pc::commissioned(1);
    pc.rebuild("bad");
    let entry = pc.loader().staged().unwrap().unwrap();
    pc.loader().set_counter(&entry, None).unwrap();
    pc.power_on();
    assert_eq!(*pc.boots.borrow(), ["good", "bad", "good"]);
}

#[test]
fn a_history_that_cannot_be_written_keeps_nothing_and_still_falls_back() {
    let pc = Pc::commissioned(1);
    fs::remove_dir_all(pc.machine.path("/var/lib/takt/trials")).unwrap();
    pc.put("/var/lib/takt/trials", "not a folder");
    pc.rebuild("good-2");
    pc.power_on();
    assert_eq!(pc.systems(), ["good"; 5]);
    assert_eq!(pc.gate_state().0, Kept);
}

/// Returns whether the power was cut before `action` had ended.
fn cut_after(writes: usize, action: impl FnOnce()) -> bool {
    CHANGES_LEFT.set(Some(writes));
    let outcome = catch_unwind(AssertUnwindSafe(action));
    CHANGES_LEFT.set(None);
    match outcome {
        Err(panic) if !panic.is::<PowerCut>() => resume_unwind(panic),
        outcome => outcome.is_err(),
    }
}

/// Cuts the power before each write of a trial and its rollback in turn. `recover` then
/// brings the machine up, and it must end wholly on one kept system.
fn cut_at_every_write(recover: impl Fn(&Pc), check: impl Fn(&Pc, &str)) {
    let mut cuts = 0;
    for (candidate, crowd) in [("good-2", 0), ("bad", 0), ("bad", 2)] {
        for changes in 0.. {
            let pc = Pc::commissioned(1);
            // A crowd pushes the good system out of the menu.
            (0..crowd).for_each(|number| pc.rebuild(&format!("untried-{number}")));
            pc.rebuild(candidate);
            if !cut_after(changes, || pc.power_on()) {
                break;
            }
            cuts += 1;
            eprintln!("{candidate}: power cut after {changes} writes");
            recover(&pc);

            let is_kept = pc.history().contains(&(candidate.into(), Kept));
            assert!(!is_kept || candidate == "good-2");
            assert_eq!(pc.systems(), [if is_kept { candidate } else { "good" }; 5]);
            assert_eq!(pc.gate_state().0, Kept);
            check(&pc, candidate);
        }
    }
    assert!(cuts > 30, "only {cuts} cuts");
}

#[test]
fn power_may_fail_before_any_write() {
    cut_at_every_write(Pc::power_on, |pc, candidate| {
        assert!(!pc.boots.borrow().iter().any(|it| it.starts_with("untried")));
        let last = History::read(&pc.machine).trials.pop().unwrap();
        assert_eq!(last.generation.system, store_path(candidate));
        assert_eq!(last.fell_back_to.is_some(), last.verdict != Kept);
    });
}

/// Two cuts inside NixOS' own installer can give an untried system a trial; no more than that.
#[test]
fn power_may_keep_failing_through_the_recovery() {
    cut_at_every_write(
        // One write further in each boot, until a boot gets through.
        |pc| assert!((0..40).any(|changes| !cut_after(changes, || pc.power_on()))),
        |pc, _| assert!(pc.history().iter().all(|(_, verdict)| *verdict != OnTrial)),
    );
}
