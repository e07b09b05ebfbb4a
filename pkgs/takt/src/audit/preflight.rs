//! Every reason why a guest cannot start. Nothing is changed.

use anyhow::{Result, ensure};
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;

use super::boot;
use crate::guest::{memory, screen, taps, vfio};

pub fn check(machine: &Machine, plan: &Plan, guest: &Guest) -> Result<()> {
    ensure!(
        machine.has("/sys/class/misc/kvm"),
        "KVM is not available, and takt never emulates a guest; \
         turn on VT-x or SVM in the firmware, and correct takt.machine.vendor"
    );
    if guest.pinned {
        let isolation = boot::isolation(machine, &plan.boot);
        ensure!(
            isolation.is_acceptable(),
            "{isolation}; correct takt.machine.cpus, and reboot"
        );
    }
    memory::ensure_free(machine, guest)?;
    if let Some(file) = guest
        .screen_password_file
        .as_ref()
        .filter(|_| machine.is_live())
    {
        screen::password_in(file)?;
    }
    vfio::check(machine, plan, guest)?;
    taps::check_bridges(machine, guest)
}
