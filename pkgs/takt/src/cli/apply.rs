//! `takt apply`.

use anyhow::Result;
use takt_sys::Machine;

use super::output::Output;
use crate::lifecycle::apply;

/// Sets the active plan's live tunings, and reads them back.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let audit = apply::apply(&Machine::live())?;
    args.output.print(&audit)?;
    Ok(audit.passed)
}
