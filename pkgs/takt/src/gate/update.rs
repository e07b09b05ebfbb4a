//! A program update: a system that differs only in its guests' user space is tried without a boot.
//!
//! Its boot entry is spent until it has passed, and then kept. So after a power cut at any step a
//! kept system boots, and no trial holds the plant.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use takt_model::trial::{GateState, Outcome, Trial};
use takt_sys::files::{self, Compare};
use takt_sys::history::History;
use takt_sys::paths::{UPDATED_SINCE_SWITCH_MARK, UPDATED_SYSTEM_LINK};
use takt_sys::warning::warn_on_error;
use takt_sys::{identity, nixos};

use super::Gate;

const BEFORE_UPDATE_ROOT: &str = "before-update";

impl Gate<'_> {
    /// Whether the guests could be changed now, and a power cut then lead back to what runs.
    pub(crate) fn ensure_ready_for_update(&self) -> Result<GateState> {
        let gate = self.state.gate()?.filter(|it| it.state == Outcome::Kept);
        let gate = gate.context(
            "the running system is not kept, or an update is under way; see 'takt status'",
        )?;
        let way_back = (self.way_back.check(Compare::Sizes))
            .context("a failed update would have no way back; 'takt audit' has the remedy")?;
        ensure!(
            way_back.system == self.in_service.system,
            "a failed update would not go back to what runs now; is the boot partition full?"
        );
        Ok(gate)
    }

    /// Stores the verdict of `attempt`. [`Self::end_update`] must
    /// follow, however this ends.
    pub(crate) fn try_update(
        &self,
        next: &Path,
        guests: &[String],
        attempt: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let lock = self.state.lock()?;
        let before = self.ensure_ready_for_update()?;
        let mut trial = Trial {
            generation: nixos::generation_of(self.machine, next),
            updated_guests: guests.to_vec(),
            is_repeat: false,
            ..self.new_trial()
        };
        // A probation is no trial of the PC.
        let keeper = identity::other_keeper(self.machine, &self.in_service.system);
        trial.machine = keeper.or(trial.machine);
        // First, or the end of this update could take an earlier one's verdict for its own.
        History::read(self.machine).store(&trial)?;
        self.state.set_gate(&GateState {
            state: Outcome::OnTrial,
            detail: "a program update begins".into(),
            probation: true,
            update: Some(next.to_owned()),
            ..before
        })?;
        self.spend_tries(next)?;
        drop(lock);

        let passed = attempt();
        let _lock = self.state.lock()?;
        let history = History::read(self.machine);
        trial.verdict = Outcome::Kept;
        let Err(error) = passed.and_then(|()| history.store(&trial)) else {
            return Ok(());
        };
        (trial.verdict, trial.reasons) = (Outcome::Rejected, vec![format!("{error:#}")]);
        history.store(&trial)
    }

    pub(crate) fn report_update(&self, detail: &str) -> Result<()> {
        let _lock = self.state.lock()?;
        let gate = self.state.gate()?.context("no update is under way")?;
        eprintln!("takt: {detail}");
        let detail = detail.into();
        self.state.set_gate(&GateState { detail, ..gate })
    }

    /// Keeps the update if it passed, and returns its trial. Otherwise `run_guests_of` gets the
    /// system to go back to.
    pub(crate) fn end_update(
        &self,
        run_guests_of: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Option<Trial>> {
        let lock = self.state.lock()?;
        let Some(next) = self.state.gate()?.and_then(|gate| gate.update) else {
            return Ok(None);
        };
        let trial = History::read(self.machine).trials.pop().filter(|it| {
            let is_of_this_boot = it.boot_id.as_ref() == Some(&self.boot_id);
            is_of_this_boot && it.generation.system == next && it.fell_back_to.is_none()
        });
        match trial {
            Some(trial) if trial.verdict == Outcome::Kept => {
                warn_on_error(self.bless(&next));
                let earlier = &self.in_service.system;
                warn_on_error(nixos::protect(self.machine, BEFORE_UPDATE_ROOT, earlier));
                self.put_in_service(&next, "its program update passed the probation")?;
                return Ok(Some(trial));
            }
            Some(trial) if trial.verdict == Outcome::OnTrial => {
                warn_on_error(History::read(self.machine).store(&Trial {
                    verdict: Outcome::Interrupted,
                    reasons: vec!["the update was stopped before its verdict".into()],
                    ..trial
                }));
            }
            _ => {}
        }
        // A deployment in the meantime may have renewed them.
        warn_on_error(self.spend_tries(&next));
        drop(lock);
        let restarted = run_guests_of(&self.in_service.system);
        warn_on_error(self.finish_rollback());
        let _lock = self.state.lock()?;
        self.put_in_service(&self.in_service.system, "it is back after a failed update")?;
        restarted.map(|()| None)
    }

    /// What `takt guest rollback` goes back to.
    pub(crate) fn system_before_update(&self) -> Result<PathBuf> {
        (self.machine.link_target(nixos::gc_root(BEFORE_UPDATE_ROOT)))
            .filter(|it| *it != self.in_service.system && self.way_back.is_kept(it))
            .context("no program update is left to undo; deploy the earlier version as an update")
    }

    /// `earlier` was kept, so it needs no probation.
    pub(crate) fn undo_update(
        &self,
        earlier: &Path,
        run_guests_of: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        self.ensure_ready_for_update()?;
        self.make_default(earlier)?;
        let restarted = run_guests_of(earlier);
        let _lock = self.state.lock()?;
        self.put_in_service(earlier, "it is back by 'takt guest rollback'")?;
        warn_on_error(files::remove(
            &self.machine.path(nixos::gc_root(BEFORE_UPDATE_ROOT)),
        ));
        restarted
    }

    fn put_in_service(&self, system: &Path, detail: &str) -> Result<()> {
        files::link_atomically(&self.machine.path(UPDATED_SYSTEM_LINK), system)?;
        files::write_atomically(&self.machine.path(UPDATED_SINCE_SWITCH_MARK), "")?;
        warn_on_error(self.way_back.lead_to(system));
        eprintln!(
            "takt: {}: {detail}",
            nixos::generation_of(self.machine, system)
        );
        self.state.set_gate(&GateState {
            other_machine: self.state.gate()?.and_then(|it| it.other_machine),
            ..GateState::new(Outcome::Kept, detail)
        })
    }
}
