//! Updating only a guest's program, and going back from that.

pub mod data_copy;
pub mod kind;
pub mod sameness;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use takt_model::plan::Plan;
use takt_model::text::printable;
use takt_sys::history::History;
use takt_sys::paths::{ROLLBACK_REQUEST_LINK, UPDATE_REQUEST_LINK};
use takt_sys::state::{RunState, plan_of};
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, files, nixos};

use super::control;
use super::status::next_system;
use crate::gate::live::with_gate;
use crate::gate::probation;

const UNIT: &str = "takt-update.service";

/// A change of programs that may begin.
pub(crate) struct Change {
    system: PathBuf,
    pub guests: Vec<String>,
}

impl Change {
    fn to(machine: &Machine, system: PathBuf) -> Result<Self> {
        with_gate(machine, |gate| gate.ensure_ready_for_update())?;
        let (now, active) = (
            nixos::in_service(machine)?,
            RunState::of(machine).require_active_plan()?,
        );
        match kind::program_guests(machine, &now.system, &active, &system) {
            Ok(guests) => Ok(Self { system, guests }),
            Err(why) => bail!(
                "{} differs in more than a guest's program: {why:#}. It takes \
                 'nixos-rebuild boot' and a reboot",
                nixos::generation_of(machine, &system)
            ),
        }
    }

    /// To the system that boots next, unless that is in service.
    pub(crate) fn staged(machine: &Machine) -> Result<Option<Self>> {
        let next = next_system(machine, &RunState::of(machine).require_active_plan()?)?.system;
        if next == nixos::in_service(machine)?.system {
            return Ok(None);
        }
        let change = Self::to(machine, next)?;
        for name in &change.guests {
            ensure!(
                !control::is_stopped_by_hand(machine, name),
                "{name} was stopped by hand, and a probation would run it; run 'takt guest start {name}' first"
            );
        }
        data_copy::ensure_room(machine, &change.guests)?;
        Ok(Some(change))
    }

    pub(crate) fn back(machine: &Machine) -> Result<Self> {
        Self::to(
            machine,
            with_gate(machine, |gate| gate.system_before_update())?,
        )
    }

    /// In a service, so that a lost connection cannot leave it half done. Returns whether it passed.
    pub(crate) fn update(&self, machine: &Machine) -> Result<bool> {
        files::link_atomically(&machine.path(UPDATE_REQUEST_LINK), &self.system)?;
        let earlier = History::read(machine).trials.pop();
        let mut job = Command::new("systemctl").args(["start", UNIT]).spawn()?;
        let mut said = String::new();
        while job.try_wait()?.is_none() {
            let gate = RunState::of(machine).gate()?;
            if let Some(gate) = gate.filter(|it| it.update.is_some() && it.detail != said) {
                said = gate.detail;
                eprintln!("takt: {said}");
            }
            std::thread::sleep(Duration::from_millis(250));
        }
        let now = nixos::in_service(machine)?;
        if now.system == self.system {
            eprintln!("takt: the update passed, and {now} is kept");
            return Ok(true);
        }
        let trial = History::read(machine).trials.pop();
        let trial = trial.filter(|it| Some(it) != earlier.as_ref());
        let trial = trial
            .with_context(|| format!("the update did not begin; see 'journalctl -u {UNIT}'"))?;
        let reasons = printable(&trial.reasons.join("; "));
        eprintln!("takt: the update failed, and {now} is back: {reasons}");
        Ok(false)
    }

    pub(crate) fn roll_back(&self, machine: &Machine) -> Result<()> {
        files::link_atomically(&machine.path(ROLLBACK_REQUEST_LINK), &self.system)?;
        nixos::systemctl(&["start", UNIT])?;
        ensure!(
            nixos::in_service(machine)?.system == self.system,
            "the earlier program is not back; see 'journalctl -u {UNIT}'"
        );
        Ok(())
    }
}

fn take_request(machine: &Machine, link: &str) -> Result<Option<PathBuf>> {
    let system = machine.link_target(link);
    system
        .map(|it| files::remove(&machine.path(link)).map(|()| it))
        .transpose()
}

fn start_unless_stopped(machine: &Machine, names: &[String]) -> Result<()> {
    let mut names = names.to_vec();
    names.retain(|name| !control::is_stopped_by_hand(machine, name));
    control::start(&names)
}

fn to_restart(active: &Plan, next: &Plan) -> Vec<String> {
    let guests = next.guests.iter();
    let changed = guests.filter(|(name, guest)| active.guests.get(*name) != Some(guest));
    changed.map(|(name, _)| name.clone()).collect()
}

fn activate(machine: &Machine, next: &Plan) -> Result<()> {
    let state = RunState::of(machine);
    let _lock = state.lock()?;
    let guests = next.guests.clone();
    state.activate(&Plan {
        guests,
        ..state.require_active_plan()?
    })
}

/// The plan first, so that whatever starts the guest from now on starts the earlier one.
fn go_back_to(machine: &Machine, system: &Path) -> Result<()> {
    let earlier = plan_of(machine, system)?;
    let names = to_restart(&RunState::of(machine).require_active_plan()?, &earlier);
    activate(machine, &earlier)?;
    control::stop(&names).and_then(|()| start_unless_stopped(machine, &names))
}

/// The start of takt-update.service.
pub(crate) fn try_requested(machine: &Machine) -> Result<()> {
    let request = take_request(machine, UPDATE_REQUEST_LINK)?;
    if let Some(earlier) = take_request(machine, ROLLBACK_REQUEST_LINK)? {
        ensure!(
            request.is_none(),
            "both an update and a rollback were asked for; ask again"
        );
        return with_gate(machine, |gate| {
            gate.undo_update(&earlier, |it| go_back_to(machine, it))
        });
    }
    let request = request.context("no update was asked for; run 'takt guest update'")?;
    let Change { system, guests } = Change::to(machine, request)?;
    let next = plan_of(machine, &system)?;
    let names = to_restart(&RunState::of(machine).require_active_plan()?, &next);
    with_gate(machine, |gate| {
        let report = |step: &str| gate.report_update(&format!("{step} {}", guests.join(" and ")));
        gate.try_update(&system, &guests, || {
            report("stopping")?;
            control::stop(&names)?;
            let changed = report("copying the data of")
                .and_then(|()| names.iter().try_for_each(|it| data_copy::make(machine, it)))
                .and_then(|()| activate(machine, &next));
            // After a failure these are still the earlier guests.
            warn_on_error(report("starting"));
            changed.and(start_unless_stopped(machine, &names))?;
            report("watching the probation of")?;
            probation::watch(machine, &next, &guests)
        })
    })
}

/// The end of takt-update.service, also if its start was killed.
pub(crate) fn end(machine: &Machine) -> Result<()> {
    let kept = with_gate(machine, |gate| {
        gate.end_update(|earlier| {
            warn_on_error(gate.report_update("going back to the earlier program"));
            go_back_to(machine, earlier)
        })
    })?;
    for name in kept.iter().flat_map(|trial| &trial.updated_guests) {
        warn_on_error(data_copy::keep_newest(machine, name));
    }
    Ok(())
}
