//! `takt irqs`.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use takt_model::versioned::Versioned;
use takt_report::table::Style;

use crate::cli::output::Output;
use crate::cli::root::RootOrSnapshot;
use crate::inspect::irqs::IrqMap;

/// Shows the interrupts against the CPUs, and the threads on each isolated CPU.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    root: RootOrSnapshot,
    /// The CPUs to watch [default: the isolated ones]
    #[arg(long, value_name = "LIST")]
    cpus: Option<String>,
    /// How long to count interrupts on the live machine
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Styled {
    #[serde(flatten)]
    map: IrqMap,
    #[serde(skip)]
    is_markdown: bool,
}

impl Versioned for Styled {
    const FORMAT: &'static str = "takt-irqs";
    const VERSION: u64 = 1;
}

impl fmt::Display for Styled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = if self.is_markdown {
            Style::Markdown
        } else {
            Style::Terminal
        };
        self.map.write(out, style)
    }
}

pub(super) fn run(args: Args) -> Result<bool> {
    ensure!(
        (Duration::from_millis(100)..=Duration::from_secs(3600)).contains(&args.interval),
        "--interval must be from 100ms to 1h"
    );
    let map = IrqMap::of(
        &args.root.open()?.machine,
        args.cpus.as_deref(),
        args.interval,
    )?;
    let is_markdown = args.markdown;
    args.output
        .print(&Styled { map, is_markdown })
        .map(|()| true)
}
