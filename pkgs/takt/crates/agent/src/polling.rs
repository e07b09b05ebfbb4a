//! What a polling guest needs beyond its kernel parameters.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_sys::{Machine, fair_server};

pub(crate) const TICKLESS_VCPUS: &str = "/sys/devices/system/cpu/nohz_full";

/// Without a tick the fair server cannot see that an ordinary thread has run, and would interrupt
/// it each second to let it run.
pub fn prepare(machine: &Machine) -> Result<()> {
    for vcpu in CpuSet::from_list(&machine.read(TICKLESS_VCPUS)?)?.iter() {
        // Writing takes the vCPU for a moment, and after a restart of the agent a cycle may have it.
        if machine.read(fair_server::runtime_file(vcpu))? != "0" {
            fair_server::write_runtime(machine, vcpu, "0")?;
        }
    }
    Ok(())
}
