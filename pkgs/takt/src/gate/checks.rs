//! The user's own commands, in a trial and in a probation.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use takt_sys::files;

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);
const QUOTED_CHARS: usize = 300;

pub(super) fn run_checks(checks: &BTreeMap<String, Vec<String>>) -> Result<()> {
    checks.iter().try_for_each(|(name, words)| {
        run_check(words, CHECK_TIMEOUT).with_context(|| format!("the check {name:?} failed"))
    })
}

/// Its error quotes the last line that the command printed.
pub fn run_check(words: &[String], timeout: Duration) -> Result<()> {
    let (program, arguments) = words.split_first().context("it has no command")?;
    // A file, because a child that the command leaves behind would hold a pipe open.
    let output = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(output.as_file().try_clone()?)
        .stderr(output.as_file().try_clone()?)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if started.elapsed() > timeout {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            bail!("it did not end within {} s", timeout.as_secs());
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    let printed = files::read_text(output.path(), 1 << 20).unwrap_or_default();
    let last_line = printed
        .trim_end()
        .lines()
        .last()
        .unwrap_or("it printed nothing");
    let quote: String = last_line.chars().take(QUOTED_CHARS).collect();
    ensure!(status.success(), "{quote} ({status})");
    Ok(())
}
