//! The commands that act on a guest.

mod channel;
mod console;
mod guest;

use anyhow::Result;
use takt_sys::Machine;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    #[command(subcommand)]
    Guest(guest::Command),
    Console(console::Args),
    Channel(channel::Args),
    /// Places new interrupts, frees starving threads and tunes late devices. takt-watch.service runs this.
    Watch,
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Guest(command) => guest::run(command),
        Command::Console(args) => console::run(args),
        Command::Channel(args) => channel::run(args),
        Command::Watch => crate::lifecycle::watch::watch(&Machine::live()),
    }
}
