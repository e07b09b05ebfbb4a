//! A guest's disks and shares are made once, whole or not at all.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use takt::lifecycle::provide::provide;
use takt::model::guest::{FirstStartFile, Guest, NeededFile};
use takt_sys::state::RunState;

use crate::plant::Plant;

fn guest_with(plant: &Plant, file: FirstStartFile) -> Guest {
    Guest {
        first_start_files: vec![file],
        ..plant.plan.guests["plc"].clone()
    }
}

#[test]
fn a_disk_is_copied_writable_and_never_again() {
    let plant = Plant::tuned();
    let disk_from = |seed| {
        let (path, seed) = (plant.path("state/disks/root.raw"), plant.path(seed));
        provide(&guest_with(&plant, FirstStartFile::File { path, seed }))
    };
    let error = disk_from("first.img").unwrap_err().to_string();
    assert!(error.contains("first.img in place"), "{error}");

    plant.write("first.img", "shipped");
    fs::set_permissions(plant.path("first.img"), fs::Permissions::from_mode(0o444)).unwrap();
    // What a power cut leaves.
    plant.write("state/disks/.root.raw.partial", "shi");
    disk_from("first.img").unwrap();
    assert_eq!(plant.read("state/disks/root.raw"), "shipped");
    let copy = plant.path("state/disks/root.raw").metadata().unwrap();
    assert!(!copy.permissions().readonly());

    plant.write("state/disks/root.raw", "precious");
    plant.write("second.img", "newer");
    for seed in ["first.img", "second.img", "gone.img"] {
        disk_from(seed).unwrap();
        assert_eq!(plant.read("state/disks/root.raw"), "precious");
    }
}

#[test]
fn a_share_is_filled_from_a_whole_tarball_only() {
    let plant = Plant::tuned();
    plant.write("content/a", "first");
    plant.write("content/b", &"second".repeat(9999));
    let (path, tarball) = (plant.path("state/shares/data"), plant.path("data.tar"));
    let mut tar = Command::new("tar");
    tar.arg("-cf")
        .arg(&tarball)
        .args(["a", "b"])
        .current_dir(plant.path("content"));
    assert!(tar.status().unwrap().success());
    let seed = Some(tarball.clone());
    let guest = guest_with(&plant, FirstStartFile::Folder { path, seed });

    let whole = fs::read(&tarball).unwrap();
    fs::write(&tarball, &whole[..5000]).unwrap();
    assert!(provide(&guest).is_err());
    assert_eq!(plant.machine().list("state/shares").unwrap(), [""; 0]);

    fs::write(&tarball, whole).unwrap();
    provide(&guest).unwrap();
    assert_eq!(plant.read("state/shares/data/a"), "first");
    fs::remove_file(plant.path("state/shares/data/a")).unwrap();
    provide(&guest).unwrap();
    assert_eq!(plant.machine().list("state/shares/data").unwrap(), ["b"]);
}

#[test]
fn a_missing_kernel_is_named_before_qemu_starts() {
    let mut guest = Plant::tuned().plan.guests["plc"].clone();
    guest.needed_files.push(NeededFile {
        path: "/no/such/bzImage".into(),
        writable: false,
    });
    let error = provide(&guest).unwrap_err().to_string();
    assert!(error.contains("/no/such/bzImage in place"), "{error}");
}

#[test]
fn the_active_guests_files_stay_writable_whatever_a_switch_declares() {
    let mut plant = Plant::tuned();
    let files = [("/srv/disk.img", true), ("/srv/bzImage", false)];
    plant.plan.guests.get_mut("plc").unwrap().needed_files =
        (files.map(|(path, writable)| NeededFile {
            path: path.into(),
            writable,
        }))
        .into();
    RunState::of(&plant.machine())
        .activate(&plant.plan)
        .unwrap();
    let drop_in = plant.read("run/systemd/system/microvm@plc.service.d/takt-active.conf");
    assert_eq!(drop_in, "[Service]\nReadWritePaths=-/srv/disk.img");
}
