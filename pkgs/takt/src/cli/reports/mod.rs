//! The commands that judge runs and logs.

mod acceptance;
mod compare;
mod report;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    Report(report::Args),
    Acceptance(acceptance::Args),
    Compare(compare::Args),
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Report(args) => report::run(args),
        Command::Acceptance(args) => acceptance::run(args),
        Command::Compare(args) => compare::run(args),
    }
}
