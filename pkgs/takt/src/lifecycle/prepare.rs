//! What must hold before QEMU starts. Everything is checked before any device is touched.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use anyhow::{Context, Result, ensure};
use takt_model::guest::OVERHEAD_MIB;
use takt_model::plan::Plan;
use takt_sys::paths::GUESTS_FOLDER;
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, nixos};

use crate::audit::preflight;
use crate::guest::{taps, unit_name, user, vfio};

/// Without `own_user`, QEMU will run as the user that all guests' files belong to.
pub fn prepare(machine: &Machine, plan: &Plan, name: &str, own_user: bool) -> Result<()> {
    let guest = plan.any_guest(name)?;
    vfio::await_host_network(machine, guest);
    taps::await_bridges(machine, guest);
    preflight::check(machine, plan, guest)?;
    ensure!(
        machine.link_target(&guest.runner_link).as_ref() == Some(&guest.runner),
        "{} does not lead to the active plan's guest; make room on the disk, and run 'takt apply'",
        guest.runner_link.display()
    );
    // systemd has made this folder for that user.
    let folder = guest.runtime_folder();
    let owner = (machine.path(folder).metadata()).with_context(|| {
        format!(
            "cannot read {}; start the guest with systemctl",
            folder.display()
        )
    })?;
    share_kvm(machine, owner.gid()).context("cannot give /dev/kvm to QEMU's group")?;
    if plan.ordinary_guests.contains_key(name) {
        let limit = format!("MemoryMax={}M", guest.memory_mib + OVERHEAD_MIB);
        nixos::systemctl(&["set-property", "--runtime", &unit_name(name), &limit])?;
    }
    // Only what exists can be hidden from this guest. systemd gives each to its user.
    for (other, _) in plan.all_guests() {
        warn_on_error(
            fs::create_dir_all(machine.path(GUESTS_FOLDER).join(other)).map_err(Into::into),
        );
    }
    let uid = match own_user && user::is_expected_by(guest) {
        true => user::uid_of(plan, name),
        false => owner.uid(),
    };
    taps::create(machine, guest, uid)?;
    vfio::hand_over(machine, guest, uid, owner.gid())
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
