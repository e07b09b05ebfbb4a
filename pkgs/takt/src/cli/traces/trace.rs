//! `takt trace`.

use anyhow::Result;
use takt_sys::Machine;

use crate::cli::output::Output;
use crate::lifecycle::tracing::{self, LateSampleSearch};

/// Traces the host until a sample in a guest is late, and names what held the CPU.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    request: LateSampleSearch,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let diagnosis = tracing::find_late_sample(&Machine::live(), args.request)?;
    args.output.print(&diagnosis)?;
    Ok(diagnosis.late.is_none() && diagnosis.interruption.is_none())
}
