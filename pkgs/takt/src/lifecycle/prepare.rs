//! What must hold before QEMU starts. Everything is checked before any device is touched.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use anyhow::{Context, Result, ensure};
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;

use crate::audit::preflight;
use crate::guest::{taps, vfio};

pub fn prepare(machine: &Machine, plan: &Plan, guest: &Guest) -> Result<()> {
    vfio::await_host_network(machine, guest);
    taps::await_bridges(machine, guest);
    preflight::check(machine, plan, guest)?;
    ensure!(
        machine.link_target(&guest.runner_link).as_ref() == Some(&guest.runner),
        "{} does not lead to the active plan's guest; make room on the disk, and run 'takt apply'",
        guest.runner_link.display()
    );
    // systemd has made this folder for the user that QEMU will run as.
    let folder = guest.runtime_folder();
    let owner = (machine.path(folder).metadata()).with_context(|| {
        format!(
            "cannot read {}; start the guest with systemctl",
            folder.display()
        )
    })?;
    share_kvm(machine, owner.gid()).context("cannot give /dev/kvm to QEMU's group")?;
    taps::create(machine, guest, owner.uid())?;
    vfio::hand_over(machine, guest, owner.uid(), owner.gid())
}

/// The kernel makes the node for root alone. udev changes that, but no unit waits for it.
fn share_kvm(machine: &Machine, gid: u32) -> Result<()> {
    let node = machine.path("/dev/kvm");
    if node.metadata().is_ok_and(|it| it.mode() & 0o077 == 0) {
        chown(&node, None, Some(gid))?;
        fs::set_permissions(&node, Permissions::from_mode(0o660))?;
    }
    Ok(())
}
