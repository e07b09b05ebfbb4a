//! `takt acceptance`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use takt_model::identity::Identity;
use takt_report::acceptance::Acceptance;
use takt_report::input::Options;
use takt_report::{Verdict, html};

use crate::cli::output::Output;
use crate::cli::page::Page;

/// Judges a whole machine by the runs of its guests and buses, for handing it over.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The runs from `takt bench`: one for each real-time guest, and one for each bus
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    #[command(flatten)]
    identity: Identity,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    args.page.ensure_writable()?;
    let inputs = args.runs.iter().map(|file| {
        // Each run is held to its own limits, which no flag can ease.
        let input = Options::default().read(file)?;
        let source = input.source();
        let run = input.run.with_context(|| {
            let file = file.display();
            format!("{file} is a log, which names no machine; give runs of 'takt bench'")
        })?;
        Ok((source, input.report, run))
    });
    let acceptance = Acceptance::of(inputs, args.identity)?;
    args.output.print(&acceptance)?;
    args.page.write(|| html::of_acceptance(&acceptance))?;
    Ok(acceptance.verdict == Verdict::Pass)
}
