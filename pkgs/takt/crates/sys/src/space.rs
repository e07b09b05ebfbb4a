//! How full a disk is, and the room that the gate keeps on it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::StatVfsMountFlags;
use serde::{Deserialize, Serialize};

use crate::paths::RECORDS_RESERVE;
use crate::{Machine, files};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Space {
    pub size_bytes: u64,
    /// What anyone can still write. Root may have more.
    pub free_bytes: u64,
    pub is_read_only: bool,
}

impl Space {
    /// Of the file system that holds `path`, or would once it is made.
    pub fn of(path: &Path) -> Result<Self> {
        let present = path.ancestors().find(|it| it.exists()).unwrap_or(path);
        let disk = rustix::fs::statvfs(present)
            .with_context(|| format!("cannot tell how full {} is", path.display()))?;
        let is_read_only = disk.f_flag.contains(StatVfsMountFlags::RDONLY);
        let takes_files = !is_read_only && (disk.f_files == 0 || disk.f_favail > 0);
        Ok(Self {
            size_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
            free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize) * u64::from(takes_files),
            is_read_only,
        })
    }

    /// With less, it is filling up.
    pub fn least_free_bytes(self) -> u64 {
        (self.size_bytes / 10).min(2 << 30)
    }
}

/// A file that only takes room, and goes when the gate needs that room.
pub struct Reserve {
    file: PathBuf,
    size_bytes: u64,
}

impl Reserve {
    /// For trials and their runs.
    pub fn for_records(machine: &Machine) -> Self {
        Self {
            file: machine.path(RECORDS_RESERVE),
            size_bytes: 4 << 20,
        }
    }

    /// For loader.conf and entries, which take a cluster each. Not for kernels.
    pub(crate) fn for_boot_menu(partition: &Path) -> Self {
        Self {
            file: partition.join("loader/takt-reserve"),
            size_bytes: 256 << 10,
        }
    }

    /// Takes no disk's last room, which a write that is under way may need.
    pub fn fill(&self) -> Result<()> {
        // By its blocks, as a restored backup may be sparse.
        let is_filled = (self.file.metadata()).is_ok_and(|it| it.blocks() * 512 >= self.size_bytes);
        if is_filled || Space::of(&self.file)?.free_bytes < 2 * self.size_bytes {
            return Ok(());
        }
        files::allocate(&self.file, self.size_bytes)
    }

    /// If `write` fails, frees the room and tries once more.
    pub fn spend_on(&self, write: impl Fn() -> Result<()>) -> Result<()> {
        write().or_else(|error| match files::remove(&self.file) {
            Ok(()) => write(),
            Err(_) => Err(error),
        })
    }
}
