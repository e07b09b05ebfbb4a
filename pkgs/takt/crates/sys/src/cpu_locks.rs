//! Lock files for the CPUs that a benchmark uses. A lock ends with its process, however that ends.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::paths::CPU_LOCKS_FOLDER;
use crate::{Machine, files};

pub fn take(machine: &Machine, name: &str, what: &str) -> Result<File> {
    files::try_lock(&machine.path(CPU_LOCKS_FOLDER).join(name))?
        .with_context(|| format!("another benchmark is using {what}; wait for it to end"))
}

/// A file of its own, because a look at it holds it for a moment.
pub fn mark_as_measuring_on_host(machine: &Machine, cpu: u32) -> Result<File> {
    files::lock(&host_mark(machine, cpu))
}

fn host_mark(machine: &Machine, cpu: u32) -> PathBuf {
    machine
        .path(CPU_LOCKS_FOLDER)
        .join(format!("host-cpu{cpu}"))
}

/// Whether a tool's thread belongs on this CPU, so that nothing may move it away.
pub fn is_measuring_on_host(machine: &Machine, cpu: u32) -> bool {
    let is_held = || files::is_locked(&host_mark(machine, cpu));
    if !machine.was_live() && machine.has(CPU_LOCKS_FOLDER) {
        return is_held();
    }
    // Asked, so that a snapshot holds the answer.
    let answer = machine.ask(&format!("whether a benchmark holds CPU {cpu}"), || {
        Ok(is_held())
    });
    answer.unwrap_or(false)
}
