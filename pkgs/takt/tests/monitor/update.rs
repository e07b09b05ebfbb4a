//! What `takt status --wait` makes of a machine after an update.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use takt::lifecycle::status::Status;

use crate::in_service;
use crate::plant::{PLAN, Plant};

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
            .starts_with("generation 9 is staged")
    );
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
