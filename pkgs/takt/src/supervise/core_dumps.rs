//! Takes core dumps from a guest's memory to the host's disk. They are stored, and never parsed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_agent::protocol::Reply;
use takt_sys::space::Space;
use takt_sys::wire::Wire;
use takt_sys::{Machine, files};

use crate::guest::client::unexpected;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_DUMPS: usize = 20;
const MAX_NAME_CHARS: usize = 120;

/// With their sizes, oldest first.
pub fn list(machine: &Machine, name: &str) -> Vec<(PathBuf, u64)> {
    let folder = super::logs_of(machine, name);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let dumps = entries.filter(|it| number_of(&it.path()).is_some());
    let mut dumps: Vec<_> = dumps
        .filter_map(|it| Some((it.path(), it.metadata().ok()?.len())))
        .collect();
    dumps.sort_by_key(|(path, _)| number_of(path));
    dumps
}

fn number_of(dump: &Path) -> Option<u32> {
    dump.file_name()?.to_str()?.split_once('-')?.0.parse().ok()
}

/// `wire` has carried the request. The oldest dumps go, so that all fit in `max_mib`.
pub fn receive(machine: &Machine, name: &str, mut wire: Wire, max_mib: u64) -> Result<PathBuf> {
    let deadline = Instant::now() + TIMEOUT;
    let mut next = || wire.receive(deadline.saturating_duration_since(Instant::now()));
    let (own_name, size_bytes) = match next()? {
        Reply::CoreDump { name, size_bytes } => (name, size_bytes),
        other => return Err(unexpected(&other)),
    };
    let room_bytes = max_mib.saturating_mul(1 << 20).checked_sub(size_bytes);
    let room_bytes = room_bytes.with_context(|| {
        format!("it has {size_bytes} bytes; raise takt.guests.{name}.health.coreDumpsMiB")
    })?;
    let folder = super::logs_of(machine, name);
    let disk = Space::of(&folder)?;
    ensure!(
        disk.free_bytes.saturating_sub(disk.least_free_bytes()) >= size_bytes,
        "it would fill the disk; make room in {}",
        folder.display()
    );

    let earlier = list(machine, name);
    let number = earlier.last().and_then(|(path, _)| number_of(path));
    let is_plain = |it: &char| it.is_ascii_alphanumeric() || "._-".contains(*it);
    let plain: String = own_name
        .chars()
        .filter(is_plain)
        .take(MAX_NAME_CHARS)
        .collect();
    let path = folder.join(format!("{}-{plain}", number.unwrap_or(0).saturating_add(1)));
    files::make_private_folder(&folder)?;
    let mut temporary = files::temporary_file_for(&path)?;
    let mut left_bytes = size_bytes;
    while left_bytes > 0 {
        let data = match next()? {
            Reply::Data { hex } => hex::decode(hex)?,
            other => return Err(unexpected(&other)),
        };
        left_bytes = (left_bytes.checked_sub(data.len() as u64))
            .context("the guest sent more than it announced")?;
        temporary.write_all(&data)?;
    }
    temporary.as_file().sync_all()?;
    files::rename(temporary.path(), &path)?;

    let mut used_bytes = 0;
    for (newer, (old, size_bytes)) in earlier.iter().rev().enumerate() {
        used_bytes += size_bytes;
        if used_bytes > room_bytes || newer + 1 >= MAX_DUMPS {
            files::remove(old)?;
        }
    }
    Ok(path)
}
