//! The USB devices of guests. QEMU finds one again after each replugging, but the kernel makes its
//! new node for root.

use std::os::unix::fs::{MetadataExt, chown};

use anyhow::{Context, Result};
use takt_model::guest::UsbDevice;
use takt_model::plan::Plan;
use takt_sys::Machine;

use super::user;

const DEVICES: &str = "/sys/bus/usb/devices";

/// Each declared device that is plugged in: its node, and the first guest that declares it.
pub fn claims<'a>(machine: &Machine, plan: &'a Plan) -> Vec<(String, &'a str)> {
    if plan.all_guests().all(|(_, guest)| guest.usb.is_empty()) {
        return Vec::new();
    }
    // The kernel has all of these in memory. An interface has none, nor a device that has just left.
    let claim = |port: String| {
        let read = |file| machine.read(format!("{DEVICES}/{port}/{file}")).ok();
        let node = format!(
            "/dev/bus/usb/{:0>3}/{:0>3}",
            read("busnum")?,
            read("devnum")?
        );
        let id = format!("{}:{}", read("idVendor")?, read("idProduct")?);
        let names = [UsbDevice::Id(id), UsbDevice::Port(port)];
        let (owner, _) =
            (plan.all_guests()).find(|(_, guest)| names.iter().any(|it| guest.usb.contains(it)))?;
        Some((node, owner.as_str()))
    };
    let ports = machine.list(DEVICES).unwrap_or_default();
    ports.into_iter().filter_map(claim).collect()
}

/// Writes only what is wrong.
pub(crate) fn hand_over(machine: &Machine, plan: &Plan) -> Result<()> {
    for (node, name) in claims(machine, plan) {
        let (path, uid) = (machine.path(&node), user::uid_of(plan, name));
        if path.metadata().is_ok_and(|it| it.uid() != uid) {
            chown(path, Some(uid), None)
                .with_context(|| format!("cannot give {node} to {name}"))?;
        }
    }
    Ok(())
}
