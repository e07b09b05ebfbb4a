//! The findings and metrics on room and on the way back.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use takt::audit::Audit;
use takt::model::finding::Status;
use takt_sys::Machine;
use takt_sys::recording::Recording;

use crate::in_service;
use crate::metrics::{metrics, named};
use crate::plant::Plant;

const SYSTEM: &str = "nix/store/HASH-nixos-system-a";
const COPY: &str = "boot/EFI/takt/kernel.efi";
const ENTRY: &str = "boot/loader/entries/takt-last-good-for-nixos-1.conf";
const CONFIG: &str = "boot/loader/loader.conf";

fn with_way_back() -> Plant {
    let plant = in_service();
    plant.write(&format!("{SYSTEM}/init"), "");
    plant.write(&format!("{SYSTEM}/kernel"), "a kernel");
    plant.write(COPY, "a kernel");
    plant.write(
        ENTRY,
        &format!("linux /EFI/takt/kernel.efi\noptions init=/{SYSTEM}/init"),
    );
    plant.write(CONFIG, "preferred nixos-1.conf\ndefault *nixos-1.conf");
    plant
}

#[test]
fn having_no_way_back_is_a_finding_and_a_metric() {
    assert_eq!(metrics(&with_way_back(), 0)["gate_way_back"], 1.0);
    for (file, rest) in [(COPY, "a ker"), (ENTRY, ""), (CONFIG, "default nixos-*")] {
        let plant = with_way_back();
        plant.write(file, rest);
        let series = metrics(&plant, 1);
        assert_eq!(series["gate_way_back"], 0.0, "{file}");
        let unmet = named(&series, "audit_finding_unmet");
        assert_eq!(unmet, [(r#"{id="gate.way-back",status="fail"}"#, 1.0)]);
    }
}

#[test]
fn a_first_trial_needs_no_way_back() {
    let plant = with_way_back();
    plant.write(ENTRY, "");
    std::fs::remove_file(plant.path("run/takt/gate.json")).unwrap();
    assert_eq!(metrics(&plant, 0)["gate_way_back"], 0.0);
}

#[test]
fn a_disk_is_filling_up_below_a_tenth_or_two_gib() {
    let plan = Plant::tuned().plan;
    for (size_mib, free_mib, is_read_only, status) in [
        (1000, 100, false, Status::Pass),
        (1000, 99, false, Status::Fail),
        (900_000, 2048, false, Status::Pass),
        (900_000, 2047, false, Status::Fail),
        (1000, 0, true, Status::Fail),
    ] {
        let space: Value = json!({"size_bytes": size_mib * (1u64 << 20), "free_bytes": free_mib * (1u64 << 20), "is_read_only": is_read_only});
        let answers = BTreeMap::from([("the room on the data disk".into(), Ok(space))]);
        let machine = Machine::replaying(Recording {
            answers,
            ..Recording::default()
        });
        let mut findings = Audit::of(&machine, &plan).findings;
        findings.retain(|it| it.id.starts_with("disk."));
        assert_eq!(
            (findings.len(), &*findings[0].id, findings[0].status),
            (1, "disk.data", status)
        );
        assert_eq!(findings[0].to_string().contains("read-only"), is_read_only);
    }
}
