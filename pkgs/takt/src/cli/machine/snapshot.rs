//! `takt snapshot`.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use takt_model::text::printable;
use takt_model::versioned::Versioned;
use takt_sys::{files, is_absent};

use crate::audit::scope::Scope;
use crate::cli::output::Output;
use crate::cli::root::Root;
use crate::cli::saving;
use crate::inspect::snapshot::Snapshot;

/// Saves the machine as one file for --root, without serial numbers or addresses.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to save it. It is never overwritten
    #[arg(
        long,
        short,
        value_name = "FILE",
        default_value = "takt-snapshot.json.gz"
    )]
    out: PathBuf,
    #[command(flatten)]
    root: Root,
    /// The plan to save with it [default: the active one, if there is one]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Saved {
    file: String,
    size_bytes: usize,
    has_plan: bool,
    warnings: Vec<String>,
}

impl Versioned for Saved {
    const FORMAT: &'static str = "takt-snapshot-saved";
    const VERSION: u64 = 1;
}

impl fmt::Display for Saved {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, size_kib) = (printable(&self.file), self.size_bytes.div_ceil(1024));
        let plan = if self.has_plan {
            "with its plan"
        } else {
            "with no plan"
        };
        writeln!(
            out,
            "Saved {file} ({size_kib} KiB), {plan}. Read it with --root {file}."
        )?;
        saving::write_warnings(out, &self.warnings)
    }
}

pub(super) fn run(args: Args) -> Result<bool> {
    let subject = saving::subject(&args.root, &args.out)?;
    let mut warnings = Vec::new();
    let plan = match subject.plan(args.plan.as_deref()) {
        Err(error) if args.plan.is_none() => {
            // A machine whose plan is damaged is just the one to take a snapshot of.
            warnings.extend((!is_absent(&error)).then(|| format!("{error:#}")));
            None
        }
        plan => Some(plan?),
    };
    if subject.machine.is_live() && !rustix::process::geteuid().is_root() {
        warnings.push("only root sees all that an audit needs".into());
    }
    let (snapshot, changed) = Snapshot::take(&subject.machine, plan.as_ref(), Scope::WHOLE)?;
    warnings.extend(
        changed
            .iter()
            .map(|id| format!("the finding {id} needs what a snapshot withholds")),
    );
    let bytes = snapshot.to_gzip()?;
    files::write_new(&args.out, &bytes)?;
    args.output.print(&Saved {
        file: args.out.display().to_string(),
        size_bytes: bytes.len(),
        has_plan: plan.is_some(),
        warnings,
    })?;
    Ok(true)
}
