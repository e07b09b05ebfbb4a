//! The commands that run in a guest. Built without the feature `host`, takt has no others.

use anyhow::Result;
use takt_agent::server::Agent;
use takt_sys::Machine;

/// takt's part in a guest.
#[derive(clap::Parser)]
#[command(version)]
pub(super) enum Command {
    /// Answers the host over vsock. A guest's takt-agent.service runs this.
    Agent,
    /// Waits, in a guest, until the host lets control services start.
    AwaitRelease,
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Agent => Agent::new(Machine::live()).listen()?,
        Command::AwaitRelease => takt_agent::await_release(&Machine::live()),
    }
    Ok(true)
}

#[cfg(not(feature = "host"))]
pub(crate) fn main() -> std::process::ExitCode {
    takt_sys::warning::exit_code(run(clap::Parser::parse()))
}
