//! The flag `--root`, which names another machine than the live one.

use std::path::PathBuf;

use anyhow::Result;
use takt_sys::Machine;

use super::confinement;
use crate::inspect::snapshot::Subject;

#[derive(clap::Args)]
pub(super) struct Root {
    /// Use the machine whose root file system is at DIR
    #[arg(long, value_name = "DIR")]
    pub(super) root: Option<PathBuf>,
}

impl Root {
    pub(super) fn open(&self) -> Result<Machine> {
        (self.root.as_deref()).map_or(Ok(Machine::live()), Machine::at)
    }
}

#[derive(clap::Args)]
pub(super) struct RootOrSnapshot {
    /// Read DIR/sys and DIR/proc, or a file from 'takt snapshot', instead of the live machine
    #[arg(long, value_name = "DIR|FILE", visible_alias = "snapshot")]
    root: Option<PathBuf>,
}

impl RootOrSnapshot {
    pub(super) fn open(&self) -> Result<Subject> {
        if let Some(file) = self.root.as_deref().filter(|it| !it.is_dir()) {
            confinement::continue_within_limits(file)?;
        }
        Subject::open(self.root.as_deref())
    }
}
