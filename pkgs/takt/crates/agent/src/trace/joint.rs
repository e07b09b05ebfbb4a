//! trace-cmd's own agent, which streams the guest's events to the host.

use std::time::Duration;

use anyhow::{Result, ensure};
use takt_sys::paths::TRACEFS;
use takt_sys::tracefs::instance;
use takt_sys::tracefs::trace_cmd::{self, TraceCmd};
use takt_sys::{Machine, wait};

/// Their agent reads the host's request from memory that it has freed, and then stalls or dies.
const BROKEN_AGENTS: &[&str] = &["3.3", "3.3.0", "3.3.1"];

const POLL: Duration = Duration::from_millis(100);

/// It obeys any user of the host, so it lives no longer than one trace.
pub(super) struct Agent {
    program: Option<TraceCmd>,
    machine: Machine,
}

impl Agent {
    pub(super) fn start(machine: &Machine) -> Result<Self> {
        let version = trace_cmd::version()?;
        ensure!(
            !BROKEN_AGENTS.contains(&version.as_str()),
            "the agent of trace-cmd {version} is broken; put 3.3.2 or later in the guest, \
             or use --guest-trace separate"
        );
        // It can record only in the top buffer, and resets that first.
        instance::mount(machine)?;
        ensure!(
            machine.read(format!("{TRACEFS}/events/enable"))? == "0"
                && machine.read(format!("{TRACEFS}/current_tracer"))? == "nop",
            "somebody is tracing in the guest; use --guest-trace separate"
        );
        let mut program = TraceCmd::start(|command| command.args(["agent", "--notimeout"]))?;
        wait::retry(Duration::from_secs(30), POLL, || {
            let has_ended = program.has_ended()?;
            let files = machine.open_files(program.child.id())?;
            let has_socket = files.iter().any(|file| file.starts_with("socket:"));
            ensure!(
                has_socket && !has_ended,
                "trace-cmd's agent does not listen"
            );
            Ok(())
        })?;
        Ok(Self {
            program: Some(program),
            machine: machine.clone(),
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.program.take());
        // Ended in the middle of a recording, it leaves its events on.
        let _ = self.machine.write(format!("{TRACEFS}/events/enable"), "0");
    }
}
