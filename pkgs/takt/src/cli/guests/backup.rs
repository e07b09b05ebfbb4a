//! `takt backup`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use takt_model::text::printable;
use takt_sys::paths::BACKUP_LOCK;
use takt_sys::state::RunState;
use takt_sys::{Machine, files};

use super::confirm::Consent;
use crate::backup::save::Draft;
use crate::backup::{Backup, Manifest, contents};
use crate::cli::output::Output;
use crate::lifecycle::signals::stop_on_signals;
use crate::lifecycle::{control, interlock};

/// Saves the guests' data, the flake and the evidence, for 'takt install --restore'.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A new folder on another drive
    folder: PathBuf,
    /// Also save the SSH host keys. Whoever has the backup can then pose as this machine
    #[arg(long)]
    host_keys: bool,
    /// Only show what would be saved, and which guests would stop for it
    #[arg(long)]
    dry_run: bool,
    /// Read an earlier backup through, and say whether it is whole
    #[arg(long, conflicts_with_all = ["host_keys", "dry_run"])]
    verify: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

impl fmt::Display for Manifest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.as_deref().unwrap_or("a host without a name");
        let mut lines = vec![format!("Backup of {host}, {}", self.made_at)];
        for it in &self.archives {
            let guests = it.guests.join(" and ");
            let cost = match it.stopped_s {
                Some(seconds) => format!(", with {guests} shut down for {seconds} s"),
                None if guests.is_empty() => String::new(),
                None => format!(", with {guests} shut down meanwhile"),
            };
            let size_mib = it.bytes.div_ceil(1 << 20);
            lines.push(format!("  {}: {size_mib} MiB{cost}", it.file));
            lines.extend(it.paths.iter().map(|it| format!("    {}", it.display())));
        }
        lines.extend(self.left_out.iter().map(|it| {
            let disk = it.display();
            format!("Warning: a guest's {disk} is a device, and is not in it; copy that yourself")
        }));
        (lines.iter()).try_for_each(|it| writeln!(out, "{}", printable(it)))
    }
}

pub(super) fn run(args: Args) -> Result<bool> {
    let folder = args.folder.display();
    if args.verify {
        args.output.print(&Backup::open(&args.folder)?.manifest)?;
        eprintln!("takt: {folder} is whole");
        return Ok(true);
    }
    let machine = Machine::live();
    let plan = RunState::of(&machine).require_active_plan()?;
    let _lock = files::try_lock(BACKUP_LOCK.as_ref())?
        .context("another 'takt backup' is running; let it end first")?;
    let manifest = contents::survey(&machine, &plan, args.host_keys)?;
    let draft = Draft::new(&machine, manifest, &args.folder)?;
    if draft.is_on_own_disk() {
        eprintln!("takt: warning: {folder} is on this machine's own disk; copy it to another");
    }
    if args.dry_run {
        return args.output.print(&draft.manifest).map(|()| true);
    }
    interlock::ensure_no_trial(&machine, &plan)?;
    eprint!("{}", draft.manifest);
    let guests = draft.manifest.archives.iter().flat_map(|it| &it.guests);
    let guests = Vec::from_iter(BTreeSet::from_iter(guests.cloned()));
    if !args.consent.is_given(&machine, &plan, &guests)? {
        return Ok(false);
    }
    // So that Ctrl-C leaves no guest down.
    let is_stopped = stop_on_signals(&machine)?;
    let may_go_on = || {
        ensure!(!is_stopped.load(Ordering::Relaxed), "stopped by a signal");
        Ok(())
    };
    let saved = draft.save(&control::while_stopped, &may_go_on)?;
    args.output.print(&saved)?;
    eprintln!("takt: {folder} is written, and has been read back");
    Ok(true)
}
