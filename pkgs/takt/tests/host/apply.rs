pub(crate) mod every_tuning;
mod partitions;

use serde_json::json;
use takt::model::finding::Finding;
use takt::model::plan::Plan;
use takt::tune;

use crate::plant::{PLAN, Plant};

#[test]
fn apply_sets_what_audit_reads() {
    let plant = Plant::tuned();
    plant.write("proc/sys/kernel/sched_rt_runtime_us", "950000");
    plant.write("sys/devices/virtual/workqueue/cpumask", "3f");
    plant.write("proc/irq/30/smp_affinity_list", "3-4");
    assert_eq!(plant.complaints().len(), 3);

    let applied = tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert!(applied.findings.iter().all(Finding::is_acceptable));
    assert!(plant.complaints().is_empty());
    assert_eq!(plant.read("proc/irq/30/smp_affinity_list"), "3");
}

#[test]
fn apply_does_not_touch_what_is_right() {
    let plant = Plant::tuned();
    tune::apply(&plant.machine(), &plant.plan).unwrap();
    let mask = plant.read("sys/devices/virtual/workqueue/writeback/cpumask");
    assert_eq!(mask, "00000000,0000002f");
}

#[test]
fn a_missing_knob_does_not_keep_the_others_from_being_set() {
    let mut plant = Plant::tuned();
    plant
        .plan
        .live
        .sysctls
        .insert("abi.no_such_knob".into(), "1".into());
    plant.write("proc/sys/vm/stat_interval", "1");

    let applied = tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert!(applied.refusals[0].to_string().contains("no_such_knob"));
    assert!(!applied.findings.iter().all(Finding::is_acceptable));
    assert_eq!(plant.read("proc/sys/vm/stat_interval"), "10");
}

fn with_data(path: &str) -> anyhow::Result<Plan> {
    let mut plan: serde_json::Value = serde_json::from_str(PLAN)?;
    let file = |id, path| json!([{"id": id, "path": path, "value": "7"}]);
    plan["live"]["writes"] = file("made.up", path);
    plan["boot"]["reads_back"] = file("parameter.up", "/sys/module/made/parameters/up");
    Plan::from_json(&plan.to_string())
}

#[test]
fn a_tuning_that_is_data_is_set_read_back_and_given_back() {
    let mut plant = Plant::tuned();
    let plain = std::mem::replace(&mut plant.plan, with_data("/sys/kernel/made_up").unwrap());
    plant.write("sys/kernel/made_up", "1");
    plant.write("sys/module/made/parameters/up", "1");
    assert_eq!(every_tuning::faults(&plant).len(), 2);

    tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert_eq!(plant.read("sys/kernel/made_up"), "7");
    assert!(every_tuning::only_failure(&plant).starts_with("parameter.up: expected 7, found 1"));

    tune::apply(&plant.machine(), &plain).unwrap();
    assert_eq!(plant.read("sys/kernel/made_up"), "1");
}

#[test]
fn data_reaches_no_file_but_the_kernels_settings() {
    for path in [
        "/etc/shadow",
        "/sys/../etc/shadow",
        "/proc/1/mem",
        "sys/x",
        "/system",
    ] {
        let refusal = with_data(path).unwrap_err().to_string();
        assert!(refusal.contains("under /sys or /proc/sys"), "{path}");
    }
}
