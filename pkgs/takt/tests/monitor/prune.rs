use std::fs;

use serde_json::{Value, json};

use crate::plant::Plant;
use crate::{RUNS, in_service, make_old, store_run, takt};

const LEDGER: &str = "var/lib/takt/pruning.json";

fn prune(plant: &Plant, arguments: &str, status: i32) -> Value {
    let mut command = takt(plant, &format!("prune --json {arguments}"));
    serde_json::from_slice(&command.assert().code(status).get_output().stdout).unwrap()
}

fn with_limit_in_force() -> Plant {
    let plant = in_service();
    plant.write(LEDGER, include_str!("../fixtures/pruning-v1.json"));
    plant
}

fn store_trace(plant: &Plant, day: u32, size_kib: usize) -> String {
    let folder = format!("var/lib/takt/traces/202001{day:02}T000000Z-plc");
    plant.write(
        &format!("{folder}/trace.json"),
        include_str!("../fixtures/trace-v1.json"),
    );
    plant.write(&format!("{folder}/host.dat"), &"x".repeat(size_kib << 10));
    make_old(plant, &folder);
    folder
}

fn exist<const N: usize>(plant: &Plant, paths: &[String; N]) -> [bool; N] {
    paths.each_ref().map(|path| plant.path(path).exists())
}

