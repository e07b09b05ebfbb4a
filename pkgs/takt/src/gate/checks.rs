//! The user's own commands, in a trial and in a probation.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use takt_sys::programs::Running;

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn run_checks(checks: &BTreeMap<String, Vec<String>>) -> Result<()> {
    checks.iter().try_for_each(|(name, words)| {
        run_check(words, CHECK_TIMEOUT).with_context(|| format!("the check {name:?} failed"))
    })
}

/// Its error quotes the last line that the command printed.
pub fn run_check(words: &[String], timeout: Duration) -> Result<()> {
    let (program, arguments) = words.split_first().context("it has no command")?;
    Running::start(Command::new(program).args(arguments), timeout)?.finish()
}
