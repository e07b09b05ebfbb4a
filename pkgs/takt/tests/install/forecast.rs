//! What the stick says of the first trial, before the install.

use std::fs;

use takt::install::live::{obstacles_to_booting, welcome};
use takt::install::payload::Payload;
use takt::model::versioned;

use crate::plant::{CARD, Plant};

type Change = fn(&mut Plant);

const CPU: &str = "sys/devices/system/cpu";
const CPUINFO: &str = "vendor_id : GenuineIntel\nflags : nonstop_tsc pdpe1gb";

fn hang_on_card(plant: &Plant, member: &str) {
    let place = format!("{CARD}/{}", member.replace('/', "-"));
    fs::rename(
        plant.path(&format!("sys/class/{member}")),
        plant.path(&place),
    )
    .unwrap();
    plant.link(&format!("sys/class/{member}"), &format!("../../../{place}"));
}

fn fit_plant() -> Plant {
    let plant = Plant::tuned();
    plant.write("proc/cpuinfo", CPUINFO);
    plant.write("proc/interrupts", "CPU0\n 9: 0 IR-IO-APIC 9-fasteoi acpi");
    plant.write("sys/class/net/eno1/carrier", "1");
    plant.write("sys/class/net/eno1/device", "");
    plant.write("sys/class/block/sda/size", "1");
    plant.write("sys/firmware/efi/fw_platform_size", "64");
    plant
}

fn carried(plant: &Plant) -> Payload {
    plant.write(
        "etc/takt/plan.json",
        &versioned::to_json(&plant.plan).unwrap(),
    );
    let mut payload = crate::payload();
    payload.system = plant.path("");
    payload
}

fn warnings(plant: &Plant) -> Vec<String> {
    obstacles_to_booting(&plant.machine(), &carried(plant), &["sda"])
}

#[test]
fn each_obstacle_gets_one_warning_with_its_remedy() {
    assert_eq!(warnings(&fit_plant()), [] as [String; 0]);
    let cases: [(Change, &str); 15] = [
        (
            |it| it.write("sys/class/watchdog/watchdog0/options", "0x580"),
            "watchdogSeconds = null",
        ),
        (
            |it| hang_on_card(it, "watchdog/watchdog0"),
            "holds it to the host",
        ),
        (
            |it| it.write("sys/class/net/eno1/carrier", "0"),
            "checks.network = null",
        ),
        (|it| hang_on_card(it, "net/eno1"), "checks.network = null"),
        (|it| hang_on_card(it, "block/sda"), "sda is on 0000:03:00.0"),
        (
            |it| it.write("sys/class/dmi/id/sys_vendor", "QEMU"),
            "acceptEmulated",
        ),
        (
            |it| it.write("proc/interrupts", "CPU0"),
            "turn on interrupt remapping",
        ),
        (
            |it| it.write("proc/cpuinfo", &CPUINFO.replace("pdpe1gb", "")),
            "pageSize = \"2M\"",
        ),
        (
            |it| it.write("proc/cpuinfo", &CPUINFO.replace("nonstop", "")),
            "no invariant TSC",
        ),
        (
            |it| fs::remove_dir_all(it.path("sys/class/misc")).unwrap(),
            "VT-x",
        ),
        (
            |it| it.write(&format!("{CPU}/cpu4/topology/thread_siblings_list"), "1,4"),
            "idleCpus",
        ),
        (
            |it| {
                it.write(
                    "sys/kernel/iommu_groups/12/reserved_regions",
                    "0x1 0x2 direct",
                )
            },
            "RMRR",
        ),
        (
            |it| it.plan.live.host_bandwidth = Some(20),
            "hostBandwidthPercent",
        ),
        (
            |it| {
                fs::remove_file(it.path(&format!("{CARD}/iommu_group"))).unwrap();
                it.write("sys/firmware/acpi/tables/DMAR", "");
            },
            "look again in the tuned entry",
        ),
        (
            |it| {
                it.write("sys/devices/system/node/node0/cpulist", "0-2");
                it.write("sys/devices/system/node/node1/cpulist", "3-5");
            },
            "set its numaNode",
        ),
    ];
    for (change, words) in cases {
        let mut plant = fit_plant();
        change(&mut plant);
        let said = warnings(&plant);
        assert!(
            said.len() == 1 && said[0].contains(words),
            "{words}: {said:?}"
        );
    }
}

#[test]
fn what_the_declaration_provides_for_is_no_obstacle() {
    let mut plant = fit_plant();
    fs::remove_dir_all(plant.path("sys/class/watchdog")).unwrap();
    plant.write("sys/class/net/eno1/carrier", "0");
    plant.write("sys/class/dmi/id/sys_vendor", "QEMU");
    plant.write(&format!("{CPU}/online"), "0-11");
    for cpu in 0..12 {
        let siblings = format!("{CPU}/cpu{cpu}/topology/thread_siblings_list");
        plant.write(&siblings, &format!("{},{}", cpu % 6, cpu % 6 + 6));
    }
    assert_eq!(warnings(&plant).len(), 5);
    plant.plan.boot.kernel_parameters.push("nosmt".into());
    let gate = plant.plan.gate.as_mut().unwrap();
    (gate.watchdog_s, gate.accept_emulated) = (None, true);
    gate.checks.clear();
    assert_eq!(warnings(&plant), [] as [String; 0]);
}

#[test]
fn the_welcome_names_them_from_the_carried_plan() {
    let plant = fit_plant();
    let mut booted = plant.plan.clone();
    booted.gate = None;
    let text = || welcome(&plant.machine(), Some(&booted), Some(&carried(&plant))).unwrap();
    assert!(!text().contains("first trial"));
    plant.write("sys/class/watchdog/watchdog0/options", "0x580");
    assert!(
        text().contains("says more):\n  gate.watchdog: none\n"),
        "{}",
        text()
    );
}

#[test]
fn the_tuned_entry_shows_a_frequency_driver_that_the_firmware_keeps() {
    let mut plant = fit_plant();
    plant.write("proc/cpuinfo", &format!("{CPUINFO} hwp"));
    plant.write(
        &format!("{CPU}/cpu0/cpufreq/scaling_driver"),
        "intel_pstate",
    );
    plant.write(&format!("{CPU}/cpu4/cpufreq/scaling_governor"), "powersave");
    let parameters = &mut plant.plan.boot.kernel_parameters;
    parameters.push("intel_pstate=disable".into());

    plant.write("proc/cmdline", "quiet");
    assert_eq!(warnings(&plant), [] as [String; 0]);
    plant.write("proc/cmdline", "quiet intel_pstate=disable");
    let found = warnings(&plant);
    assert!(
        found.len() == 1 && found[0].contains("fullSpeed"),
        "{found:?}"
    );
}
