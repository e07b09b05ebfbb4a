//! `takt tour`.

use std::path::PathBuf;

use anyhow::Result;
use takt_model::plan::Plan;
use takt_model::tour::{FULL_SYSTEM, MAX_ROUNDS};
use takt_report::html;
use takt_sys::Machine;

use super::output::Output;
use super::page::Page;
use crate::lifecycle::interlock::{Interlock, Work};
use crate::tour::sequence::{self, How};

/// Compares this system with its stages and other recipes, by booting and measuring each in turn.
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Reboots through the stages unattended, and ends on the full system.
    Start {
        /// Only these of takt.stages, parted by commas [default: all]
        #[arg(long, value_delimiter = ',', value_name = "NAME")]
        stages: Vec<String>,
        /// How often to boot each
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROUNDS)))]
        rounds: u32,
        #[command(flatten)]
        how: How,
    },
    /// Ends the tour that is under way, keeps what it has, and reboots into the full system.
    Stop,
    /// Measures the system as it is now, as the next round of NAME. For your own A/B runs.
    Record {
        /// It is made if it is missing
        folder: PathBuf,
        name: String,
        #[command(flatten)]
        how: How,
    },
    /// Shows the ratios, the counts and the targets. Passes if every target is met.
    Report {
        /// [default: the latest tour]
        folder: Option<PathBuf>,
        /// The system that the others are held against
        #[arg(long, value_name = "NAME", default_value = FULL_SYSTEM)]
        against: String,
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        output: Output,
    },
    /// Does this boot's part of the tour. takt-tour.service runs this.
    #[command(hide = true)]
    Step,
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = &Machine::live();
    let interlock = |is_forced| {
        move |plan: &Plan| Interlock::acquire(machine, Some(plan), Work::Tour, is_forced).map(drop)
    };
    match command {
        Command::Start {
            stages,
            rounds,
            how,
        } => sequence::start(machine, &stages, rounds, &how, &interlock(how.force)).map(|()| true),
        Command::Stop => sequence::stop(machine).map(|()| true),
        Command::Record { folder, name, how } => {
            sequence::record(machine, &folder, &name, &how, &interlock(how.force))
        }
        Command::Report {
            folder,
            against,
            page,
            output,
        } => {
            page.ensure_writable()?;
            let results = sequence::results(machine, folder, &against)?;
            output.print(&results)?;
            page.write(|| html::of_tour(&results))?;
            Ok(results.meets_targets())
        }
        Command::Step => sequence::step(machine).map(|()| true),
    }
}
