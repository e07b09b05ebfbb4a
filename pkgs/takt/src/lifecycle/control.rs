//! Releasing and restarting a guest.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use takt_model::diff::{Diff, TakesEffect};
use takt_model::plan::Plan;
use takt_model::trial::Outcome;
use takt_sys::state::RunState;
use takt_sys::warning::warn;
use takt_sys::{Machine, nixos};

use crate::guest::{client, unit_name};
use crate::tune::placement;
use crate::{gate, tour};

/// Waits until this boot is kept and the guest answers, then lets its control services start.
pub fn release(machine: &Machine, active: &Plan, name: &str) -> Result<()> {
    let guest = active.guest(name)?;
    if tour::holds_control(machine) {
        eprintln!("takt: {name} is held until the tour is over; see 'takt tour report'");
    }
    while tour::holds_control(machine)
        || gate::state_of_boot(machine, active)? != Outcome::Kept
        || client::status(guest).is_err()
    {
        sleep(Duration::from_secs(1));
    }
    // Some network drivers spread their interrupts when a link comes up.
    for error in placement::clear_isolated_cpus(machine, active) {
        warn(error);
    }
    ensure!(
        client::release(guest)?.released,
        "the guest did not take its release"
    );
    Ok(())
}

/// The active plan with guest `name` as `next` has it, if a restart is all that takes.
pub fn adopt(active: &Plan, next: &Plan, name: &str) -> Result<Plan> {
    active.guest(name)?;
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
    merged
        .guests
        .insert(name.to_owned(), next.guest(name)?.clone());
    Ok(merged)
}

pub fn restart(machine: &Machine, next: &Plan, name: &str) -> Result<()> {
    let state = RunState::of(machine);
    let lock = state.lock()?;
    let active = state.require_active_plan()?;
    super::interlock::ensure_no_trial(machine, &active)?;
    let merged = adopt(&active, next, name)?;
    let unit = unit_name(name);
    nixos::systemctl(&["stop", &unit])?;
    state.activate(&merged)?;
    // Starting can run takt-apply.service, which takes the lock.
    drop(lock);
    // A unit that stopped cleanly is no longer loaded, and has nothing to reset.
    let _ = nixos::systemctl(&["reset-failed", "--quiet", &unit]);
    nixos::systemctl(&["start", &unit])
}
