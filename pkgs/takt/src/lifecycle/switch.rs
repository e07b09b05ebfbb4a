//! Taking what can change live from a new plan, all or nothing.

use anyhow::{Context, Result, ensure};
use takt_model::diff::{Diff, TakesEffect};
use takt_model::finding::Finding;
use takt_model::plan::Plan;
use takt_model::trial::Outcome;
use takt_sys::boot_loader::BootLoader;
use takt_sys::paths::UPDATED_SINCE_SWITCH_MARK;
use takt_sys::state::RunState;
use takt_sys::{Machine, files};

use crate::{gate, tune};

#[derive(Debug, PartialEq)]
pub enum Switched {
    /// The booted system has no takt, so all of it waits for a reboot.
    NotBooted,
    /// A trial must judge the system that it booted, and no part of another.
    RefusedOnTrial,
    /// The booted system is a stage, whose tunings stay as they are.
    InStage,
    Applied,
    /// The old values are back. Holds why the new ones failed.
    Undone(Vec<String>),
}

/// Whether `switch-to-configuration ACTION` may go on.
pub(crate) fn before_switch(machine: &Machine, next: &Plan, action: &str) -> Result<bool> {
    if let Some(stage) = next.boot.stage {
        eprintln!(
            "takt: the stage {stage} must not become the default. Switch to the full system, \
             and choose the stage in the boot menu."
        );
        return Ok(false);
    }
    if let Some(gate) = &next.gate
        && matches!(action, "switch" | "boot")
    {
        BootLoader::of(machine, gate).remove_stale_temporary_file()?;
    }
    // An active plan that this takt cannot read must not block `nixos-rebuild boot`.
    let state = RunState::of(machine);
    if let Ok(Some(active)) = state.active_plan() {
        let diff = Diff::between(&active, next)?;
        if !diff.changes.is_empty() {
            eprint!("takt: the new system differs from what runs:\n{diff}");
        }
    }
    if !matches!(action, "switch" | "test") {
        return Ok(true);
    }
    match apply_live_part(machine, next).context("use 'nixos-rebuild boot', and reboot")? {
        Switched::Applied => {}
        Switched::NotBooted => eprintln!("takt: tunings and guests start with the next boot."),
        Switched::InStage => eprintln!("takt: this boot is a stage, so its tunings stay."),
        Switched::RefusedOnTrial => {
            eprintln!(
                "takt: this boot is on trial. Wait for the verdict, or use 'nixos-rebuild boot'."
            );
            return Ok(false);
        }
        Switched::Undone(faults) => {
            eprintln!("takt: the new settings did not hold, so the old ones were put back:");
            faults.iter().for_each(|fault| eprintln!("  {fault}"));
            return Ok(false);
        }
    }
    if machine.has(UPDATED_SINCE_SWITCH_MARK) {
        files::remove(&machine.path(UPDATED_SINCE_SWITCH_MARK))?;
    }
    if state
        .gate()?
        .is_some_and(|gate| gate.state == Outcome::Rejected)
    {
        eprintln!(
            "takt: the booted system was rejected, so this switch will list takt-gate.service \
             as failed. Reboot to put the new system on trial."
        );
    }
    Ok(true)
}

pub fn apply_live_part(machine: &Machine, next: &Plan) -> Result<Switched> {
    let state = RunState::of(machine);
    let _lock = state.lock()?;
    let Some(active) = state.active_plan()? else {
        return Ok(Switched::NotBooted);
    };
    if active.boot.stage.is_some() {
        return Ok(Switched::InStage);
    }
    if gate::state_of_boot(machine, &active)? == Outcome::OnTrial {
        return Ok(Switched::RefusedOnTrial);
    }
    let changes = Diff::between(&active, next)?.changes;
    if changes
        .iter()
        .all(|it| it.takes_effect != TakesEffect::Live)
    {
        return Ok(Switched::Applied);
    }

    let merged = active.with_live_part_of(next);
    ensure_nothing_starves(&active, &merged)?;
    let before = tune::observe(machine, &active);
    let attempt = tune::apply(machine, &merged).and_then(|applied| {
        let faults = faults(&before, applied);
        if faults.is_empty() {
            state.activate(&merged)?;
        }
        Ok(faults)
    });
    let mut faults = attempt.unwrap_or_else(|error| vec![format!("{error:#}")]);
    if faults.is_empty() {
        return Ok(Switched::Applied);
    }
    let undone = self::faults(&before, tune::apply(machine, &active)?);
    faults.extend(
        undone
            .iter()
            .map(|fault| format!("while restoring: {fault}")),
    );
    Ok(Switched::Undone(faults))
}

/// Evaluation checks the new plan as a whole, but its live part meets the booted rest.
fn ensure_nothing_starves(active: &Plan, merged: &Plan) -> Result<()> {
    const LIMIT: &str = "kernel.sched_rt_runtime_us";
    ensure!(
        merged.boot.worker_budget_us.is_none()
            || merged.live.sysctls.get(LIMIT).is_some_and(|it| it == "-1"),
        "this boot's worker budgets need {LIMIT} = -1"
    );
    let vcpu = merged.highest_vcpu_priority();
    for (name, old) in &active.live.kernel_thread_priorities {
        let new = merged.live.kernel_thread_priorities.get(name);
        ensure!(
            new.is_none_or(|new| *new > vcpu || new >= old),
            "{name} would starve behind a vCPU that still runs at priority {vcpu}"
        );
    }
    Ok(())
}

/// What was already wrong is left out, or it would block the switch that mends it.
fn faults(before: &[Finding], applied: tune::Applied) -> Vec<String> {
    let is_old = |now: &Finding| {
        (before.iter())
            .any(|old| (&old.id, &old.expected) == (&now.id, &now.expected) && !old.is_acceptable())
    };
    let new = applied
        .findings
        .iter()
        .filter(|it| !it.is_acceptable() && !is_old(it));
    let mut faults: Vec<_> = new.map(Finding::to_string).collect();
    let causes = if faults.is_empty() {
        Vec::new()
    } else {
        applied.refusals
    };
    faults.extend(
        causes
            .iter()
            .chain(&applied.unrestored)
            .map(|it| format!("{it:#}")),
    );
    faults
}
