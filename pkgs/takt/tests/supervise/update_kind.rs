//! Only a change of a guest's user space may skip the trial.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::{Value, json};
use takt::lifecycle::update::data_copy;
use takt::model::versioned;
use takt_sys::files;

/// As in Nix, a path's name follows from its content.
fn stored(store: &Path, name: &str, content: &str) -> PathBuf {
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hash::hash(content, &mut hasher);
    store.join(format!(
        "{:032x}-{name}",
        std::hash::Hasher::finish(&hasher)
    ))
}

/// A system in the shape of NixOS', in which `changed` parts have another content.
fn system(store: &Path, changed: &[&str]) -> PathBuf {
    let part = |name: &str, references: &[&Path]| {
        let content = format!("{name} {} {references:?}", changed.contains(&name));
        let path = stored(store, name, &content);
        files::write_atomically(&path, &content).unwrap();
        path
    };
    let program = part("program", &[]);
    let mut plan = crate::plan();
    let guest = plan.guests.get_mut("plc").unwrap();
    guest.runner = part("runner", &[&part("guest-kernel", &[]), &program]);
    guest.kernel_modules = Some(part("driver", &[]));
    guest.user_space = vec![program.clone()];
    guest.vcpu_priority += u8::from(changed.contains(&"priority"));
    guest.health.as_mut().unwrap().traces = changed.contains(&"trace");
    let text = versioned::to_json(&plan).unwrap();
    let plan_file = stored(store, "plan.json", &text);
    files::write_atomically(&plan_file, &text).unwrap();

    let unit = part("unit", &[&part("host-service", &[]), &program, &plan_file]);
    let system = stored(store, "system", &format!("{changed:?}"));
    let script = format!("{} {}", system.display(), unit.display());
    files::write_atomically(&system.join("etc/takt/activate"), &script).unwrap();
    let _ = symlink(plan_file, system.join("etc/takt/plan.json"));
    if changed.contains(&"new-file") {
        files::write_atomically(&system.join("etc/new-file"), "").unwrap();
    }
    system
}

fn update_with(changed: &[&str]) -> Value {
    let store = tempfile::tempdir().unwrap();
    let mut takt = Command::new(env!("CARGO_BIN_EXE_takt"));
    takt.args(["diff", "--json"])
        .args([&[], changed].map(|it| system(store.path(), it)));
    let output = takt.assert().success().get_output().stdout.clone();
    serde_json::from_slice::<Value>(&output).unwrap()["update"].take()
}

#[test]
fn a_new_program_is_a_program_update_although_it_renames_all_above_it() {
    assert_eq!(update_with(&[]), json!({"kind": "none"}));
    let program = json!({"kind": "program", "guests": ["plc"], "probation_s": 60});
    assert_eq!(update_with(&["program"]), program);
}

#[test]
fn any_other_change_beside_it_is_named_and_takes_a_trial() {
    for (part, named) in [
        ("guest-kernel", "-guest-kernel"),
        ("runner", "-runner"),
        ("driver", "guests.plc.kernel_modules"),
        ("priority", "guests.plc.vcpu_priority"),
        ("trace", "guests.plc.health.traces"),
        ("host-service", "-host-service"),
        ("unit", "-unit"),
        ("new-file", "etc/new-file"),
    ] {
        let update = update_with(&["program", part]);
        let reason = update["reason"].as_str().unwrap_or_default();
        assert!(
            reason.ends_with(&format!("{named} has changed")),
            "{update}"
        );
        assert_eq!(update["holds_plant_s"], 600);
    }
}

#[test]
fn the_first_copies_of_the_data_and_the_last_stay_until_an_update_passes() {
    let (_root, machine) = crate::empty_machine();
    let copy = |number| {
        machine
            .read(format!("/var/lib/takt/before-update/plc/{number}/recipe"))
            .ok()
    };
    let cut_short = machine.path("/var/lib/takt/before-update/plc/unfinished/stale");
    files::write_atomically(&cut_short, "").unwrap();
    for recipe in ["1", "2", "3", "4"] {
        files::write_atomically(&machine.path("/var/lib/takt/guests/plc/recipe"), recipe).unwrap();
        data_copy::ensure_room(&machine, &["plc".into()]).unwrap();
        data_copy::make(&machine, "plc").unwrap();
    }
    assert_eq!(Vec::from_iter((1..5).filter_map(copy)), ["1", "2", "4"]);
    data_copy::keep_newest(&machine, "plc").unwrap();
    assert_eq!(Vec::from_iter((1..5).filter_map(copy)), ["4"]);
}