#[test]
fn the_oldest_go_until_the_rest_fits_and_each_is_announced() {
    let plant = with_limit_in_force();
    let paths = [
        store_run(&plant, 2, |_| {}),
        store_trace(&plant, 3, 600),
        store_run(&plant, 4, |_| {}),
        store_trace(&plant, 5, 600),
        store_run(&plant, 6, |_| {}),
    ];
    let gone = json!([format!("/{}", paths[0]), format!("/{}", paths[1])]);
    assert_eq!(prune(&plant, "--max-mib 1 --dry-run", 0)["deleted"], gone);
    assert_eq!(exist(&plant, &paths), [true; 5]);

    let said = format!(
        "takt: deleting /{}\ntakt: deleting /{}\n",
        paths[0], paths[1]
    );
    takt(&plant, "prune --max-mib 1")
        .assert()
        .success()
        .stderr(said);
    assert_eq!(exist(&plant, &paths), [false, false, true, true, true]);
    assert!(plant.read(LEDGER).contains(r#""pruned": 5"#));
}

#[test]
fn evidence_stays_even_beyond_the_limit() {
    let plant = with_limit_in_force();
    let inherited = store_run(&plant, 1, |_| {});
    store_run(&plant, 2, |run| run["preset"] = "accept".into());
    store_run(&plant, 3, |run| run["elapsed_s"] = 172800.into());
    let tried = store_run(&plant, 4, |_| {});
    let mut trial: Value = serde_json::from_str(include_str!("../fixtures/trial-v1.json")).unwrap();
    trial["runs"] = json!([format!("/{tried}")]);
    plant.write("var/lib/takt/trials/000002.json", &trial.to_string());
    store_run(&plant, 5, |run| run["version"] = 99.into());
    let fresh = store_run(&plant, 6, |_| {});
    plant.write(&fresh, &plant.read(&fresh));
    let ordinary = store_run(&plant, 7, |_| {});
    for name in [
        "20200107T000000Z-plc-audit.json",
        "20200108T000000Z-plc-audit.json",
        "before.json",
    ] {
        plant.write(&format!("{RUNS}/{name}"), &plant.read(&inherited));
        make_old(&plant, &format!("{RUNS}/{name}"));
    }
    store_run(&plant, 9, |_| {});

    let outcome = prune(&plant, "--max-mib 0", 1);
    assert_eq!(outcome["deleted"], json!([format!("/{ordinary}")]));
    let spared = outcome["spared"].as_array().unwrap().iter();
    assert_eq!(
        spared.map(|it| &it["why"]).collect::<Vec<_>>(),
        [
            "it was stored before there was a limit",
            "it is an acceptance run",
            "it ran for 12 hours or more",
            "a trial rests on it",
            "takt cannot read it",
            "it is less than a day old",
            "takt did not name it",
            "it is the last of its guest or CPU",
            "it is the last of its guest or CPU",
            "takt did not name it",
        ]
    );
    assert_eq!(fs::read_dir(plant.path(RUNS)).unwrap().count(), 10);
}

#[test]
fn a_trial_from_before_a_reinstall_still_keeps_its_run() {
    let plant = with_limit_in_force();
    let runs = [2, 3, 4].map(|day| store_run(&plant, day, |_| {}));
    let trial =
        include_str!("../fixtures/trial-v1.json").replace("20261225T141818Z", "20200102T000000Z");
    plant.write("var/lib/takt/trials-of-installation-1/000002.json", &trial);
    prune(&plant, "--max-mib 0", 1);
    assert_eq!(exist(&plant, &runs), [true, false, true]);
}

#[test]
fn a_trace_that_was_renamed_stays() {
    let plant = with_limit_in_force();
    let kept = [1, 2].map(|day| {
        let folder = store_trace(&plant, day, 1);
        let renamed = format!("{folder}-keep");
        fs::rename(plant.path(&folder), plant.path(&renamed)).unwrap();
        renamed
    });
    prune(&plant, "--max-mib 0", 1);
    assert_eq!(exist(&plant, &kept), [true; 2]);
}

#[test]
fn an_upgrade_deletes_nothing_that_was_there_until_asked() {
    let plant = in_service();
    let old = [
        store_run(&plant, 1, |_| {}),
        store_trace(&plant, 2, 1),
        store_trace(&plant, 3, 1),
    ];
    prune(&plant, "--max-mib 0", 1);
    let new = [4, 5].map(|day| store_run(&plant, day, |_| {}));
    prune(&plant, "--max-mib 0", 1);
    assert_eq!(
        (exist(&plant, &old), exist(&plant, &new)),
        ([true; 3], [false, true])
    );
    prune(&plant, "--max-mib 0 --inherited", 1);
    assert_eq!(exist(&plant, &old), [false, false, true]);
}

#[test]
fn a_damaged_record_stops_all_deleting() {
    for record in [LEDGER, "var/lib/takt/trials/000001.json"] {
        let plant = with_limit_in_force();
        let runs = [2, 3].map(|day| store_run(&plant, day, |_| {}));
        plant.write(record, "{");
        let outcome = takt(&plant, "prune --max-mib 0").assert().code(2);
        assert!(String::from_utf8_lossy(&outcome.get_output().stderr).contains(record));
        assert_eq!(exist(&plant, &runs), [true; 2]);
    }
}

#[test]
fn the_first_pruning_deletes_even_if_its_ledger_cannot_be_written() {
    let plant = in_service();
    let runs = [2, 3, 4].map(|day| store_run(&plant, day, |_| {}));
    // No file can grow, as on a full disk.
    let script =
        r#"trap '' XFSZ; ulimit -f 0; exec "$0" prune --max-mib 0 --inherited --root "$1""#;
    let mut command = assert_cmd::Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_takt")]);
    command.arg(plant.path("")).assert().code(1);
    assert_eq!(exist(&plant, &runs), [false, false, true]);
    assert!(!plant.path(LEDGER).exists());
}

#[test]
fn the_limit_is_at_most_half_of_the_disk() {
    let plant = in_service();
    store_run(&plant, 1, |_| {});
    let disk = rustix::fs::statvfs(plant.path(RUNS)).unwrap();
    let outcome = prune(&plant, &format!("--max-mib {}", u32::MAX), 0);
    // The size of a disk in a pool changes as the pool fills.
    let share = outcome["limit_bytes"].as_f64().unwrap() / (disk.f_blocks * disk.f_frsize) as f64;
    assert!((0.49..0.51).contains(&share), "{share}");
}
