use std::fs;

use takt::install::live::{reserve_small_pages, welcome};
use takt::model::plan::Plan;
use takt_sys::Machine;
use tempfile::TempDir;

use super::{fixture, payload, write};

const PAGES: &str = "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";

fn plan() -> Plan {
    let mut plan = Plan::from_json(&fs::read_to_string(fixture("plan-v1.json")).unwrap()).unwrap();
    plan.boot.memory_mib = Some(32768);
    plan
}

fn pc(vendor: &str, cpus: &str, gib: u64, slot: &str) -> (TempDir, Machine) {
    let root = tempfile::tempdir().unwrap();
    let memory = format!("MemTotal: {0} kB\nMemAvailable: {0} kB", gib << 20);
    for (path, content) in [
        ("proc/cpuinfo", format!("vendor_id\t: {vendor}").as_str()),
        ("proc/meminfo", &memory),
        ("sys/devices/system/cpu/online", cpus),
        (&format!("sys/bus/pci/devices/{slot}/vendor"), "0x5112"),
        (&format!("sys/bus/pci/devices/{slot}/device"), "0x2200"),
        (PAGES, "0"),
    ] {
        write(root.path(), path, content);
    }
    let machine = Machine::at(root.path()).unwrap();
    (root, machine)
}

#[test]
fn the_declared_pc_is_told_to_measure() {
    let (_root, machine) = pc("GenuineIntel", "0-5", 31, "0000:03:00.0");
    let text = welcome(&machine, Some(&plan()), None).unwrap();
    assert!(text.contains("takt bench") && !text.contains("is not as"));
    assert!(!text.contains("takt install"));
}

#[test]
fn another_pc_is_told_what_differs_on_one_screen_of_either_entry() {
    let (root, machine) = pc("AuthenticAMD", "0-1", 4, "0000:04:00.0");
    let mut carried = payload();
    carried.system = root.path().into();
    let json = takt::model::versioned::to_json(&plan()).unwrap();
    write(root.path(), "etc/takt/plan.json", &json);
    for (booted, entry) in [(Some(plan()), "takt's tuned"), (None, "takt's safe")] {
        let text = welcome(&machine, booted.as_ref(), Some(&carried)).unwrap();
        for part in [
            entry,
            "found AuthenticAMD",
            "expected CPU 0-5, found CPU 0-1",
            "found 4096 MiB",
            "card 0000:03:00.0: expected 5112:2200, found an empty slot",
            "takt suggest",
            "takt install",
        ] {
            assert!(text.contains(part), "{part} in {text}");
        }
        assert!(text.lines().count() < 24 && text.lines().all(|it| it.len() <= 80));
    }
}

#[test]
fn small_pages_are_reserved_only_if_a_console_still_fits() {
    let mut plan = plan();
    plan.guests.get_mut("plc").unwrap().page_kib = 2048;
    for (gib, pages) in [(4, "0"), (5, "2048")] {
        let (_root, machine) = pc("GenuineIntel", "0-5", gib, "0000:03:00.0");
        assert_eq!(reserve_small_pages(&machine, &plan).is_ok(), pages != "0");
        assert_eq!(machine.read(PAGES).unwrap(), pages);
    }
}
