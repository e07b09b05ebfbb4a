//! Putting the active plan's live tunings into effect.

use anyhow::Result;
use takt_sys::Machine;
use takt_sys::state::{self, RunState};

use crate::audit::Audit;
use crate::tune;

/// Returns what was read back.
pub(crate) fn apply(machine: &Machine) -> Result<Audit> {
    let state = RunState::of(machine);
    // Before the lock's file is made, so that a PC without takt is left as it was.
    let booted = state::read_plan(&machine.path(state::BOOTED_PLAN))?;
    let _lock = state.lock()?;
    let plan = state.active_plan()?.unwrap_or(booted);
    state.activate(&plan)?;
    let applied = tune::apply(machine, &plan)?;
    for error in applied.refusals.iter().chain(&applied.unrestored) {
        eprintln!("takt: {error:#}");
    }
    Ok(Audit::from_findings(machine, applied.findings))
}
