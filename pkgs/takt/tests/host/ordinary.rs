//! An ordinary guest beside the real-time one, and what each guest's user gets.

use std::path::{Path, PathBuf};

use takt::guest::{screen, usb, user};
use takt::lifecycle::control::adopt;
use takt::lifecycle::provide::provide;
use takt::model::guest::{FirstStartFile, Guest, NeededFile, UsbDevice};
use takt::model::plan::Plan;
use takt::model::versioned::to_json;

use crate::plant::{PLAN, Plant, USER};

fn plant_with_hmi(change: impl FnOnce(&mut Guest)) -> Plant {
    let mut plant = Plant::tuned();
    let mut hmi = Guest {
        pinned: false,
        page_kib: 4,
        cpus: plant.plan.boot.housekeeping_cpus.clone(),
        pci: Vec::new(),
        ..plant.plan.guests["plc"].clone()
    };
    change(&mut hmi);
    plant.plan.ordinary_guests.insert("hmi".into(), hmi);
    plant.write("etc/takt/plan.json", &to_json(&plant.plan).unwrap());
    plant
}

fn complaints(plant: &Plant) -> Vec<String> {
    let id = |it: &serde_json::Value| it["id"].as_str().unwrap().to_owned();
    plant.complaints().iter().map(id).collect()
}

#[test]
fn it_may_be_down_unless_trials_need_it() {
    assert_eq!(complaints(&plant_with_hmi(|_| ())), [""; 0]);
    let needed = plant_with_hmi(|it| it.required_in_trials = true);
    assert_eq!(complaints(&needed), ["guest.hmi.running"]);
}

#[test]
fn it_may_have_no_isolated_cpu_and_no_priority() {
    let plant = plant_with_hmi(|it| it.required_in_trials = true);
    plant.write(
        "proc/800/cgroup",
        "0::/takt_ordinary_3.slice/microvm@hmi.service",
    );
    plant.write("proc/800/status", &plant.read("proc/900/status"));
    let misplaced = "guest.hmi.misplaced-threads";
    for (cpus, fifo, expected) in [
        ("0-3", 0, vec![]),
        ("0-3", 1, vec![misplaced]),
        ("0-4", 0, vec!["threads.on-isolated-cpus", misplaced]),
    ] {
        plant.thread((800, 801), "CPU 0/KVM", USER, cpus, fifo);
        assert_eq!(complaints(&plant), expected);
    }
    let on_isolated = plant_with_hmi(|it| it.cpus = [4].into_iter().collect());
    let error = Plan::from_json(&on_isolated.read("etc/takt/plan.json")).unwrap_err();
    assert!(error.to_string().contains("no isolated CPU"), "{error}");
}

#[test]
fn a_restart_takes_its_new_memory_and_programs_but_no_new_cpus() {
    let active = plant_with_hmi(|_| ()).plan;
    let larger =
        plant_with_hmi(|it| (it.memory_mib, it.user_space) = (512, vec!["/new".into()])).plan;
    assert_eq!(adopt(&active, &larger, "hmi").unwrap(), larger);
    let moved = plant_with_hmi(|it| it.cpus = [1].into_iter().collect()).plan;
    assert!(adopt(&active, &moved, "hmi").is_err());
}

#[test]
fn a_plan_without_one_has_no_key_that_an_older_takt_refuses() {
    let written = to_json(&Plan::from_json(PLAN).unwrap()).unwrap();
    for key in ["ordinary", "usb", "tpm", "screen", "clock\"", "required"] {
        assert!(!written.contains(key), "{key}");
    }
}

#[test]
fn a_usb_device_is_claimed_by_its_id_or_its_port() {
    let declared = [
        UsbDevice::Id("064f:03e9".into()),
        UsbDevice::Port("1-2.3".into()),
    ];
    let plant = plant_with_hmi(|it| it.usb = declared.into());
    for (port, number, vendor) in [
        ("1-1", "7", "064f"),
        ("1-2", "8", "0001"),
        ("1-2.3", "12", "0001"),
    ] {
        for (file, text) in [
            ("busnum", "1"),
            ("devnum", number),
            ("idVendor", vendor),
            ("idProduct", "03e9"),
        ] {
            plant.write(&format!("sys/bus/usb/devices/{port}/{file}"), text);
        }
    }
    let claims = ["007", "012"].map(|it| (format!("/dev/bus/usb/001/{it}"), "hmi"));
    assert_eq!(usb::claims(&plant.machine(), &plant.plan), claims);
    assert_ne!(
        user::uid_of(&plant.plan, "hmi"),
        user::uid_of(&plant.plan, "plc")
    );
}

#[test]
fn root_mounts_nothing_that_the_guest_could_have_made_a_link() {
    let files = [
        ("/srv/data", true),
        ("/srv/data/disk.img", true),
        ("/srv/database.img", false),
        ("/var/lib/takt/guests/hmi/disk.img", true),
        ("/nix/store/a-kernel", false),
    ];
    let needed = files.map(|(path, writable)| NeededFile {
        path: path.into(),
        writable,
    });
    let plant = plant_with_hmi(|it| it.needed_files = needed.into());
    let mut paths = user::own_paths("hmi", &plant.plan.ordinary_guests["hmi"]);
    paths.retain(|path, _| !path.starts_with("/run"));
    let expected = [
        ("/srv/data", true),
        ("/srv/database.img", false),
        ("/var/lib/takt/guests/hmi", true),
        ("/var/log/takt/hmi", true),
    ];
    assert_eq!(paths, expected.map(|it| (PathBuf::from(it.0), it.1)).into());
}

#[test]
fn the_screens_password_is_the_first_line_and_never_cut_short() {
    let plant = Plant::tuned();
    let read = |text: &str| {
        plant.write("password", text);
        screen::password_in(&plant.path("password")).ok()
    };
    assert_eq!(read("\u{feff}sesame\r\nmore").as_deref(), Some("sesame"));
    assert_eq!(
        [read(""), read("123456789"), read("bär")],
        [None, None, None]
    );
    assert!(screen::password_in(Path::new("/no/such/file")).is_err());
}

#[test]
fn a_new_disk_takes_its_room_once_and_only_if_there_is_enough() {
    use std::os::unix::fs::MetadataExt;
    let plant = Plant::tuned();
    let path = plant.path("state/new.raw");
    let make = |size_mib| {
        let first_start_files = vec![FirstStartFile::Blank {
            path: path.clone(),
            size_mib,
        }];
        provide(&Guest {
            first_start_files,
            ..plant.plan.guests["plc"].clone()
        })
    };
    let error = format!("{:#}", make(1 << 40).unwrap_err());
    assert!(error.contains("can be spared") && !path.exists(), "{error}");
    let has_its_room = || {
        let disk = path.metadata().unwrap();
        disk.len() == 2 << 20 && disk.blocks() * 512 >= disk.len()
    };
    make(2).unwrap();
    assert!(has_its_room());
    // As a restore leaves it.
    std::fs::File::create(&path)
        .unwrap()
        .set_len(2 << 20)
        .unwrap();
    make(3).unwrap();
    assert!(has_its_room());
}
