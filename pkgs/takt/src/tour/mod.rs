//! Comparing the full system with its stages, by booting and measuring each in turn.
//!
//! A stage is only ever booted once, by the loader's one-shot entry, and each stop is tried
//! once. So whatever hangs or dies, the machine comes back to the full system and the tour ends.

mod counts;
mod events;
mod monitoring;
pub(crate) mod round;
pub mod schedule;
pub(crate) mod sequence;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use takt_model::tour::{RoundResult, ScheduledBoot, Tour};
use takt_sys::paths::{ACTIVE_TOUR_LINK, TOUR_ENDED_MARK, TOURS_FOLDER};
use takt_sys::{Machine, files, state};

const TOUR_FILE: &str = "tour.json";
pub(crate) const PAGE_FILE: &str = "comparison.html";

pub fn load(folder: &Path) -> Result<Option<Tour>> {
    state::load(&folder.join(TOUR_FILE))
}

pub fn require(folder: &Path) -> Result<Tour> {
    load(folder)?.with_context(|| {
        let folder = folder.display();
        format!("{folder} holds no {TOUR_FILE}; give one of the folders in {TOURS_FOLDER}")
    })
}

pub fn store(folder: &Path, tour: &Tour) -> Result<()> {
    files::write_atomically(&folder.join(TOUR_FILE), &tour.to_json()?)
}

/// The folder of the tour that is under way.
pub fn active(machine: &Machine) -> Option<PathBuf> {
    machine.link_target(ACTIVE_TOUR_LINK)
}

pub(crate) fn holds_control(machine: &Machine) -> bool {
    // In this order, because the mark is made before the link goes.
    active(machine).is_some() || machine.has(TOUR_ENDED_MARK)
}

pub(crate) fn hold_until_reboot(machine: &Machine) -> Result<()> {
    files::write_atomically(&machine.path(TOUR_ENDED_MARK), "")
}

pub fn activate(machine: &Machine, folder: &Path) -> Result<()> {
    files::link_atomically(&machine.path(ACTIVE_TOUR_LINK), folder)
}

pub(crate) fn deactivate(machine: &Machine) -> Result<()> {
    files::remove(&machine.path(ACTIVE_TOUR_LINK))
}

/// What follows this boot's part of the tour.
#[derive(Debug, PartialEq)]
pub enum NextAction {
    Boot(ScheduledBoot),
    /// The route is done. A last reboot brings the full system back as it was.
    Finish,
    /// Somebody has installed another system, which is none of the tour's business.
    Leave,
}

/// Does this boot's part, and stores it.
pub fn step(
    folder: &Path,
    booted_system: &Path,
    measure: impl FnOnce(&Tour, &ScheduledBoot) -> Vec<RoundResult>,
) -> Result<NextAction> {
    let mut tour = require(folder)?;
    if !tour.route.iter().any(|stop| stop.system == booted_system) {
        return Ok(NextAction::Leave);
    }
    if let Some(stop) = tour.next_stop().cloned() {
        let failed = |failure| vec![RoundResult::failed(&stop.name, stop.round, failure)];
        let visits = if tour.is_measuring {
            failed("the machine went down during the measurement")
        } else if stop.system != booted_system {
            failed("the system did not boot")
        } else {
            tour.is_measuring = true;
            store(folder, &tour)?;
            measure(&tour, &stop)
        };
        tour.visits.extend(visits);
        (tour.stops_done, tour.is_measuring) = (tour.stops_done + 1, false);
        store(folder, &tour)?;
    }
    Ok(tour
        .next_stop()
        .cloned()
        .map_or(NextAction::Finish, NextAction::Boot))
}
