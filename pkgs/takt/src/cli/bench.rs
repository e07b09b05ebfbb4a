//! `takt bench`.

use anyhow::Result;
use takt_report::Verdict;
use takt_sys::Machine;

use super::output::Output;
use crate::bench::request::Request;
use crate::lifecycle::benchmark;

/// Measures latency in a guest or on the host, stores the run, and judges it.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let verdict = benchmark::run(&Machine::live(), &args.request, |it| args.output.print(it))?;
    Ok(verdict == Verdict::Pass)
}
