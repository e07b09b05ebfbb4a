//! An ordinary guest beside the real-time one.

use anyhow::{Result, ensure};
use serde::Serialize;
use takt_model::cpu_set::CpuSet;
use takt_model::guest::OVERHEAD_MIB;

use super::{HOST_MEMORY_MIB, LEAST_HOST_CORES, Suggestion};
use crate::inspect::topology::Topology;

/// What Windows 11 asks for.
const CORES: usize = 2;

#[derive(Debug, Serialize)]
pub(crate) struct Hmi {
    /// Empty if it shares the housekeeping CPUs.
    pub cpus: CpuSet,
    pub memory_mib: u64,
}

impl Hmi {
    pub(super) fn beside(rest: &Suggestion, topology: &Topology, memory_mib: u64) -> Result<Self> {
        let cores = topology.cores.iter().flatten();
        let spare: Vec<_> = cores
            .filter(|it| {
                it.is_subset(&rest.housekeeping) && Some(*it) != rest.interrupt_core.as_ref()
            })
            .skip(LEAST_HOST_CORES)
            .collect();
        let own = spare.get(..CORES).unwrap_or_default();
        let hmi = Self {
            cpus: own.iter().flat_map(|core| core.iter()).collect(),
            memory_mib,
        };
        let needed_mib = rest.guest_memory_mib + hmi.counted_mib() + HOST_MEMORY_MIB;
        let installed_mib = rest.machine_memory_mib.unwrap_or(needed_mib);
        ensure!(
            needed_mib <= installed_mib,
            "both guests and the host need {needed_mib} MiB, and it has {installed_mib} MiB; \
             lower --hmi-memory-mib, or add memory"
        );
        Ok(hmi)
    }

    pub(super) fn counted_mib(&self) -> u64 {
        self.memory_mib + OVERHEAD_MIB
    }

    pub(super) fn declaration(&self) -> Vec<String> {
        vec![
            r#"# For Windows, write flavor = "image" and realTime = false, as docs/hmi.md shows."#
                .into(),
            r#"flavor = "nixos";"#.into(),
            match self.cpus.is_empty() {
                true => "# It shares the host's CPUs, as no two cores are spare.".into(),
                false => format!(r#"cpus = "{}";"#, self.cpus),
            },
            format!("memoryMiB = {};", self.memory_mib),
        ]
    }
}
