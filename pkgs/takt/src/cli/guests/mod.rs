//! The commands that act on a guest.

mod backup;
mod channel;
mod confirm;
mod console;
mod evidence;
mod guest;

use anyhow::Result;
use takt_sys::Machine;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    #[command(subcommand)]
    Guest(guest::Command),
    Backup(backup::Args),
    Logs(evidence::LogsArgs),
    Incidents(evidence::IncidentsArgs),
    Console(console::Args),
    Channel(channel::Args),
    /// Places new interrupts, frees starving threads and tunes late devices. takt-watch.service runs this.
    Watch,
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Guest(command) => guest::run(command),
        Command::Backup(args) => backup::run(args),
        Command::Logs(args) => evidence::logs(args),
        Command::Incidents(args) => evidence::incidents(args),
        Command::Console(args) => console::run(args),
        Command::Channel(args) => channel::run(args),
        Command::Watch => crate::lifecycle::watch::watch(&Machine::live()),
    }
}
