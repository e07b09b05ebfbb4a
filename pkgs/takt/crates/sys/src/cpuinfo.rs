//! The first processor in /proc/cpuinfo.

use anyhow::{Context, Result};

use crate::Machine;
use crate::threads::field;

pub fn value(machine: &Machine, key: &str) -> Result<String> {
    let text = machine.read("/proc/cpuinfo")?;
    let value = field(&text, key).with_context(|| format!("/proc/cpuinfo has no {key:?}"))?;
    Ok(value.to_owned())
}

pub fn has_flag(machine: &Machine, flag: &str) -> Result<bool> {
    Ok(value(machine, "flags")?.split(' ').any(|word| word == flag))
}

/// Whether this is itself a virtual machine, so that its timing says nothing about hardware.
/// A hypervisor can hide its CPU flag, and then the firmware may still name it.
pub fn is_emulated(machine: &Machine) -> Result<bool> {
    const NAMES: [&str; 7] = [
        "QEMU",
        "Bochs",
        "VMware",
        "VirtualBox",
        "Parallels",
        "HVM domU",
        "Virtual Machine",
    ];
    let names_one = |file: &str| {
        let text = machine.read(format!("/sys/class/dmi/id/{file}"));
        text.is_ok_and(|text| NAMES.iter().any(|name| text.contains(name)))
    };
    Ok(has_flag(machine, "hypervisor")? || names_one("sys_vendor") || names_one("product_name"))
}
