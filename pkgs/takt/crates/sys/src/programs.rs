//! Running another program to its end.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::text;

const QUOTED_LINES: usize = 3;

pub fn name_of(command: &Command) -> String {
    command.get_program().to_string_lossy().into_owned()
}

/// Lets the user watch.
pub fn run(command: &mut Command) -> Result<()> {
    let arguments = command.get_args().map(|it| it.to_string_lossy());
    let line = format!(
        "{} {}",
        name_of(command),
        Vec::from_iter(arguments).join(" ")
    );
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", name_of(command)))?;
    ensure!(status.success(), "'{}' failed ({status})", line.trim_end());
    Ok(())
}

/// Whatever its status.
pub fn output(command: &mut Command) -> Result<Output> {
    (command.stdin(Stdio::null()).output())
        .with_context(|| format!("cannot run {}", name_of(command)))
}

/// Returns what it printed. An error quotes its last complaints.
pub fn quietly(command: &mut Command) -> Result<String> {
    let done = output(command)?;
    let complaints = text::decode(&done.stderr);
    let lines: Vec<_> = complaints.lines().collect();
    ensure!(
        done.status.success(),
        "{} failed ({}): {}",
        name_of(command),
        done.status,
        lines[lines.len().saturating_sub(QUOTED_LINES)..].join(" ")
    );
    Ok(text::decode(&done.stdout).into_owned())
}
