//! The programs that do the installer's work.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use takt_sys::{programs, wait};

pub(super) struct Tools<'a> {
    search_path: &'a str,
}

impl<'a> Tools<'a> {
    pub(super) fn on(search_path: &'a str) -> Self {
        Self { search_path }
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", self.search_path).env("LC_ALL", "C");
        command.stdin(Stdio::null());
        command
    }
}

/// Lets the user watch, and keeps standard output for `--json`.
pub(super) fn run(command: &mut Command) -> Result<()> {
    programs::run(command.stdout(io::stderr()))
}

pub(super) fn json<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    serde_json::from_str(&programs::quietly(command)?)
        .with_context(|| format!("cannot understand {}", programs::name_of(command)))
}

/// Tries again for a while: udev opens a disk's partitions, and removes and adds them again,
/// after a program has written to it.
pub(crate) fn outlasting_udev<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    wait::retry(Duration::from_secs(30), Duration::from_millis(250), attempt)
}
