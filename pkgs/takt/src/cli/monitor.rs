//! `takt metrics` and `takt prune`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use takt_model::text::printable;
use takt_sys::files;

use super::output::Output;
use super::root::Root;
use crate::monitor::metrics::Metrics;
use crate::monitor::storage::{self, Policy, Pruning};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Audits without disturbing an isolated CPU, and prints metrics for Prometheus.
    Metrics {
        /// Replace this file instead, in one step
        #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
        out: Option<PathBuf>,
        /// Also ask each guest's agent, which costs its vCPU 0 an interrupt and some work
        #[arg(long)]
        ask_guests: bool,
        /// The limit on runs and traces, to report beside their size
        #[arg(long, value_name = "N")]
        stored_max_mib: Option<u32>,
        #[command(flatten)]
        root: Root,
        #[command(flatten)]
        output: Output,
    },
    /// Deletes the oldest runs and traces beyond a limit, but none that is evidence.
    Prune {
        /// The limit on both together. Half of their disk is one too
        #[arg(long, value_name = "N")]
        max_mib: u32,
        /// Also delete what was stored before there was a limit
        #[arg(long)]
        inherited: bool,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        root: Root,
        #[command(flatten)]
        output: Output,
    },
}

fn bytes(mib: u32) -> u64 {
    u64::from(mib) << 20
}

pub(super) fn run(command: Command) -> Result<bool> {
    match command {
        Command::Metrics {
            out,
            ask_guests,
            stored_max_mib,
            root,
            output,
        } => {
            let metrics = Metrics::of(&root.open()?, ask_guests, stored_max_mib.map(bytes));
            for error in &metrics.errors {
                eprintln!("takt: warning: {}", printable(error));
            }
            match out {
                Some(file) => {
                    ensure!(
                        file.extension().is_some_and(|it| it == "prom"),
                        "node_exporter would not read {}; give --out a name that ends in .prom",
                        file.display()
                    );
                    files::write_atomically(&file, &metrics.to_string())?;
                }
                None => output.print(&metrics)?,
            }
            Ok(metrics.passed)
        }
        Command::Prune {
            max_mib,
            inherited,
            dry_run,
            root,
            output,
        } => {
            let policy = Policy {
                limit_bytes: bytes(max_mib),
                spares_inherited: !inherited,
                is_dry_run: dry_run,
            };
            let announce = |path: &str| eprintln!("takt: deleting {}", printable(path));
            let pruning = storage::prune(&root.open()?, policy, announce)?;
            output.print(&pruning)?;
            Ok(pruning.stored_bytes <= pruning.limit_bytes)
        }
    }
}

impl fmt::Display for Pruning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for path in self.deleted.iter().filter(|_| self.dry_run) {
            writeln!(out, "Would delete {}", printable(path))?;
        }
        let mut counts = BTreeMap::<_, u32>::new();
        (self.spared.iter()).for_each(|it| *counts.entry(it.why).or_default() += 1);
        for (why, count) in counts {
            writeln!(out, "{count} kept: {why}")?;
        }
        let (stored_mib, limit_mib) = (self.stored_bytes.div_ceil(1 << 20), self.limit_bytes >> 20);
        let verb = if self.dry_run { "would take" } else { "take" };
        writeln!(
            out,
            "Runs and traces {verb} {stored_mib} of {limit_mib} MiB."
        )?;
        if self.stored_bytes > self.limit_bytes {
            writeln!(
                out,
                "Move some away, or raise takt.storage.maxMiB, up to half of the disk. --inherited \
                 also deletes what was stored before there was a limit."
            )?;
        }
        Ok(())
    }
}
