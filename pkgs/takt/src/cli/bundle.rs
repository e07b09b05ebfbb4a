//! `takt bundle`.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use takt_model::text::printable;
use takt_model::versioned::Versioned;
use takt_sys::files;

use super::output::Output;
use super::root::Root;
use super::saving;
use crate::monitor::bundle::Bundle;

/// Saves one file for support, with no log, password, key or address in it.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to save it. It is never overwritten
    #[arg(long, short, value_name = "FILE", default_value = "takt-bundle.tar.gz")]
    out: PathBuf,
    /// Also ask each guest's agent, which costs its vCPU 0 an interrupt and some work
    #[arg(long)]
    ask_guests: bool,
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Saved {
    file: String,
    size_bytes: usize,
    holds: Vec<&'static str>,
    warnings: Vec<String>,
}

impl Versioned for Saved {
    const FORMAT: &'static str = "takt-bundle-saved";
    const VERSION: u64 = 1;
}

impl fmt::Display for Saved {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, size_kib) = (printable(&self.file), self.size_bytes.div_ceil(1024));
        writeln!(
            out,
            "Saved {file} ({size_kib} KiB): {}.",
            self.holds.join(", ")
        )?;
        writeln!(
            out,
            "All of it is text, so you can read it before you send it."
        )?;
        saving::write_warnings(out, &self.warnings)
    }
}

pub(super) fn run(args: Args) -> Result<bool> {
    let subject = saving::subject(&args.root, &args.out)?;
    let plan = subject.plan(None);
    let mut bundle = Bundle::gather(&subject.machine, plan.as_ref().ok(), args.ask_guests);
    bundle
        .errors
        .extend(plan.err().map(|why| ("audit.txt", why)));
    let (manifest, bytes) = bundle.pack()?;
    files::write_new(&args.out, &bytes)?;
    let warning = |(name, why): &(_, anyhow::Error)| format!("it lacks {name}: {why:#}");
    args.output.print(&Saved {
        file: args.out.display().to_string(),
        size_bytes: bytes.len(),
        holds: manifest.files,
        warnings: bundle.errors.iter().map(warning).collect(),
    })?;
    Ok(manifest.missing.is_empty())
}
