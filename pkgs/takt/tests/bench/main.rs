//! `takt bench`, as far as it needs no real kernel. The rest is in checks/scenarios/accept.py.

mod day;
mod exchanges;
mod records;
mod setup;

use std::fs;

use takt::model::run::Run;
use takt::model::versioned;
use takt_sys::Machine;
use tempfile::TempDir;

fn stored_run() -> Run {
    versioned::from_json(include_str!("../fixtures/run-v1.json")).unwrap()
}

fn empty_machine() -> (TempDir, Machine) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("proc")).unwrap();
    let machine = Machine::at(folder.path()).unwrap();
    (folder, machine)
}
