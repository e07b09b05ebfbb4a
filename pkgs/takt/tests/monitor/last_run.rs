//! Which run the metrics call the last.

use std::fs;

use takt_sys::{run_order, runs};

use crate::metrics::{Series, failed_collectors, metrics, named};
use crate::plant::Plant;
use crate::{RUNS, in_service, make_old, store_run, takt};

const PASS: &str = r#""pass"}"#;
const FAIL: &str = r#""fail"}"#;

fn verdict(series: &Series) -> String {
    let all = named(series, r#"last_run_verdict{guest="plc",verdict="#).into_iter();
    all.filter(|it| it.1 == 1.0).map(|it| it.0).collect()
}

/// As takt stores it while its clock says that year; an older takt gives it no order.
fn store(plant: &Plant, year: &str, passes: bool, is_ordered: bool) -> String {
    let scratch = plant.path(&store_run(plant, 28, |_| {}));
    let mut run = runs::read(&scratch).unwrap();
    fs::remove_file(scratch).unwrap();
    run.started_at = format!("{year}-01-02T00:00:00Z");
    run.max_latency_us = if passes { 50.0 } else { 0.1 };
    run.order = is_ordered.then(|| run_order::next(&plant.machine()));
    let path = runs::unused_path(&plant.path(RUNS), &run);
    runs::store(&path, &run).unwrap();
    let path = format!("{RUNS}/{}", path.file_name().unwrap().display());
    make_old(plant, &path);
    path
}

#[test]
fn the_last_run_is_the_guests_own_and_no_older_pass_stands_in_for_it() {
    let plant = in_service();
    store_run(&plant, 1, |_| {});
    store_run(&plant, 8, |run| {
        run["version"] = 3.into();
        run["method"]["tool"] = "irq_response".into();
    });
    store_run(&plant, 7, |run| {
        run["version"] = 4.into();
        run["method"]["tool"] = "ethercat".into();
    });
    store_run(&plant, 9, |run| {
        run["guest"] = "plc-2".into();
        run["max_latency_us"] = 0.1.into();
    });
    let series = metrics(&plant, 0);
    assert_eq!(verdict(&series), r#""pass"}"#);
    let started_s = series[r#"last_run_start_timestamp_seconds{guest="plc"}"#];
    assert_eq!(started_s, 1577836800.0);
    assert!((1e-6..50e-6).contains(&series[r#"last_run_max_latency_seconds{guest="plc"}"#]));

    store_run(&plant, 2, |run| run["emulated"] = true.into());
    assert_eq!(verdict(&metrics(&plant, 0)), r#""inconclusive"}"#);
    let last = store_run(&plant, 3, |run| run["max_latency_us"] = 0.1.into());
    assert_eq!(verdict(&metrics(&plant, 0)), r#""fail"}"#);
    plant.write(&last, "{");
    let series = metrics(&plant, 1);
    assert_eq!(failed_collectors(&series), ["runs"]);
    assert_eq!(verdict(&series), "");
}

#[test]
fn no_date_changes_which_run_is_the_last_and_pruning_leaves_it() {
    let plant = in_service();
    store(&plant, "2199", false, false);
    for (year, passes) in [
        ("2026", true),
        ("2099", false),
        ("1980", true),
        ("2098", true),
        ("2026", false),
    ] {
        store(&plant, year, passes, true);
        takt(&plant, "prune --max-mib 0 --inherited")
            .assert()
            .code(1);
        assert_eq!(
            verdict(&metrics(&plant, 0)),
            if passes { PASS } else { FAIL },
            "{year}"
        );
    }
}

#[test]
fn where_an_older_takts_dates_are_impossible_no_pass_hides_a_failure() {
    for (passed, failed) in [("2099", "2026"), ("2026", "1980"), ("2026", "2099")] {
        let plant = in_service();
        store(&plant, passed, true, false);
        store(&plant, failed, false, false);
        takt(&plant, "prune --max-mib 0 --inherited")
            .assert()
            .code(1);
        assert_eq!(verdict(&metrics(&plant, 0)), FAIL, "{passed} {failed}");
    }
}

#[test]
fn a_run_counts_under_any_name_and_other_files_do_not() {
    for name in ["spike.json", "00-spike", "20190101T000000Z-hmi.json"] {
        let plant = in_service();
        let older = store(&plant, "2021", true, false);
        let failed = store(&plant, "2022", false, false);
        fs::rename(plant.path(&failed), plant.path(&format!("{RUNS}/{name}"))).unwrap();
        fs::copy(
            plant.path(&older),
            plant.path(&format!("{RUNS}/z-copy.json")),
        )
        .unwrap();
        plant.write(&format!("{RUNS}/audit.json"), r#"{"format": "takt-audit"}"#);
        plant.write(&format!("{RUNS}/notes.txt"), "BIOS 1.4");
        plant.write(&format!("{RUNS}/.tmpAbCdEf"), "{");
        assert_eq!(verdict(&metrics(&plant, 0)), FAIL, "{name}");
    }
}

#[test]
fn a_damaged_run_stops_mattering_with_the_next_one() {
    let plant = in_service();
    store(&plant, "2021", true, true);
    let damaged = store(&plant, "2022", false, true);
    let text = plant.read(&damaged);
    for rest in [&text[..text.len() / 2], ""] {
        plant.write(&damaged, rest);
        assert_eq!(failed_collectors(&metrics(&plant, 1)), ["runs"]);
    }
    store(&plant, "2023", true, true);
    assert_eq!(verdict(&metrics(&plant, 0)), PASS);
}
