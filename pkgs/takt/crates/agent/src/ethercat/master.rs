//! Handing the port to IgH's master, and taking it back.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use takt_sys::pci::Device;
use takt_sys::{Machine, files, programs};

use super::port::{self, IGH_MODULE, PORTS};

/// Names the card while IgH's own driver has it, and Linux therefore has no port.
const TAKEN_CARD: &str = "/run/takt-ethercat-card";

fn modprobe(arguments: &[&str]) -> Result<()> {
    programs::quietly(Command::new("modprobe").args(arguments)).map(drop)
}

/// IgH's own drivers bear the names of Linux' drivers, and take the card from them.
pub fn start(machine: &Machine, name: &str, is_native: bool) -> Result<()> {
    port::ensure_free(machine, name)?;
    let address = port::read(machine, name, "address")?;
    modprobe(&["ec_master", &format!("main_devices={address}")])?;
    if !is_native {
        return modprobe(&["ec_generic"]);
    }
    let card = machine.link_name(format!("{PORTS}/{name}/device"));
    let card = Device::at(machine, &card.context("the port is on no card")?);
    let driver = format!("ec_{}", card.driver().unwrap_or_default());
    modprobe(&[&driver]).with_context(|| {
        format!(
            "IgH has no driver {driver} for this kernel; use another card, or on PREEMPT_RT \
             ethercat.driver = \"generic\""
        )
    })?;
    files::write_atomically(&machine.path(TAKEN_CARD), &card.address)?;
    card.bind_to(Some(&driver))
}

/// A program that takes the master before it has found the slaves keeps it from looking, and finds
/// no output. A link takes seconds, and slaves may get their power later, so this has no limit.
pub fn await_slaves(wanted: usize) -> Result<()> {
    let mut told = None;
    loop {
        let found = programs::quietly(Command::new("ethercat").arg("slaves"))?
            .lines()
            .count();
        if found >= wanted {
            return Ok(());
        }
        if told.replace(found) != Some(found) {
            eprintln!("takt: waiting for the bus, on which {found} of {wanted} slaves answer");
        }
        sleep(Duration::from_millis(500));
    }
}

/// Also after a start that failed half way.
pub fn stop(machine: &Machine, name: &str) -> Result<()> {
    if !machine.has(IGH_MODULE) {
        return Ok(());
    }
    // Unloading fails while a program uses the master. Unbinding would pull the card from under it.
    for module in machine.list(format!("{IGH_MODULE}/holders"))? {
        programs::quietly(Command::new("rmmod").arg(module))?;
    }
    programs::quietly(Command::new("rmmod").arg("ec_master"))?;
    if let Some(address) = machine.read_if_present(TAKEN_CARD)? {
        Device::at(machine, &address).bind_to(None)?;
        files::remove(&machine.path(TAKEN_CARD))?;
    }
    port::tune(machine, name)
}
