//! Supervision and program updates, with this machine's programs standing in for the guest's.

mod evidence;
mod hangs;
mod header;
mod update_kind;

use takt::channel::health::{self, MEMORY_BYTES};
use takt::channel::memory::{self, Memory};
use takt::model::plan::Plan;
use takt_sys::Machine;
use tempfile::TempDir;

fn plan() -> Plan {
    Plan::from_json(include_str!("../fixtures/plan-v1-supervised.json")).unwrap()
}

fn fresh_memory() -> Memory {
    let file = memory::create("health", MEMORY_BYTES).unwrap();
    let memory = Memory::map(file, MEMORY_BYTES).unwrap();
    health::write_header(&memory);
    memory
}

fn empty_machine() -> (TempDir, Machine) {
    let root = TempDir::new().unwrap();
    std::fs::create_dir(root.path().join("proc")).unwrap();
    let machine = Machine::at(root.path()).unwrap();
    (root, machine)
}
