//! The record of a crash, a hang or a missed deadline, and where it is kept.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use takt_model::health::{CycleTimes, IncidentKind};
use takt_model::text::{EMULATED, printable};
use takt_model::versioned::{self, Versioned};
use takt_report::figures::paragraph;
use takt_report::table::write_figures;
use takt_sys::paths::INCIDENTS_FOLDER;
use takt_sys::{Machine, files, is_absent, state};

use super::counters::HostCounts;
use crate::trace::diagnosis::{Late, advice};

/// For each guest and kind, so that a run of misses cannot push a crash out.
pub const KEPT_RECORDS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Incident {
    pub guest: String,
    pub kind: IncidentKind,
    pub time: String,
    pub summary: String,
    pub emulated: Option<bool>,
    /// Oldest first, like the lines.
    pub cycles: Vec<CycleTimes>,
    pub host: HostCounts,
    /// Of a miss, with `health.trace`.
    pub cause: Option<Late>,
    pub journal: Vec<String>,
    pub console: Vec<String>,
    /// Why a part is missing.
    pub notes: Vec<String>,
}

impl Versioned for Incident {
    const FORMAT: &'static str = "takt-incident";
    const VERSION: u64 = 1;
}

fn path_of(machine: &Machine, id: &str) -> PathBuf {
    machine.path(INCIDENTS_FOLDER).join(format!("{id}.json"))
}

/// The guest, the kind and the number, in an id such as `plc-miss-7`.
fn parts_of(id: &str) -> Option<(&str, &str, u32)> {
    let (rest, number) = id.rsplit_once('-')?;
    let (guest, kind) = rest.rsplit_once('-')?;
    Some((guest, kind, number.parse().ok()?))
}

/// Each guest's in the order in which they happened, whatever the clock said.
pub fn ids(machine: &Machine) -> Result<Vec<String>> {
    let names = match machine.list(INCIDENTS_FOLDER) {
        Err(error) if is_absent(&error) => Vec::new(),
        names => names?,
    };
    let ids = names.iter().filter_map(|name| name.strip_suffix(".json"));
    let mut ids: Vec<_> = ids.map(String::from).collect();
    ids.sort_by_key(|id| parts_of(id).map(|(guest, _, number)| (guest.to_owned(), number)));
    Ok(ids)
}

pub fn read(machine: &Machine, id: &str) -> Result<Incident> {
    state::load(&path_of(machine, id))?
        .with_context(|| format!("there is no incident {id:?}; 'takt incidents' lists them"))
}

impl Incident {
    /// Returns its id. A record that somebody has renamed is never deleted.
    pub fn store(&self, machine: &Machine) -> Result<String> {
        let (ids, kind) = (ids(machine)?, self.kind.to_string());
        let all = ids.iter().filter_map(|id| Some((id, parts_of(id)?)));
        let own: Vec<_> = all.filter(|(_, parts)| parts.0 == self.guest).collect();
        // First, which makes room on a full disk.
        let alike = own.iter().rev().filter(|(_, parts)| parts.1 == kind);
        for (old, _) in alike.skip(KEPT_RECORDS - 1) {
            files::remove(&path_of(machine, old))?;
        }
        let number = own.last().map_or(1, |(_, parts)| parts.2.saturating_add(1));
        let id = format!("{}-{kind}-{number}", self.guest);
        files::make_private_folder(&machine.path(INCIDENTS_FOLDER))?;
        files::write_atomically(&path_of(machine, &id), &versioned::to_json(self)?)?;
        Ok(id)
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = format!("{}, {}: {}", self.time, self.guest, self.summary);
        writeln!(out, "{}", printable(&title))?;
        if let Some(late) = &self.cause {
            let (holder, held_us) = (&late.blame.culprit.holder, late.blame.culprit.held_us);
            paragraph(out, &format!("Culprit: {holder}, for {held_us:.1} µs"))?;
            paragraph(out, &advice(holder))?;
        }
        write!(out, "\n{}", self.host)?;
        if !self.cycles.is_empty() {
            let in_us = |time_ns| format!("{:.1}", f64::from(time_ns) / 1e3);
            let row =
                |it: &CycleTimes| [it.number.to_string(), in_us(it.late_ns), in_us(it.run_ns)];
            write_figures(
                out,
                ["Cycle", "Late, µs", "Ran, µs"],
                self.cycles.iter().map(row),
            )?;
        }
        for (title, lines) in [("Console", &self.console), ("Journal", &self.journal)] {
            writeln!(out, "\n{title}:")?;
            (lines.iter()).try_for_each(|line| writeln!(out, "| {}", printable(line)))?;
        }
        let emulated = (self.emulated == Some(true)).then_some(EMULATED);
        let mut notes = self.notes.iter().map(String::as_str).chain(emulated);
        notes.try_for_each(|note| paragraph(out, &format!("Note: {note}")))
    }
}
