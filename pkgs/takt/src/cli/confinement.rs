//! Limits for a command that reads a snapshot.
//!
//! A few bytes of one can stand for very much: a range of CPUs, a folder that lists one name a
//! million times, a link to itself. No check of sizes covers all of that, so the kernel bounds it.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, getrlimit, setrlimit};

const MAX_MEMORY_MIB: u64 = 768;
const MAX_CPU_S: u64 = 8;
/// Set for the process that does the work.
const MARK: &str = "TAKT_CONFINED";

/// Starts this command again, and returns `Ok` only in the new process. The first one ends as
/// that does, or refuses the file if a limit was hit. So nothing must have been done before.
pub(super) fn continue_within_limits(file: &Path) -> Result<()> {
    if env::var_os(MARK).is_some() {
        for (resource, most) in [
            (Resource::As, MAX_MEMORY_MIB << 20),
            (Resource::Cpu, MAX_CPU_S),
            (Resource::Core, 0),
        ] {
            let mut limit = getrlimit(resource);
            limit.current = Some(limit.current.map_or(most, |present| present.min(most)));
            setrlimit(resource, limit)?;
        }
        return Ok(());
    }
    let ended = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(MARK, "1")
        .stdin(Stdio::inherit())
        .stdout(Stdio::inherit())
        .output()
        .context("cannot start takt again to read the snapshot")?;
    let Some(code) = ended.status.code() else {
        bail!(
            "cannot use {}: reading it takes more than {MAX_MEMORY_MIB} MiB of memory or \
             {MAX_CPU_S} s, so it is damaged; take the snapshot again",
            file.display()
        );
    };
    let _ = io::stderr().write_all(&ended.stderr);
    process::exit(code)
}
