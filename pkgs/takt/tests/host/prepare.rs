//! What keeps a guest from starting. A disk in use needs a real kernel: checks/scenarios/vfio.py.

use std::fs;

use takt::model::guest::{Guest, Interface};

use crate::plant::{CARD, Plant};

const NEIGHBOUR: &str = "sys/bus/pci/devices/0000:03:00.1";
const ROUTES: &str = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT";

fn ready_plant() -> Plant {
    let plant = Plant::tuned();
    plant.write("proc/interrupts", "CPU0\n 9: 0 IR-IO-APIC 9-fasteoi acpi");
    plant.write("proc/net/route", ROUTES);
    plant
}

fn plc(plant: &mut Plant) -> &mut Guest {
    plant.plan.guests.get_mut("plc").unwrap()
}

fn obstacle(plant: &Plant) -> String {
    let outcome =
        takt::audit::preflight::check(&plant.machine(), &plant.plan, &plant.plan.guests["plc"]);
    outcome
        .err()
        .map(|it| format!("{it:#}"))
        .unwrap_or_default()
}

#[track_caller]
fn assert_refused(plant: &Plant, cause: &str) {
    assert!(obstacle(plant).contains(cause), "{}", obstacle(plant));
}

fn add_port(plant: &Plant, address: &str, name: &str) {
    let place = format!("devices/pci0000:00/0000:00:1c.0/{address}/net/{name}");
    plant.write(&format!("sys/{place}/carrier"), "0");
    plant.link(&format!("sys/class/net/{name}"), &format!("../../{place}"));
}

#[test]
fn a_guest_does_not_start_on_the_wrong_machine() {
    assert_eq!(obstacle(&ready_plant()), "");
    let pages = "sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages";
    for (path, content, cause) in [
        (
            &*format!("{CARD}/vendor"),
            "0x8086",
            "expected 5112:2200 at 0000:03:00.0, found 8086:2200",
        ),
        (&*format!("{CARD}/class"), "0x060400", "is a bridge"),
        (pages, "3", "needs 4 pages of 1 GiB and 3 are free"),
        ("sys/devices/system/cpu/isolated", "", "cpu.isolated"),
        (
            "proc/interrupts",
            "CPU0\n 9: 0 IO-APIC 9-fasteoi acpi",
            "does not remap",
        ),
    ] {
        let plant = ready_plant();
        plant.write(path, content);
        assert_refused(&plant, cause);
    }
    for (path, cause) in [
        ("sys/class/misc/kvm", "never emulates"),
        (&*format!("{CARD}/iommu_group"), "turn on VT-d"),
        (CARD, "this machine has no such card"),
    ] {
        let plant = ready_plant();
        fs::remove_dir_all(plant.path(path)).unwrap();
        assert_refused(&plant, cause);
    }
}

#[test]
fn a_card_that_moved_is_found_but_not_taken() {
    let plant = ready_plant();
    fs::rename(
        plant.path(CARD),
        plant.path("sys/bus/pci/devices/0000:04:00.0"),
    )
    .unwrap();
    assert_refused(&plant, "one with that id at 0000:04:00.0");
}

#[test]
fn pages_come_from_the_declared_size_and_node() {
    let mut plant = ready_plant();
    (plc(&mut plant).page_kib, plc(&mut plant).numa_node) = (2048, Some(1));
    assert_refused(&plant, "no 2 MiB pages on node 1");
    let free = "sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages";
    plant.write(free, "2047");
    assert_refused(
        &plant,
        "needs 2048 pages of 2 MiB on node 1 and 2047 are free",
    );
    plant.write(free, "2048");
    assert_eq!(obstacle(&plant), "");
}

#[test]
fn a_stage_without_tuning_needs_neither_isolation_nor_huge_pages() {
    let mut plant = ready_plant();
    plant.write("sys/devices/system/cpu/isolated", "");
    fs::remove_dir_all(plant.path("sys/kernel/mm/hugepages")).unwrap();
    (plc(&mut plant).pinned, plc(&mut plant).page_kib) = (false, 4);
    assert_eq!(obstacle(&plant), "");
}

#[test]
fn a_port_needs_its_bridge() {
    let mut plant = ready_plant();
    plc(&mut plant).interfaces.push(Interface {
        tap: "tap3-0".into(),
        bridge: "br0".into(),
    });
    assert_refused(&plant, "no bridge br0");
    plant.write("sys/class/net/br0/bridge/stp_state", "0");
    assert_eq!(obstacle(&plant), "");
}

#[test]
fn a_network_card_is_taken_only_while_the_host_does_not_use_it() {
    let mut plant = ready_plant();
    add_port(&plant, "0000:03:00.0", "enp3s0");
    add_port(&plant, "0000:05:00.0", "enp5s0");
    let route = |name| format!("{ROUTES}\n{name} 0002A8C0 00000000 0001 0 0 0 00FFFFFF 0 0 0");
    plant.write("proc/net/route", &route("enp5s0"));
    assert_eq!(obstacle(&plant), "");

    plant.write("proc/net/route", &route("enp3s0"));
    assert_refused(&plant, "enp3s0 has an address");
    plant.write("sys/class/net/enp3s0/upper_br0", "");
    assert_refused(&plant, "enp3s0 carries br0");
    plc(&mut plant).host_network.management = Some("enp3s0".into());
    assert_refused(&plant, "enp3s0 is takt.gate.managementInterface");
    plc(&mut plant).host_network.declared.push("enp3s0".into());
    assert_refused(&plant, "enp3s0 is in its networking options");
}

#[test]
fn a_card_that_shares_its_group_with_the_host_or_another_guest_is_refused() {
    let mut plant = ready_plant();
    plant.write("sys/kernel/iommu_groups/12/devices/0000:03:00.1", "");
    plant.link(&format!("{NEIGHBOUR}/driver"), "../../drivers/pcieport");
    assert_eq!(obstacle(&plant), "");
    plant.link(&format!("{NEIGHBOUR}/driver"), "../../drivers/igb");
    assert_refused(
        &plant,
        "with 0000:03:00.1: the host drives that one with igb",
    );

    plant.link(&format!("{NEIGHBOUR}/driver"), "../../drivers/vfio-pci");
    let mut other = plc(&mut plant).clone();
    other.pci[0].address = "0000:03:00.1".into();
    plant.plan.guests.insert("hmi".into(), other);
    assert_refused(&plant, "guest hmi has that one");
}

#[test]
fn no_refusal_advises_giving_the_guest_a_bridge() {
    let plant = ready_plant();
    for (address, class, driver) in [
        ("03:00.1", "0x020000", "igb"),
        ("04:00.0", "0x060100", "lpc_ich"),
    ] {
        plant.write(
            &format!("sys/kernel/iommu_groups/12/devices/0000:{address}"),
            "",
        );
        plant.write(&format!("sys/bus/pci/devices/0000:{address}/class"), class);
        plant.link(
            &format!("sys/bus/pci/devices/0000:{address}/driver"),
            driver,
        );
    }
    assert_refused(&plant, "that bridge with lpc_ich; use another card or slot");
}

#[test]
fn memory_that_the_firmware_reserves_is_named_before_the_card_is_taken() {
    let plant = ready_plant();
    let regions = "sys/kernel/iommu_groups/12/reserved_regions";
    plant.write(regions, "0x3e200000 0x3e21ffff direct-relaxable");
    assert_eq!(obstacle(&plant), "");
    plant.write(
        regions,
        "0x791f0000 0x791f7fff direct\n0xfee00000 0xfeefffff msi",
    );
    assert_refused(&plant, "RMRR");
}
