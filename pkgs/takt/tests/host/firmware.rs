//! Firmware that keeps a setting to itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use takt::model::finding::Status;
use takt::tune;

use crate::apply::every_tuning::{POLICY, faults, fully_tuned, only_failure, status_of};
use crate::pc::CPU;
use crate::plant::CARD;

#[test]
fn links_are_judged_and_woken_without_the_aspm_policy() {
    let mut plant = fully_tuned();
    plant.write(POLICY, "[default] performance powersave");
    fs::set_permissions(plant.path(POLICY), fs::Permissions::from_mode(0o444)).unwrap();
    assert_eq!(status_of(&plant, "pcie.aspm"), Status::Pass);

    let state = format!("{CARD}/link/l1_aspm");
    plant.write(&state, "1");
    assert!(only_failure(&plant).ends_with("found l1_aspm of 0000:03:00.0"));
    let applied = tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert!(applied.refusals.is_empty() && faults(&plant).is_empty());

    plant.plan.live.disable_aspm = false;
    let applied = tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert!(applied.unrestored.is_empty());
    assert_eq!(plant.read(&state), "1");
}

#[test]
fn the_link_to_a_cards_bridge_counts_too() {
    let plant = fully_tuned();
    let bridge = "sys/bus/pci/devices/0000:02:00.0";
    plant.write(&format!("{bridge}/link/l0s_aspm"), "1");
    assert_eq!(faults(&plant), []);
    fs::rename(
        plant.path(CARD),
        plant.path(&format!("{bridge}/0000:03:00.0")),
    )
    .unwrap();
    plant.link(CARD, "0000:02:00.0/0000:03:00.0");
    assert!(only_failure(&plant).ends_with("found l0s_aspm of 0000:02:00.0"));
}

#[test]
fn hwp_that_the_firmware_enabled_passes_while_the_frequency_is_held() {
    let plant = fully_tuned();
    plant.write("proc/cpuinfo", "vendor_id : GenuineIntel\nflags : est hwp");
    for driver in ["intel_pstate", "intel_cpufreq"] {
        plant.write(&format!("{CPU}/cpu0/cpufreq/scaling_driver"), driver);
        assert_eq!(faults(&plant), []);
    }
    let set = |file, value| plant.write(&format!("{CPU}/cpu4/cpufreq/scaling_{file}"), value);
    set("governor", "powersave");
    set("max_freq", "2500000");
    for (least, status) in [("2500000", Status::Pass), ("800000", Status::Fail)] {
        set("min_freq", least);
        assert_eq!(status_of(&plant, "cpu.frequency-driver"), status);
    }
    assert!(
        faults(&plant)[0]
            .remedy
            .as_ref()
            .unwrap()
            .contains("Speed Shift")
    );
}

#[test]
fn turbo_that_linux_cannot_turn_off_fails() {
    let plant = fully_tuned();
    for flag in ["ida", "cpb"] {
        plant.write(
            "proc/cpuinfo",
            &format!("vendor_id : GenuineIntel\nflags : {flag}"),
        );
        let boost = format!("{CPU}/cpufreq/boost");
        plant.write(&boost, "0");
        assert_eq!(faults(&plant), []);
        fs::remove_file(plant.path(&boost)).unwrap();
        assert!(only_failure(&plant).starts_with("cpu.turbo: expected no turbo, found the CPU"));
    }
}
