//! The core dumps that systemd-coredump leaves in the guest's memory.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};
use takt_sys::Machine;
use takt_sys::wire::Wire;

use crate::protocol::Reply;

const FOLDER: &str = "/var/lib/systemd/coredump";

/// A dump gets its name once it is whole.
pub(crate) fn newest(machine: &Machine) -> Option<PathBuf> {
    let entries = fs::read_dir(machine.path(FOLDER)).ok()?.flatten();
    let dumps = entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"core."));
    let newest = dumps.max_by_key(|it| it.metadata().and_then(|it| it.modified()).ok());
    Some(newest?.path())
}

pub(crate) fn send_newest(machine: &Machine, wire: &Wire) -> Result<()> {
    let path = newest(machine).context("there is no core dump")?;
    let mut file = File::open(&path)?;
    wire.send(&Reply::CoreDump {
        name: path.file_name().unwrap_or_default().display().to_string(),
        size_bytes: file.metadata()?.len(),
    })?;
    let mut chunk = [0; 32 << 10];
    while let count @ 1.. = file.read(&mut chunk)? {
        let hex = hex::encode(&chunk[..count]);
        wire.send(&Reply::Data { hex })?;
    }
    Ok(())
}
