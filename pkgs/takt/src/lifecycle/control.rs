//! Stopping, starting and restarting a guest.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use takt_model::diff::{Diff, TakesEffect};
use takt_model::plan::Plan;
use takt_sys::paths::{STOPPED_MARK_PREFIX, UPDATED_SINCE_SWITCH_MARK};
use takt_sys::state::{self, RunState};
use takt_sys::{Machine, files, nixos, programs};

use crate::guest::unit_name;

/// The active plan with guest `name` as `next` has it, if a restart is all that takes.
pub fn adopt(active: &Plan, next: &Plan, name: &str) -> Result<Plan> {
    active.any_guest(name)?;
    let changes = Diff::between(active, next)?.changes;
    let mut own = changes
        .iter()
        .filter(|it| it.guest.as_deref() == Some(name));
    if let Some(change) = own.find(|it| it.takes_effect == TakesEffect::Reboot) {
        bail!(
            "{} has changed, which needs a reboot; to restart the guest as it is, run \
             'systemctl restart {}'",
            change.key,
            unit_name(name)
        );
    }
    let mut merged = active.clone();
    let guests = match active.guests.contains_key(name) {
        true => &mut merged.guests,
        false => &mut merged.ordinary_guests,
    };
    guests.insert(name.to_owned(), next.any_guest(name)?.clone());
    Ok(merged)
}

/// That of the system last switched to, or of a program update since.
fn declared_plan(machine: &Machine) -> Result<Plan> {
    match machine.has(UPDATED_SINCE_SWITCH_MARK) {
        true => state::plan_of(machine, &nixos::in_service(machine)?.system),
        false => state::read_plan(&machine.path(state::DECLARED_PLAN)),
    }
}

pub fn restart(machine: &Machine, name: &str) -> Result<()> {
    let state = RunState::of(machine);
    let lock = state.lock()?;
    let active = state.require_active_plan()?;
    if active.trial_needs(name) {
        super::interlock::ensure_no_trial(machine, &active)?;
    }
    let merged = adopt(&active, &declared_plan(machine)?, name)?;
    let names = [name.to_owned()];
    stop(&names)?;
    state.activate(&merged)?;
    // Starting can run takt-apply.service, which takes the lock.
    drop(lock);
    start(&names)
}

/// No update, and no return from one, starts it again.
pub(crate) fn stop_by_hand(machine: &Machine, name: &str) -> Result<()> {
    files::write_atomically(&machine.path(format!("{STOPPED_MARK_PREFIX}{name}")), "")?;
    stop(&[name.to_owned()])
}

pub(crate) fn is_stopped_by_hand(machine: &Machine, name: &str) -> bool {
    machine.has(format!("{STOPPED_MARK_PREFIX}{name}"))
}

pub(crate) fn forget_stop(machine: &Machine, name: &str) -> Result<()> {
    match is_stopped_by_hand(machine, name) {
        true => files::remove(&machine.path(format!("{STOPPED_MARK_PREFIX}{name}"))),
        false => Ok(()),
    }
}

/// Whatever becomes of the work, those that ran are started again. Returns for how many seconds
/// they were down.
pub(crate) fn while_stopped(
    names: &[String],
    work: &mut dyn FnMut() -> Result<()>,
) -> Result<Option<u64>> {
    let (running, began) = (running_among(names)?, Instant::now());
    let done = stop(names).and_then(|()| work()).and_then(|()| {
        let started = running_among(names)?.join(", ");
        ensure!(started.is_empty(), "{started} was started meanwhile");
        Ok(())
    });
    start(&running).and(done)?;
    Ok((!running.is_empty()).then(|| began.elapsed().as_secs()))
}

/// Also those that wait for their restart.
fn running_among(names: &[String]) -> Result<Vec<String>> {
    let mut running = Vec::new();
    for name in names {
        let mut show = Command::new("systemctl");
        show.args([
            "show",
            "--value",
            "--property=ActiveState",
            &unit_name(name),
        ]);
        if programs::quietly(&mut show)?.starts_with("activ") {
            running.push(name.clone());
        }
    }
    Ok(running)
}

pub(crate) fn stop(names: &[String]) -> Result<()> {
    (names.iter()).try_for_each(|name| nixos::systemctl(&["stop", &unit_name(name)]))
}

/// Also after too many starts. One guest's failure does not keep the others down.
pub(crate) fn start(names: &[String]) -> Result<()> {
    let start = |name: &String| {
        let unit = unit_name(name);
        // A unit that stopped cleanly is no longer loaded, and has nothing to reset.
        let _ = nixos::systemctl(&["reset-failed", "--quiet", &unit]);
        nixos::systemctl(&["start", &unit])
    };
    let outcomes: Vec<_> = names.iter().map(start).collect();
    outcomes.into_iter().collect()
}
