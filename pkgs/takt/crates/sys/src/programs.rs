//! Running another program to its end.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;

use crate::{files, text};

const QUOTED_LINES: usize = 3;
const QUOTED_CHARS: usize = 300;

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

/// A program with a time limit.
pub struct Running {
    child: Child,
    /// A file, because a child that the program leaves behind would hold a pipe open.
    output: NamedTempFile,
    started: Instant,
    timeout: Duration,
}

impl Running {
    pub fn start(command: &mut Command, timeout: Duration) -> Result<Self> {
        let output = NamedTempFile::new()?;
        let child = command
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", name_of(command)))?;
        Ok(Self {
            child,
            output,
            started: Instant::now(),
            timeout,
        })
    }

    /// Does not wait. A failure quotes the last line that the program printed.
    pub fn has_succeeded(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else {
            if self.started.elapsed() > self.timeout {
                kill_process_group(Pid::from_child(&self.child), Signal::KILL)?;
                self.child.wait()?;
                bail!("it did not end within {} s", self.timeout.as_secs());
            }
            return Ok(false);
        };
        let printed = files::read_text(self.output.path(), 1 << 20).unwrap_or_default();
        let last_line = printed.trim_end().lines().last();
        let last_line = last_line.unwrap_or("it printed nothing");
        let quote: String = last_line.chars().take(QUOTED_CHARS).collect();
        ensure!(status.success(), "{quote} ({status})");
        Ok(true)
    }

    pub fn finish(&mut self) -> Result<()> {
        while !self.has_succeeded()? {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}
