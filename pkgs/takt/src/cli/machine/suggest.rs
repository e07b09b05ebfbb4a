//! `takt suggest`.

use anyhow::{Result, ensure};
use clap::value_parser;

use crate::cli::output::Output;
use crate::cli::root::RootOrSnapshot;
use crate::inspect::suggest::{Request, Suggestion};

/// Prints a declaration that fits the machine, with its reasons.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    root: RootOrSnapshot,
    /// How many cores the guest gets, with one vCPU on each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    cores: u32,
    /// The guest's memory, a multiple of 1024
    #[arg(long, value_name = "N", default_value_t = 1024)]
    memory_mib: u32,
    /// A PCI card for the guest, as 03:00.0 or 5112:2200. Repeat it for more
    #[arg(long, value_name = "ADDRESS|ID", visible_alias = "pci")]
    card: Vec<String>,
    /// Also plan an ordinary guest, such as an HMI, with this much memory
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(128..))]
    hmi_memory_mib: Option<u32>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    ensure!(
        args.memory_mib > 0 && args.memory_mib.is_multiple_of(1024),
        "--memory-mib {} is not a whole number of 1 GiB pages; use a positive multiple of 1024",
        args.memory_mib
    );
    let request = Request {
        cores: args.cores as usize,
        memory_mib: args.memory_mib.into(),
        cards: args.card,
        hmi_memory_mib: args.hmi_memory_mib.map(u64::from),
    };
    let suggestion = Suggestion::of(&args.root.open()?.inspect(), &request)?;
    args.output.print(&suggestion)?;
    Ok(suggestion.refusal.is_none())
}
