//! `takt report`.

use std::path::PathBuf;

use anyhow::Result;
use takt_report::Verdict;
use takt_report::input::Options;

use crate::cli::output::Output;
use crate::cli::page::Page;

/// Judges a stored run or a latency log: pass, fail, inconclusive, or for a bus unplugged.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run from `takt bench`, or a log of latency, latmus, cyclictest, rtla timerlat, oslat
    /// or hwlatdetect; `-` reads standard input
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    output: Output,
}

/// Returns whether the verdict is pass.
pub(super) fn run(args: Args) -> Result<bool> {
    // Standard input may be a benchmark of hours, which must not end at a bad name.
    args.page.ensure_writable()?;
    let input = args.options.read(&args.file)?;
    args.output.print(&input.report)?;
    args.page.write(|| input.page())?;
    Ok(input.report.verdict == Verdict::Pass)
}
