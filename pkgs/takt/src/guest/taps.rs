//! The host's ends of a guest's network ports.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_model::guest::Interface;
use takt_model::plan::Guest;
use takt_sys::network::INTERFACES;
use takt_sys::{Machine, programs, wait};

const BRIDGE_TIMEOUT: Duration = Duration::from_secs(30);

fn ip(arguments: &[&str]) -> Result<()> {
    programs::quietly(Command::new("ip").args(arguments)).map(drop)
}

pub(crate) fn check_bridges(machine: &Machine, guest: &Guest) -> Result<()> {
    for Interface { bridge, .. } in &guest.interfaces {
        ensure!(
            machine.has(format!("{INTERFACES}/{bridge}/bridge")),
            "the host has no bridge {bridge}; declare it in networking.bridges"
        );
    }
    Ok(())
}

/// The host's network comes up beside the guest. `check_bridges` has the last word.
pub(crate) fn await_bridges(machine: &Machine, guest: &Guest) {
    let pause = Duration::from_millis(250);
    let _ = wait::retry(BRIDGE_TIMEOUT, pause, || check_bridges(machine, guest));
}

pub(crate) fn create(machine: &Machine, guest: &Guest, uid: u32) -> Result<()> {
    remove(machine, guest)?;
    let user = uid.to_string();
    let [a, b, c, d] = guest.vsock_cid.to_be_bytes();
    for (index, Interface { tap, bridge }) in guest.interfaces.iter().enumerate() {
        // A bridge takes the lowest address among its ports, so this one is high.
        let mac = format!("fe:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{index:02x}");
        ip(&["tuntap", "add", "dev", tap, "mode", "tap", "user", &user])
            .and_then(|()| {
                ip(&[
                    "link", "set", "dev", tap, "address", &mac, "master", bridge, "up",
                ])
            })
            .with_context(|| format!("cannot plug {tap} into {bridge}"))?;
    }
    Ok(())
}

pub(crate) fn remove(machine: &Machine, guest: &Guest) -> Result<()> {
    for Interface { tap, .. } in &guest.interfaces {
        if machine.has(format!("{INTERFACES}/{tap}/tun_flags")) {
            ip(&["link", "delete", "dev", tap]).with_context(|| format!("cannot remove {tap}"))?;
        }
    }
    Ok(())
}
