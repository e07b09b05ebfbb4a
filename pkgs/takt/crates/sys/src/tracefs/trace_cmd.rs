//! Running trace-cmd, which reads and writes the files that KernelShark opens.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

use super::instance::Instance;
use crate::text;

pub const FILE_MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// It reads every event's format and the kernel's symbols, which is slow under emulation.
pub const TIMEOUT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(50);

/// Ends with all its children when dropped.
pub struct TraceCmd {
    pub child: Child,
    complaints: File,
}

impl TraceCmd {
    pub fn start(arguments: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let complaints = rustix::fs::memfd_create("stderr", rustix::fs::MemfdFlags::CLOEXEC)?;
        let complaints = File::from(complaints);
        let mut command = Command::new("trace-cmd");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        // In a group of its own, so that Ctrl-C reaches only takt, which ends it in order.
        command.stderr(complaints.try_clone()?).process_group(0);
        let child = arguments(&mut command).spawn();
        let child = child.context("cannot run trace-cmd; install it")?;
        Ok(Self { child, complaints })
    }

    /// Returns whether it has ended. To have failed is an error.
    pub fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(false);
        };
        let mut said = Vec::new();
        self.complaints.rewind()?;
        (&self.complaints).take(1000).read_to_end(&mut said)?;
        let said = text::decode(&said);
        let words: Vec<_> = said.split_whitespace().collect();
        ensure!(
            status.success(),
            "trace-cmd failed ({status}): {}",
            words.join(" ")
        );
        Ok(true)
    }

    /// An error from `keep_going` ends the wait.
    pub fn finish(&mut self, mut keep_going: impl FnMut() -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + TIMEOUT;
        while !self.has_ended()? {
            keep_going()?;
            ensure!(Instant::now() < deadline, "trace-cmd did not end in time");
            sleep(POLL);
        }
        Ok(())
    }
}

impl Drop for TraceCmd {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

/// Empties a stopped instance into `file`. Readers add `offset_ns` to each event's time.
pub fn extract(instance: &Instance, file: &Path, offset_ns: i64) -> Result<TraceCmd> {
    TraceCmd::start(|command| {
        // Without -k it would reset and remove what it has read.
        command.args(["extract", "-k", "-B", instance.name()]);
        command.arg(format!("--ts-offset={offset_ns}"));
        command.arg("-o").arg(file)
    })
}

/// Prints `file` to the child's stdout: with nanoseconds, and in the kernel's own words.
pub fn report(file: &Path) -> Result<TraceCmd> {
    TraceCmd::start(|command| {
        command.args(["report", "-t", "-N", "-i"]).arg(file);
        command.stdout(Stdio::piped())
    })
}

/// Such as `3.3.1`.
pub fn version() -> Result<String> {
    // It prints its version above its usage, and fails.
    let output = Command::new("trace-cmd").arg("--version").output();
    let output = output.context("cannot run trace-cmd; install it")?;
    let text = text::decode(&output.stdout);
    let mut words = text
        .split_whitespace()
        .skip_while(|word| *word != "version");
    let version = words.nth(1).context("trace-cmd states no version")?;
    Ok(version.to_owned())
}
