//! `takt exits`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use takt_sys::Machine;

use crate::cli::output::Output;
use crate::lifecycle::tracing::{self, LiveCount};
use crate::trace::exits::{Comparison, Exits};

/// Counts the exits of guests by reason, live or in a trace, or compares two traces.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A trace.dat, or the text of `trace-cmd report`; - is standard input [default: count live]
    file: Option<PathBuf>,
    /// A second trace, to compare with the first
    other: Option<PathBuf>,
    #[command(flatten)]
    live: LiveCount,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    match (&args.file, &args.other) {
        (None, _) => args
            .output
            .print(&tracing::count_exits(&Machine::live(), &args.live)?),
        (Some(file), None) => args.output.print(&Exits::of_file(file)?),
        (Some(file), Some(other)) => {
            ensure!(
                file != Path::new("-") || file != other,
                "only one of the two can be standard input"
            );
            let (before, after) = (Exits::of_file(file)?, Exits::of_file(other)?);
            args.output.print(&Comparison::between(before, after))
        }
    }?;
    Ok(true)
}
