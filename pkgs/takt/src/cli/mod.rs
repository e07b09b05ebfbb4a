//! The command line. Exit 0: passed. 1: ran, and did not pass. 2: could not run or read.

mod apply;
mod bench;
mod bundle;
mod confinement;
mod diff;
mod gate;
mod guests;
mod help;
mod history;
mod in_guest;
mod machine;
mod manual;
mod monitor;
mod output;
mod page;
mod reports;
mod robot;
mod root;
mod saving;
mod status;
mod switch;
mod tour;
mod traces;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use takt_sys::state;

/// Tunes, pins, audits and measures a real-time appliance.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 passed; 1 ran and did not pass; 2 could not run or read."
)]
enum Command {
    Status(status::Args),
    #[command(flatten)]
    Machine(machine::Command),
    Bench(bench::Args),
    #[command(subcommand)]
    Tour(tour::Command),
    #[command(flatten)]
    Reports(reports::Command),
    #[command(flatten)]
    Traces(traces::Command),
    #[command(flatten)]
    Monitor(monitor::Command),
    Bundle(bundle::Args),
    History(history::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    Switch(switch::Args),
    #[command(subcommand)]
    Gate(gate::Command),
    #[command(flatten)]
    Guests(guests::Command),
    #[command(flatten)]
    InGuest(in_guest::Command),
    #[command(flatten)]
    Manual(manual::Command),
    #[command(subcommand)]
    Robot(robot::Command),
    /// Checks that this takt can read a plan. The system's build runs this.
    #[command(hide = true)]
    CheckPlan {
        file: PathBuf,
    },
}

/// Returns whether the command passed.
fn run(command: Command) -> Result<bool> {
    match command {
        Command::Status(args) => status::run(args),
        Command::Bundle(args) => bundle::run(args),
        Command::Manual(command) => manual::run(command),
        Command::History(args) => history::run(args),
        Command::Monitor(command) => monitor::run(command),
        Command::Diff(args) => diff::run(args),
        Command::Switch(args) => switch::run(args),
        Command::Gate(command) => gate::run(command),
        Command::Machine(command) => machine::run(command),
        Command::Bench(args) => bench::run(args),
        Command::Tour(command) => tour::run(command),
        Command::Reports(command) => reports::run(command),
        Command::Traces(command) => traces::run(command),
        Command::Apply(args) => apply::run(args),
        Command::Guests(command) => guests::run(command),
        Command::InGuest(command) => in_guest::run(command),
        Command::Robot(command) => robot::run(command),
        Command::CheckPlan { file } => state::read_plan(&file).map(|_| true),
    }
}

pub fn main() -> ExitCode {
    let matches = help::with_headings(Command::command()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    takt_sys::warning::exit_code(run(command))
}
