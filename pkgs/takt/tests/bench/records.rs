//! What a run notes, shows and stores while it goes on.

use std::fs;

use serde_json::{Map, Value};
use takt::bench::checkpoint::Checkpoints;
use takt::bench::counters::Counters;
use takt::bench::progress::Progress;
use takt::inspect::Inspection;
use takt::model::run::{Run, VcpuRun};
use takt::model::versioned;
use takt_report::logs::live::Live;
use takt_sys::cpuinfo::is_emulated;

use crate::{empty_machine, stored_run};

#[test]
fn every_tools_worst_case_is_seen_as_it_arrives() {
    for (text, expected) in [
        (
            include_str!("../fixtures/logs/latency-icount-hsg.out"),
            Some(2.155),
        ),
        (
            include_str!("../fixtures/logs/latency-icount-nodata.out"),
            None,
        ),
        (
            include_str!("../fixtures/logs/cyclictest-live.txt"),
            Some(230.0),
        ),
        (&stored_run().vcpus[1].stdout, Some(34.0)),
        (
            include_str!("../fixtures/logs/timerlat-hist.txt"),
            Some(412.0),
        ),
        (include_str!("../fixtures/logs/oslat.txt"), Some(4931.0)),
        ("max: inf NaN\n", None),
        (
            "T: 0 (  81) P:99 I:100 C:      0 Min:1000000 Act:    0 Avg:    0 Max:       0\n",
            None,
        ),
    ] {
        let mut live = Live::default();
        let seen = text.chars().filter_map(|it| live.feed(&it.to_string()));
        assert_eq!(seen.reduce(f64::max), expected, "{text}");
    }
}

#[test]
fn a_worst_case_that_rises_for_ever_takes_bounded_room() {
    let mut vcpu = VcpuRun::default();
    for step in 0..5000 {
        vcpu.note_worst(step.into(), step.into());
    }
    vcpu.note_worst(5000.0, 3.0);
    assert_eq!(vcpu.worst_so_far.len(), 1000);
    assert_eq!(vcpu.worst_so_far_us(), Some(4999.0));
}

#[test]
fn interrupts_are_counted_by_source_across_a_wrap() {
    let (_folder, machine) = empty_machine();
    let show = |card: u32, timer: u32| {
        let table = format!(
            "   CPU4  CPU5\n 30:  {card}  7  PCI-MSI 0-edge eth0\nLOC:  {timer}  1  Local timer interrupts\n\
             RES:  3  3  Rescheduling interrupts\nERR:  {card}\n"
        );
        fs::write(machine.path("/proc/interrupts"), table).unwrap();
    };
    let mut vcpus = stored_run().vcpus;
    show(10, u32::MAX - 4);
    let mut counters = Counters::start(&machine, &[]);
    // The card's count is reset on the way, as when its driver is bound anew.
    for (card, timer) in [(12, 5), (0, 105), (1, 105)] {
        show(card, timer);
        counters.update_interrupts(&mut vcpus);
    }
    let counted = vcpus.iter().map(|it| format!("{:?}", it.interrupts));
    let expected = [r#"Some({"30 eth0": 3, "LOC": 110})"#, "Some({})"];
    assert_eq!(counted.collect::<Vec<_>>(), expected);
}

#[test]
fn a_run_on_the_disk_is_incomplete_until_it_ends() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    let on_disk = || versioned::from_json::<Run>(&fs::read_to_string(&path).unwrap()).unwrap();
    let (mut checkpoints, mut run) = (Checkpoints::new(path.clone()), stored_run());
    for (elapsed_s, worst_us, stored_s) in [
        (3600.0, 5.0, 3600.0),
        (3630.0, 5.0, 3600.0),
        (3631.0, 80.0, 3631.0),
        (3691.0, 80.0, 3691.0),
    ] {
        run.elapsed_s = elapsed_s;
        run.vcpus[1].note_worst(elapsed_s, worst_us);
        checkpoints.offer(&run).unwrap();
        checkpoints.wait().unwrap();
        let stored = on_disk();
        assert_eq!(stored.elapsed_s, stored_s);
        assert_eq!(stored.worst_so_far_us(), Some(worst_us));
        assert!(stored.interruption.unwrap().contains("power failed"));
    }
    run.elapsed_s = 4000.0;
    checkpoints.offer(&run).unwrap();
    checkpoints.finish(&run).unwrap();
    assert_eq!(on_disk(), run);
}

#[test]
fn a_log_shows_each_new_worst_case_and_each_tenth() {
    let (mut progress, mut run) = (Progress::new(false), stored_run());
    let mut log = String::new();
    for second in 0..=100 {
        run.elapsed_s = second.into();
        let worst_us = match second {
            0 => None,
            1..30 => Some(12.0),
            _ => Some(41.5),
        };
        if let Some(worst_us) = worst_us {
            run.vcpus[1].note_worst(run.elapsed_s, worst_us);
        }
        log.extend(progress.update(&run));
    }
    let expected = [
        "0s of 10m, no figure yet",
        "1s of 10m, worst so far 12 µs of 40 µs",
        "30s of 10m, worst so far 41.5 µs, OVER 40 µs",
        "1m 30s of 10m, worst so far 41.5 µs, OVER 40 µs",
    ];
    assert_eq!(log.lines().map(str::trim).collect::<Vec<_>>(), expected);
    run.emulated = true;
    let line = Progress::new(true).update(&run).unwrap();
    assert!(
        line.starts_with('\r') && line.contains("(emulated)"),
        "{line}"
    );
}

#[test]
fn a_hypervisor_that_hides_its_flag_is_known_by_its_firmware() {
    let (_folder, machine) = empty_machine();
    fs::write(machine.path("/proc/cpuinfo"), "flags: fpu\n").unwrap();
    fs::create_dir_all(machine.path("/sys/class/dmi/id")).unwrap();
    for (vendor, expected) in [("Acme Controls", false), ("QEMU", true)] {
        fs::write(machine.path("/sys/class/dmi/id/sys_vendor"), vendor).unwrap();
        assert_eq!(is_emulated(&machine).unwrap(), expected, "{vendor}");
        let inspection = Inspection::of(&machine, None);
        assert_eq!(inspection.emulated, Some(expected), "{vendor}");
    }
}

#[test]
fn every_stored_version_opens_whole() {
    fn assert_within(stored: &Value, read: &Value) {
        match stored {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, it)| assert_within(it, &read[key])),
            Value::Array(items) => (0..)
                .zip(items)
                .for_each(|(index, it)| assert_within(it, &read[index])),
            _ => assert_eq!(stored, read),
        }
    }
    for text in [
        include_str!("../fixtures/run-v1.json"),
        include_str!("../fixtures/run-v2.json"),
    ] {
        let run: Run = versioned::from_json(text).unwrap();
        let mut stored: Map<String, Value> = serde_json::from_str(text).unwrap();
        stored.retain(|key, _| key != "format" && key != "version");
        assert_within(&stored.into(), &serde_json::to_value(run).unwrap());
    }
}
