//! The commands that look at a machine, or install one.

mod audit;
mod install;
mod irqs;
mod qualify;
mod snapshot;
mod suggest;

use anyhow::Result;

use super::output::Output;
use crate::cli::root::RootOrSnapshot;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Shows cores, caches, NUMA nodes, PCI devices, and what to change in the firmware.
    Inspect {
        #[command(flatten)]
        root: RootOrSnapshot,
        #[command(flatten)]
        output: Output,
    },
    Suggest(suggest::Args),
    Qualify(qualify::Args),
    Snapshot(snapshot::Args),
    Audit(audit::Args),
    Irqs(irqs::Args),
    #[command(flatten)]
    Install(install::Command),
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Inspect { root, output } => output.print(&root.open()?.inspect()).map(|()| true),
        Command::Suggest(args) => suggest::run(args),
        Command::Qualify(args) => qualify::run(args),
        Command::Snapshot(args) => snapshot::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Irqs(args) => irqs::run(args),
        Command::Install(command) => install::run(command),
    }
}
