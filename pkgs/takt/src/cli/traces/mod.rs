//! The commands that trace.

mod exits;
mod trace;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    Trace(trace::Args),
    Exits(exits::Args),
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Trace(args) => trace::run(args),
        Command::Exits(args) => exits::run(args),
    }
}
