use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::json;

use crate::plant::{PLAN, Plant};
use crate::{in_service, takt};

pub(crate) type Series = BTreeMap<String, f64>;

/// As the timer takes them, by name without `takt_`.
pub(crate) fn metrics(plant: &Plant, status: i32) -> Series {
    let mut command = takt(plant, "metrics --stored-max-mib 2");
    command.arg("--out").arg(plant.path("out/takt.prom"));
    command
        .timeout(Duration::from_secs(60))
        .assert()
        .code(status);
    let text = plant.read("out/takt.prom");
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let parse = |line: &str| {
        let (name, value) = line
            .strip_prefix("takt_")
            .unwrap()
            .rsplit_once(' ')
            .unwrap();
        (name.to_owned(), value.parse().unwrap())
    };
    samples.map(parse).collect()
}

pub(crate) fn named<'a>(series: &'a Series, prefix: &str) -> Vec<(&'a str, f64)> {
    let rest = |(name, value): (&'a String, &f64)| Some((name.strip_prefix(prefix)?, *value));
    series.iter().filter_map(rest).collect()
}

pub(crate) fn failed_collectors(series: &Series) -> Vec<&str> {
    let all = named(series, "collector_success{collector=\"").into_iter();
    let failed = all.filter(|(_, value)| *value == 0.0);
    failed.map(|(it, _)| it.trim_end_matches("\"}")).collect()
}

/// Whoever opens it to read hangs, and so fails the test.
fn forbid(plant: &Plant, path: &str) {
    plant.write(path, "");
    fs::remove_file(plant.path(path)).unwrap();
    mkfifoat(CWD, plant.path(path), Mode::RWXU).unwrap();
}

fn place_on_die(plant: &Plant, die: &str, package: &str) {
    let topology = "sys/devices/system/cpu/cpu4/topology";
    plant.write(&format!("{topology}/die_cpus_list"), die);
    plant.write(&format!("{topology}/package_cpus_list"), die);
    plant.write(&format!("{topology}/physical_package_id"), package);
}

fn add_chip(plant: &Plant, number: u32, driver: &str, label: &str) -> String {
    let chip = format!("sys/class/hwmon/hwmon{number}");
    plant.write(&format!("{chip}/name"), driver);
    plant.write(&format!("{chip}/temp1_label"), label);
    plant.write(&format!("{chip}/temp1_input"), "61500");
    format!("{chip}/temp1_input")
}

#[test]
fn a_healthy_machine_gives_its_figures() {
    let series = metrics(&in_service(), 0);
    let vcpu = r#"{cpu="4",guest="plc",vcpu="0"}"#;
    for (name, value) in [
        ("audit_passed", 1.0),
        (r#"audit_findings{status="unknown"}"#, 0.0),
        (r#"audit_finding_left_out{id="guest.plc.agent"}"#, 1.0),
        (r#"guest_up{guest="plc"}"#, 1.0),
        (r#"guest_uptime_seconds{guest="plc"}"#, 3600.0),
        (r#"guest_restarts_total{guest="plc"}"#, 0.0),
        (r#"guest_latency_limit_seconds{guest="plc"}"#, 50e-6),
        (&format!("vcpu_involuntary_switches_total{vcpu}"), 7.0),
        (&format!("vcpu_run_queue_wait_seconds_total{vcpu}"), 0.0025),
        (&format!("vcpu_timeslices_total{vcpu}"), 87.0),
        ("smi_total", 42.0),
        (r#"gate_state{state="kept"}"#, 1.0),
        (r#"gate_state{state="on_trial"}"#, 0.0),
        ("system_staged", 0.0),
        ("stored_limit_bytes", 2097152.0),
    ] {
        assert_eq!(series.get(name), Some(&value), "{name} in {series:#?}");
    }
    assert_eq!(named(&series, "last_run"), []);
}

#[test]
fn drift_and_the_unknown_are_named_and_do_not_pass() {
    let plant = in_service();
    plant.write("sys/kernel/mm/ksm/run", "1");
    fs::remove_file(plant.path("proc/sys/vm/stat_interval")).unwrap();
    let series = metrics(&plant, 1);
    assert_eq!(series["audit_passed"], 0.0);
    assert_eq!(
        named(&series, "audit_finding_unmet"),
        [
            (r#"{id="memory.ksm",status="fail"}"#, 1.0),
            (r#"{id="sysctl.vm.stat_interval",status="unknown"}"#, 1.0)
        ]
    );
}

#[test]
fn what_cannot_be_read_replaces_the_good_figures_and_is_no_zero() {
    for (collector, path, content, lost) in [
        ("plan", "run/takt/plan.json", "{", "guest_up"),
        ("smi", "dev/cpu/0/msr", "", "smi_total"),
        ("gate", "run/takt/gate.json", "{", "gate_state"),
        ("guests", "proc/900/task/905/schedstat", "0 0 0", "vcpu_run"),
        ("interrupts", "proc/interrupts", "", "isolated_cpu"),
    ] {
        let plant = in_service();
        assert_ne!(named(&metrics(&plant, 0), lost), []);
        plant.write(path, content);
        let series = metrics(&plant, 1);
        assert_eq!(failed_collectors(&series), [collector]);
        assert_eq!(named(&series, lost), []);
    }
}

#[test]
fn a_crashed_guest_a_rollback_and_a_staged_system_show() {
    let plant = in_service();
    fs::remove_dir_all(plant.path("proc/900")).unwrap();
    let ends = json!({"format": "takt-guest-ends", "version": 1, "unasked": 3, "power_cuts": 1, "is_stopping": false});
    plant.write("run/takt/ends-plc.json", &ends.to_string());
    let trial = include_str!("../fixtures/trial-v1.json");
    plant.write("var/lib/takt/trials/000002.json", trial);
    fs::remove_file(plant.path("run/takt/gate.json")).unwrap();
    plant.link("nix/var/nix/profiles/system", "system-9-link");
    plant.link("nix/var/nix/profiles/system-9-link", "/nix/store/other");
    let series = metrics(&plant, 1);
    assert_eq!(series[r#"guest_up{guest="plc"}"#], 0.0);
    assert_eq!(series[r#"guest_restarts_total{guest="plc"}"#], 3.0);
    assert_eq!(series[r#"gate_state{state="on_trial"}"#], 1.0);
    assert_eq!(
        [series["gate_rolled_back"], series["system_staged"]],
        [1.0; 2]
    );
    assert_eq!(named(&series, "vcpu"), []);
}

#[test]
fn interrupts_are_those_of_the_isolated_cpu_and_their_names_stay_text() {
    let plant = in_service();
    let table = "CPU0 CPU4\n 30: 9 0 PCI-MSI a\"}\\\x1b\n 50: 1 2 PCI-MSIX vfio-msix[0](0000:03:00.0)\n\
                 CAL: 90 3 Function call interrupts\nLOC: 80 4 Local timer\nERR: 5";
    plant.write("proc/interrupts", table);
    assert_eq!(
        named(
            &metrics(&plant, 1),
            r#"isolated_cpu_interrupts_total{cpu="4",kind="#
        ),
        [
            (r#""card",source="50 vfio-msix[0](0000:03:00.0)"}"#, 2.0),
            (r#""device",source="30 a\"}\\\\u{1b}"}"#, 0.0),
            (r#""ipi",source="CAL"}"#, 3.0),
            (r#""timer",source="LOC"}"#, 4.0),
        ]
    );
}

#[test]
fn no_file_is_read_that_would_interrupt_an_isolated_cpu() {
    let plant = in_service();
    place_on_die(&plant, "4-5", "1");
    add_chip(&plant, 0, "coretemp", "Package id 0");
    plant.write("sys/class/hwmon/hwmon0/temp1_crit", "100000");
    forbid(&plant, "sys/class/hwmon/hwmon0/temp6_input");
    forbid(&plant, &add_chip(&plant, 1, "coretemp", "Package id 1"));
    forbid(&plant, &add_chip(&plant, 2, "acpitz", ""));
    add_chip(&plant, 3, "k10temp", "Tctl");
    forbid(&plant, "dev/cpu/4/msr");
    forbid(
        &plant,
        "sys/devices/system/cpu/cpu4/cpufreq/cpuinfo_cur_freq",
    );
    let uncore = "sys/devices/system/cpu/intel_uncore_frequency/package_01_die_00";
    forbid(&plant, &format!("{uncore}/max_freq_khz"));
    let mut plan: serde_json::Value = serde_json::from_str(PLAN).unwrap();
    plan["live"]["pin_uncore"] = true.into();
    plant.write("run/takt/plan.json", &plan.to_string());

    let series = metrics(&plant, 0);
    assert_eq!(series[r#"audit_finding_left_out{id="uncore"}"#], 1.0);
    assert_eq!(
        named(&series, "temperature_"),
        [
            (r#"celsius{chip="coretemp",sensor="Package id 0"}"#, 61.5),
            (r#"celsius{chip="k10temp",sensor="Tctl"}"#, 61.5),
            (
                r#"critical_celsius{chip="coretemp",sensor="Package id 0"}"#,
                100.0
            ),
        ]
    );
}

#[test]
fn a_package_that_begins_with_a_housekeeping_cpu_is_read() {
    let plant = in_service();
    place_on_die(&plant, "0-5", "0");
    add_chip(&plant, 0, "coretemp", "Package id 0");
    assert_eq!(named(&metrics(&plant, 0), "temperature_").len(), 1);
}
