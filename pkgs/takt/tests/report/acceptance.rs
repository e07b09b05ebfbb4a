//! `takt acceptance` passes a machine only if every part of it was measured, and passed.

use std::fs;

use serde_json::{Value, json};

use crate::{RUN_V1, log};

/// Of a machine with two guests.
fn run_of(guest: &str) -> Value {
    let mut run: Value = serde_json::from_str(RUN_V1).unwrap();
    let declared = json!({"cpus": [4, 5], "flavor": "preempt-rt", "memory_mib": 1024, "pci": []});
    run["plan"] = json!({"guests": {"plc": declared, "drive": declared}});
    run["guest"] = json!(guest);
    run["environment"]["identity"] = json!({"customer": "Bakery", "order": "A-1"});
    run
}

fn accept(runs: &[Value], flags: &[&str]) -> (Option<i32>, Value, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    takt.current_dir(&folder)
        .args(["acceptance", "--json", "--html", "page.html"]);
    for (number, run) in runs.iter().enumerate() {
        let file = folder.path().join(format!("{number}.json"));
        fs::write(&file, run.to_string()).unwrap();
        takt.arg(file);
    }
    let done = takt.args(flags).output().unwrap();
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(!page.contains(folder.path().to_str().unwrap()));
    (
        done.status.code(),
        serde_json::from_slice(&done.stdout).unwrap(),
        page,
    )
}

#[test]
fn flags_fill_in_and_override_the_declaration() {
    let flags = ["--order", "A-2", "--serial-number", "<7>"];
    let (status, found, page) = accept(&[run_of("plc"), run_of("drive")], &flags);
    assert_eq!((status, &found["reasons"]), (Some(0), &json!([])));
    let named = ["customer", "order", "serial_number", "tester"].map(|it| found[it].as_str());
    assert_eq!(named, [Some("Bakery"), Some("A-2"), Some("<7>"), None]);
    assert!(page.contains("Timer of guest drive") && !page.contains("<7>"));
}

#[test]
fn no_gap_passes() {
    for (pointer, value, verdict, reason) in [
        (
            "/guest",
            json!("plc"),
            "inconclusive",
            "drive has no run of its timer",
        ),
        (
            "/loads",
            json!([]),
            "inconclusive",
            "drive has no run of its timer",
        ),
        ("/plan", json!(null), "inconclusive", "which guests"),
        (
            "/plan/guests/plc",
            json!({"ethercat": {}}),
            "inconclusive",
            "plc has no run of its bus",
        ),
        (
            "/environment/plan_sha256",
            json!("1"),
            "inconclusive",
            "changed between",
        ),
        (
            "/environment/system",
            json!("b"),
            "inconclusive",
            "changed between",
        ),
        (
            "/environment/installation",
            json!("b"),
            "inconclusive",
            "one installed PC",
        ),
        ("/emulated", json!(true), "inconclusive", "emulated"),
        (
            "/max_latency_us",
            json!(30),
            "fail",
            "Timer of guest drive: the worst latency",
        ),
    ] {
        let mut changed = run_of("drive");
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        changed.pointer_mut(parent).unwrap()[key] = value;
        let (status, found, page) = accept(&[changed, run_of("plc")], &[]);
        assert_eq!(
            (status, found["verdict"].as_str()),
            (Some(1), Some(verdict)),
            "{pointer}"
        );
        assert!(
            found["reasons"].to_string().contains(reason) && page.contains(reason),
            "{pointer}"
        );
    }
}

#[test]
fn a_log_is_refused() {
    let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
    let done = takt
        .args(["acceptance", "-"])
        .write_stdin(log("latmus.txt"))
        .assert()
        .code(2);
    assert!(String::from_utf8_lossy(&done.get_output().stderr).contains("is a log"));
}
