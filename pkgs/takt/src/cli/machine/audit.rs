//! `takt audit`.

use std::path::PathBuf;

use anyhow::Result;

use crate::audit::Audit;
use crate::cli::output::Output;
use crate::cli::root::RootOrSnapshot;

/// Reads back every tuning and the placement of threads and interrupts. Changes nothing.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    root: RootOrSnapshot,
    /// The plan to hold the machine against [default: the active one]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let subject = args.root.open()?;
    let audit = Audit::of(&subject.machine, &subject.plan(args.plan.as_deref())?);
    args.output.print(&audit)?;
    Ok(audit.passed)
}
