//! Watching a made-up plant PC. What needs a real kernel is in checks/scenarios/metrics.py.

mod bundle;
mod disks;
mod last_run;
mod manual;
mod metrics;
#[allow(dead_code)]
#[path = "../host/plant.rs"]
mod plant;
mod prune;
mod update;

use std::fs::File;
use std::time::{Duration, SystemTime};

use assert_cmd::Command;
use serde_json::{Value, json};

use plant::{PLAN, Plant};

const RUNS: &str = "var/lib/takt/runs";

/// Booted, kept and running for an hour.
fn in_service() -> Plant {
    let plant = Plant::tuned();
    plant.write("run/takt/plan.json", PLAN);
    let gate = json!({"format": "takt-gate-state", "version": 1, "state": "kept", "detail": ""});
    plant.write("run/takt/gate.json", &gate.to_string());
    plant.link("run/booted-system", "/nix/store/HASH-nixos-system-a");
    plant.write("proc/uptime", "3600.20 9000.00");
    let status =
        "Cpus_allowed_list:\t4\nvoluntary_ctxt_switches:\t80\nnonvoluntary_ctxt_switches:\t7";
    plant.write("proc/900/task/905/status", status);
    plant.write("proc/900/task/905/schedstat", "3500000000000 2500000 87");
    plant.write("dev/cpu/0/msr", &("\0".repeat(0x34) + "\x2a\0\0\0\0\0\0\0"));
    plant
}

fn takt(plant: &Plant, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_takt"));
    command.args(arguments.split(' '));
    command.arg("--root").arg(plant.path(""));
    command
}

fn make_old(plant: &Plant, path: &str) {
    let week_ago = SystemTime::now() - Duration::from_secs(7 * 24 * 3600);
    let file = File::open(plant.path(path)).unwrap();
    file.set_modified(week_ago).unwrap();
}

/// A run that passes, from that day of January 2020. Returns its path.
fn store_run(plant: &Plant, day: u32, change: impl FnOnce(&mut Value)) -> String {
    let mut run: Value = serde_json::from_str(include_str!("../fixtures/run-v1.json")).unwrap();
    run["started_at"] = format!("2020-01-{day:02}T00:00:00Z").into();
    run["min_duration_s"] = 0.into();
    change(&mut run);
    let guest = run["guest"].as_str().unwrap();
    let path = format!("{RUNS}/202001{day:02}T000000Z-{guest}.json");
    plant.write(&path, &run.to_string());
    make_old(plant, &path);
    path
}
