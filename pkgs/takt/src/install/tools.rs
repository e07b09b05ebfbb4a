//! The programs that do the installer's work.

use std::io;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::sys::wait;

pub struct Tools<'a> {
    search_path: &'a str,
}

impl<'a> Tools<'a> {
    pub fn on(search_path: &'a str) -> Self {
        Self { search_path }
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", self.search_path).env("LC_ALL", "C");
        command.stdin(Stdio::null());
        command
    }
}

fn name_of(command: &Command) -> String {
    command.get_program().to_string_lossy().into_owned()
}

/// Lets the user watch.
pub fn run(command: &mut Command) -> Result<()> {
    let name = name_of(command);
    let status = command.stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}

pub fn output(command: &mut Command) -> Result<Output> {
    (command.output()).with_context(|| format!("cannot run {}", name_of(command)))
}

/// Keeps the program's chatter for the error.
pub fn quietly(command: &mut Command) -> Result<Vec<u8>> {
    let done = output(command)?;
    let said = String::from_utf8_lossy(&done.stderr);
    let last_lines: Vec<_> = said.lines().rev().take(3).collect();
    ensure!(
        done.status.success(),
        "{} failed ({}): {}",
        name_of(command),
        done.status,
        Vec::from_iter(last_lines.into_iter().rev()).join(" ")
    );
    Ok(done.stdout)
}

/// Lossy, since a model or a partition's name can hold any byte.
pub fn json<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let printed = quietly(command)?;
    serde_json::from_str(&String::from_utf8_lossy(&printed))
        .with_context(|| format!("cannot understand {}", name_of(command)))
}

/// Tries again for a while: udev opens a disk's partitions, and removes and adds them again,
/// after a program has written to it.
pub fn outlasting_udev<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    wait::retry(Duration::from_secs(30), Duration::from_millis(250), attempt)
}
