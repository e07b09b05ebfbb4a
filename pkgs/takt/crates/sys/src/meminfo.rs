//! The machine's or a node's `meminfo`.

use anyhow::{Context, Result};

use crate::Machine;

pub const OF_MACHINE: &str = "/proc/meminfo";

/// A node's file has the node's name before each key.
pub fn kib(machine: &Machine, path: &str, key: &str) -> Result<u64> {
    let text = machine.read(path)?;
    let after_key = text.split_once(&format!("{key}:"));
    (after_key.and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()))
        .with_context(|| format!("{path} has no {key}"))
}

pub fn total_mib(machine: &Machine, path: &str) -> Result<u64> {
    Ok(kib(machine, path, "MemTotal")? >> 10)
}
