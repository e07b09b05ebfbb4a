use std::fs;

use takt::install::data::{files_on_root, generate_mount, retire_trials};
use takt::model::guest::NeededFile;
use takt::model::plan::Plan;
use takt_sys::Machine;

use super::write;

const UUID: &str = "8c6d99d5-2556-48fa-9dd0-ca71cd8e1c3d";

/// The mount unit, as local-fs.target finds it.
fn generated(uuid_file: Option<&str>) -> anyhow::Result<Option<String>> {
    let root = tempfile::tempdir()?;
    let units = root.path().join("proc");
    fs::create_dir(&units)?;
    if let Some(text) = uuid_file {
        write(root.path(), "etc/takt-data-partition", text);
    }
    generate_mount(&Machine::at(root.path())?, &units)?;
    let unit = fs::read_to_string(units.join("local-fs.target.wants/var-lib-takt.mount")).ok();
    assert_eq!(unit.is_some(), fs::read_dir(units)?.next().is_some());
    Ok(unit)
}

#[test]
fn a_machine_that_was_installed_by_hand_mounts_nothing() {
    assert_eq!(generated(None).unwrap(), None);
}

#[test]
fn the_uuid_reads_as_people_save_it() {
    for text in [UUID.into(), format!("\u{feff}{}\r\n", UUID.to_uppercase())] {
        let unit = generated(Some(&text)).unwrap().unwrap();
        assert!(unit.contains(&format!("\nWhat=/dev/disk/by-partuuid/{UUID}\n")));
    }
}

#[test]
fn nothing_but_a_uuid_reaches_the_unit() {
    for text in ["", "/dev/sda3", &UUID.replace("c3d", "\nA=")] {
        let error = generated(Some(text)).unwrap_err();
        assert!(error.to_string().contains("PARTUUID"));
    }
}

#[test]
fn a_guests_files_outside_the_data_partition_are_named() {
    let mut plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let paths = [
        "/var/lib/takt/a",
        "/var/lib/takt2",
        "/nix/store/a",
        "/dev/sdb",
    ];
    let needed = paths.map(|path| NeededFile {
        path: path.into(),
        writable: true,
    });
    plan.guests.get_mut("plc").unwrap().needed_files = needed.to_vec();
    assert_eq!(files_on_root(&plan), [&needed[1]]);
}

#[test]
fn each_installations_trials_are_set_aside() {
    let data = tempfile::tempdir().unwrap();
    for text in ["first", "second"] {
        write(data.path(), "trials/000001.json", text);
        write(data.path(), "tours/active", "");
        retire_trials(data.path()).unwrap();
        retire_trials(data.path()).unwrap();
    }
    let read = |path| fs::read_to_string(data.path().join(path)).ok();
    assert_eq!(read("trials/000001.json").or(read("tours/active")), None);
    assert_eq!(
        read("trials-of-installation-1/000001.json").unwrap(),
        "first"
    );
    assert_eq!(
        read("trials-of-installation-2/000001.json").unwrap(),
        "second"
    );
}
