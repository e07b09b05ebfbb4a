//! Naming, storing and reading runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use takt_model::run::Run;

use crate::files;

/// A name in `folder` that no run has yet: plant PCs' clocks do jump back.
pub fn unused_path(folder: &Path, run: &Run) -> PathBuf {
    let place = match run.vcpus.first() {
        // Runs on other CPUs can start in the same second.
        Some(first) if run.on_host => format!("host-cpu{}", first.host_cpu),
        // An older takt cannot read it, and would take it for a damaged run of the guest whose
        // name it begins with. No guest's name begins so.
        _ if run.bus.is_some() => format!("_ethercat-{}", run.guest),
        _ if run.method.tool.is_exchange() => format!("{}-{}", run.guest, run.method.tool.name()),
        _ => run.guest.clone(),
    };
    let stem = format!("{}-{place}", run.started_at.replace([':', '-'], ""));
    let mut path = folder.join(format!("{stem}.json"));
    let mut repeat = 1;
    while path.exists() {
        repeat += 1;
        path = folder.join(format!("{stem}-{repeat}.json"));
    }
    path
}

pub fn store(path: &Path, run: &Run) -> Result<()> {
    files::write_atomically(path, &run.to_json()?)
}

pub fn read(path: &Path) -> Result<Run> {
    Run::from_json(&files::read_text(path, Run::MAX_BYTES)?)
        .with_context(|| format!("cannot use {}", path.display()))
}
