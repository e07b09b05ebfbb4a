//! `takt logs` and `takt incidents`.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use takt_model::health::IncidentKind;
use takt_model::text::printable;
use takt_model::versioned::Versioned;
use takt_sys::Machine;
use takt_sys::paths::GUEST_LOGS_FOLDER;

use crate::cli::output::Output;
use crate::cli::root::Root;
use crate::guest::console::log::{self, JOURNAL};
use crate::supervise::{core_dumps, incident, logs_of};

/// Prints a guest's journal, also from before its restart or a power cut.
#[derive(clap::Args)]
pub(crate) struct LogsArgs {
    guest: String,
    #[command(flatten)]
    root: Root,
}

pub(super) fn logs(args: LogsArgs) -> Result<bool> {
    let machine = args.root.open()?;
    let known = guests_with_logs(&machine);
    ensure!(
        known.contains(&args.guest),
        "no journal of {:?} is kept, only of {known:?}; run as root. A guest sends it with its heartbeat",
        args.guest
    );
    let text = log::read(&logs_of(&machine, &args.guest).join(JOURNAL))?;
    // A reader that leaves early, as `head` does, is no error.
    let _ = io::stdout().write_all(text.as_bytes());
    Ok(true)
}

fn guests_with_logs(machine: &Machine) -> Vec<String> {
    machine.list(GUEST_LOGS_FOLDER).unwrap_or_default()
}

/// Lists the guests' crashes, hangs, missed deadlines and core dumps, or shows one's evidence.
#[derive(clap::Args)]
pub(crate) struct IncidentsArgs {
    /// An incident from the list, such as plc-miss-7
    id: Option<String>,
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Listing {
    incidents: Vec<Heading>,
    core_dumps: Vec<PathBuf>,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct Heading {
    id: String,
    guest: String,
    kind: IncidentKind,
    time: String,
    summary: String,
}

impl Versioned for Listing {
    const FORMAT: &'static str = "takt-incidents";
    const VERSION: u64 = 1;
}

pub(super) fn incidents(args: IncidentsArgs) -> Result<bool> {
    let machine = &args.root.open()?;
    if let Some(id) = args.id {
        return args
            .output
            .print(&incident::read(machine, &id)?)
            .map(|()| true);
    }
    let mut listing = Listing::default();
    for id in incident::ids(machine)? {
        match incident::read(machine, &id) {
            Ok(it) => listing.incidents.push(Heading {
                id,
                guest: it.guest,
                kind: it.kind,
                time: it.time,
                summary: it.summary,
            }),
            Err(error) => listing.unreadable.push(format!("{error:#}")),
        }
    }
    for name in guests_with_logs(machine) {
        let dumps = core_dumps::list(machine, &name).into_iter();
        listing.core_dumps.extend(dumps.map(|(path, _)| path));
    }
    args.output.print(&listing)?;
    Ok(listing.unreadable.is_empty())
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |text: String| writeln!(out, "{}", printable(&text));
        if self.incidents.is_empty() {
            line("No incident is on record.".into())?;
        }
        for it in &self.incidents {
            line(format!("{:<16}  {}  {}", it.id, it.time, it.summary))?;
        }
        for path in &self.core_dumps {
            line(format!("Core dump: {}", path.display()))?;
        }
        (self.unreadable.iter()).try_for_each(|why| line(format!("Left out: {why}")))
    }
}
