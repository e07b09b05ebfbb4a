//! What sysfs says of CPUs and their caches.

use serde::Serialize;
use takt_model::cpu_set::CpuSet;
use takt_sys::Machine;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cache {
    pub level: u8,
    /// `Data`, `Instruction` or `Unified`.
    pub kind: Option<String>,
    pub cpus: CpuSet,
    pub size_kib: Option<u64>,
}

pub(crate) fn cpu_list(machine: &Machine, path: &str) -> Option<CpuSet> {
    CpuSet::from_list(&machine.read(path).ok()?).ok()
}
