//! What `takt status --wait` makes of a machine after an update.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use takt::lifecycle::status::Status;

use crate::plant::{PLAN, Plant};
use crate::{in_service, takt};

const BOOTED: &str = "/nix/store/HASH-nixos-system-a";

/// With no guest, since a saved machine has no agent to call.
fn host_alone() -> Plant {
    let plant = in_service();
    let mut plan: Value = serde_json::from_str(PLAN).unwrap();
    plan["guests"] = json!({});
    plant.write("run/takt/plan.json", &plan.to_string());
    plant.write("boot/loader/loader.conf", "");
    plant.write("boot/loader/entries/.keep", "");
    plant
}

fn set_gate(plant: &Plant, state: &str) {
    let gate = json!({"format": "takt-gate-state", "version": 1, "state": state, "detail": ""});
    takt_sys::files::write_atomically(&plant.path("run/takt/gate.json"), &gate.to_string())
        .unwrap();
}

#[test]
fn a_machine_that_went_back_or_never_rebooted_is_in_service_but_not_updated() {
    let plant = host_alone();
    let objection = |expected: Option<&str>| {
        let status = Status::of(&plant.machine()).unwrap();
        assert!(status.is_in_service());
        status.why_not_updated(expected.map(Path::new))
    };
    assert_eq!(objection(None), None);
    assert!(
        objection(Some("/nix/store/b"))
            .unwrap()
            .ends_with("not /nix/store/b")
    );

    let trial = include_str!("../fixtures/trial-v1.json");
    plant.write("var/lib/takt/trials/000002.json", trial);
    assert!(
        objection(None)
            .unwrap()
            .contains("generation 8, was rolled back")
    );
    assert_eq!(objection(Some(BOOTED)), None);

    plant.link("nix/var/nix/profiles/system", "system-9-link");
    plant.link("nix/var/nix/profiles/system-9-link", "/nix/store/b");
    assert!(
        objection(None)
            .unwrap()
            .starts_with("generation 9 is the next system")
    );
}

#[test]
fn an_update_that_is_not_running_never_passes_for_want_of_a_record() {
    let objection = |change: &dyn Fn(&Plant)| {
        let plant = host_alone();
        plant.write("boot/loader/loader.conf", "preferred nixos-a.conf");
        let entry = format!("options init={BOOTED}/init");
        plant.write("boot/loader/entries/nixos-a.conf", &entry);
        change(&plant);
        let series = takt(&plant, "metrics").output().unwrap().stdout;
        let series = String::from_utf8(series).unwrap();
        assert!(
            !series.contains("takt_gate_rolled_back 0") || series.contains("takt_system_staged 1")
        );
        let status = Status::of(&plant.machine()).unwrap();
        status.why_not_updated(None).unwrap()
    };
    let spent_entry = objection(&|plant| {
        plant.write("boot/loader/loader.conf", "preferred nixos-b.conf");
        plant.write(
            "boot/loader/entries/nixos-b+0-1.conf",
            "options init=/nix/store/b/init",
        );
    });
    assert!(spent_entry.contains("/nix/store/b, was rolled back"));
    let damaged_record = objection(&|plant| plant.write("var/lib/takt/trials/000002.json", ""));
    assert!(damaged_record.contains("may have been rolled back"));
    let unfinished_record = objection(&|plant| {
        let mut trial: Value =
            serde_json::from_str(include_str!("../fixtures/trial-v1.json")).unwrap();
        trial["fell_back_to"] = Value::Null;
        plant.write("var/lib/takt/trials/000002.json", &trial.to_string());
    });
    assert!(unfinished_record.contains("generation 8, was rolled back"));
    let never_staged = objection(&|plant| {
        plant.link("nix/var/nix/profiles/system", "system-9-link");
        plant.link("nix/var/nix/profiles/system-9-link", "/nix/store/b");
    });
    assert!(never_staged.contains("did not reach the boot menu"));
}

#[test]
fn a_specialisation_of_the_profiles_system_counts_as_the_update() {
    let plant = host_alone();
    plant.write("boot/loader/loader.conf", "preferred nixos-a.conf");
    let entry = format!("options init={BOOTED}/init");
    plant.write("boot/loader/entries/nixos-a.conf", &entry);
    plant.link("nix/var/nix/profiles/system", "system-9-link");
    plant.link("nix/var/nix/profiles/system-9-link", "/nix/store/b");
    let objection = || Status::of(&plant.machine()).unwrap().why_not_updated(None);
    plant.link("nix/store/b/specialisation/line-1", "/nix/store/c");
    assert!(objection().is_some());
    plant.link("nix/store/b/specialisation/line-2", BOOTED);
    assert_eq!(objection(), None);
}

#[test]
fn waiting_ends_with_the_verdict_or_with_patience() {
    let plant = host_alone();
    let passes = |timeout| {
        let status = Status::once_settled(&plant.machine(), timeout);
        status.unwrap().is_in_service()
    };
    let for_ever = Duration::MAX;
    set_gate(&plant, "rejected");
    assert!(!passes(for_ever));
    set_gate(&plant, "on_trial");
    assert!(!passes(Duration::from_millis(10)));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| passes(for_ever));
        std::thread::sleep(Duration::from_millis(200));
        set_gate(&plant, "kept");
        assert!(waiter.join().unwrap());
    });
}
