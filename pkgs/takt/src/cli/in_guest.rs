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
    /// Shows the host that this guest lives, and passes its journal on.
    Heartbeat {
        /// The control services to report on, in the order of the declaration
        services: Vec<String>,
    },
    /// Waits, in a guest, until the host lets control services start.
    AwaitRelease,
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Agent => Agent::new(Machine::live()).listen()?,
        Command::Heartbeat { services } => takt_agent::heartbeat::run(&Machine::live(), &services)?,
        Command::AwaitRelease => takt_agent::await_release(&Machine::live()),
    }
    Ok(true)
}

#[cfg(not(feature = "host"))]
pub(crate) fn main() -> std::process::ExitCode {
    takt_sys::warning::exit_code(run(clap::Parser::parse()))
}
