//! The boot gate: a system that was never kept is on trial, and stays only if it passes.
//!
//! Power can fail between any two writes. So each write leaves a state from which the next
//! boot is safe, and every boot of a kept system finishes what an earlier one left undone.
//! Any write can also fail, and any file be damaged. So nothing rests on one disk alone, and
//! the gate reboots only when it has read back a whole way back.

pub mod checks;
mod fallback;
pub mod judge;
pub mod live;
pub mod probation;
#[cfg(test)]
mod tests;
mod update;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use takt_model::plan::{GateSettings, Plan};
use takt_model::trial::{GateState, Generation, Outcome, Trial};
use takt_sys::boot_entry::Counter;
use takt_sys::boot_loader::BootLoader;
use takt_sys::files::Compare;
use takt_sys::history::History;
use takt_sys::state::RunState;
use takt_sys::warning::warn_on_error;
use takt_sys::way_back::WayBack;
use takt_sys::{Machine, identity, nixos};

pub(crate) use fallback::rolled_back;
pub use fallback::stage;

#[derive(Default)]
pub struct Judgement {
    /// Empty when the system passed.
    pub reasons: Vec<String>,
    pub runs: Vec<PathBuf>,
}

/// What the gate does beyond files.
pub trait Actions {
    fn judge(&self, report_progress: &dyn Fn(&str)) -> Judgement;
    fn has_probation(&self) -> bool;
    /// The guests are being released.
    fn watch_probation(&self) -> Result<()>;
    /// Takes a release back, which takes a restart of the guests.
    fn hold_guests(&self) -> Result<()>;
    /// Points the system profile and the boot loader at `generation`.
    fn make_default(&self, generation: &Generation) -> Result<()>;
    fn reboot(&self) -> Result<()>;
}

pub struct Gate<'a> {
    machine: &'a Machine,
    settings: &'a GateSettings,
    actions: &'a dyn Actions,
    loader: BootLoader<'a>,
    way_back: WayBack<'a>,
    state: RunState<'a>,
    /// The booted system, until a program update.
    in_service: Generation,
    boot_id: String,
}

/// Whether this boot may take live changes and benchmarks, as far as the gate goes.
pub fn state_of_boot(machine: &Machine, active: &Plan) -> Result<Outcome> {
    if active.boot.stage.is_some() {
        return Ok(Outcome::Rejected);
    }
    let Some(settings) = &active.gate else {
        return Ok(Outcome::Kept);
    };
    if let Some(gate) = RunState::of(machine).gate()? {
        return Ok(gate.state);
    }
    // The gate has not run yet, or never will, as in rescue mode.
    let booted = nixos::booted(machine)?.system;
    let is_trusted =
        settings.trusts_other_machine || identity::other_keeper(machine, &booted).is_none();
    Ok(
        match WayBack::of(machine, settings).is_kept(&booted) && is_trusted {
            true => Outcome::Kept,
            false => Outcome::OnTrial,
        },
    )
}

/// Whether this boot may move outputs.
pub fn allows_control(machine: &Machine, active: &Plan) -> Result<bool> {
    Ok(match state_of_boot(machine, active)? {
        Outcome::OnTrial => RunState::of(machine).gate()?.is_some_and(|it| it.probation),
        outcome => outcome == Outcome::Kept,
    })
}

impl<'a> Gate<'a> {
    pub fn new(
        machine: &'a Machine,
        settings: &'a GateSettings,
        actions: &'a dyn Actions,
    ) -> Result<Self> {
        Ok(Self {
            machine,
            settings,
            actions,
            loader: BootLoader::of(machine, settings),
            way_back: WayBack::of(machine, settings),
            state: RunState::of(machine),
            in_service: nixos::in_service(machine)?,
            boot_id: machine.read("/proc/sys/kernel/random/boot_id")?,
        })
    }

    /// Runs once a boot. Returns whether the booted system is kept.
    pub fn run(&self) -> Result<bool> {
        let lock = self.state.lock()?;
        if let Some(outcome) = self.decision()? {
            return Ok(outcome == Outcome::Kept);
        }
        if self.way_back.is_kept(&self.in_service.system) {
            // First, so that no trouble below holds up the plant.
            let is_tried_again = self.announce_kept_system()?;
            warn_on_error(self.close_interrupted_trials());
            warn_on_error(self.bless(&self.in_service.system));
            warn_on_error(self.way_back.lead_to(&self.in_service.system));
            // The boot loader's installer calls takt, which takes the lock.
            drop(lock);
            warn_on_error(self.finish_rollback());
            self.tidy_up();
            if !is_tried_again {
                return Ok(true);
            }
            let trial = self.trial_of_this_boot();
            warn_on_error(History::read(self.machine).store(&trial));
            return self.try_system(trial);
        }

        if let Some(trial) = self.unheeded_verdict() {
            return self.reject(trial).map(|()| false);
        }
        self.announce(Outcome::OnTrial, "starting")?;
        warn_on_error(self.close_interrupted_trials());
        let trial = self.trial_of_this_boot();
        warn_on_error(History::read(self.machine).store(&trial));
        warn_on_error(self.ensure_counted());
        // For a hang. On an overdrawn boot, a rejection must still see what led the loader here.
        if Counter::of_this_boot(self.machine)
            .is_none_or(|it| !it.is_overdrawn(self.settings.tries))
        {
            warn_on_error(self.way_back.secure());
        }
        self.tidy_up();
        drop(lock);
        self.try_system(trial)
    }

    /// Returns whether it needs a new trial, because another PC kept it.
    fn announce_kept_system(&self) -> Result<bool> {
        let Some(change) = identity::change_since_kept(self.machine, &self.in_service.system)
        else {
            return (self.announce(Outcome::Kept, "it passed its trial in an earlier boot"))
                .map(|()| false);
        };
        let detail = format!("it passed its trial on another machine: {change}");
        if !self.settings.trusts_other_machine {
            return self.announce(Outcome::OnTrial, &detail).map(|()| true);
        }
        let gate = GateState {
            other_machine: Some(change),
            ..GateState::new(Outcome::Kept, &detail)
        };
        self.publish(&gate).map(|()| false)
    }

    fn try_system(&self, mut trial: Trial) -> Result<bool> {
        let report = |detail: &str| warn_on_error(self.report_progress(detail, false));
        let mut judgement = self.actions.judge(&report);
        if judgement.reasons.is_empty() && self.actions.has_probation() {
            let released = self.report_progress("its control services run on probation", true);
            let fault = released.and_then(|()| self.actions.watch_probation()).err();
            judgement.reasons.extend(fault.map(|it| format!("{it:#}")));
        }
        let _lock = self.state.lock()?;
        // The deadline may have come first.
        if self.decision()?.is_some() {
            return Ok(false);
        }
        trial.runs = judgement.runs;
        trial.reasons = judgement.reasons;
        if trial.reasons.is_empty() {
            match self.keep(trial.clone()) {
                Ok(()) => return Ok(true),
                Err(error) => {
                    trial.reasons = vec![format!("it passed, but cannot be kept: {error:#}")]
                }
            }
        }
        self.reject(trial).map(|()| false)
    }

    /// Ends a trial that cannot reach its verdict. Does nothing to any other boot.
    pub(crate) fn abort(&self, reason: &str) -> Result<()> {
        let _lock = self.state.lock()?;
        let has_no_trial =
            self.state.gate()?.is_none() && self.way_back.is_kept(&self.in_service.system);
        if self.decision()?.is_some() || has_no_trial {
            return Ok(());
        }
        warn_on_error(self.close_interrupted_trials());
        let mut trial = self.trial_of_this_boot();
        trial.reasons = vec![reason.to_owned()];
        self.reject(trial)
    }

    /// The operator's last word on a rejected system that has stayed up, or on another PC.
    pub(crate) fn keep_by_hand(&self) -> Result<()> {
        let _lock = self.state.lock()?;
        let gate = self.state.gate()?.filter(|it| it.update.is_none());
        ensure!(
            gate.is_some_and(|it| it.state == Outcome::Rejected || it.other_machine.is_some()),
            "only a rejected system can be kept by hand; 'takt status' shows the gate's state"
        );
        let mut trial = self.new_trial();
        trial.reasons = vec!["kept by hand, without passing".into()];
        self.keep(trial)
    }

    fn tidy_up(&self) {
        warn_on_error(History::read(self.machine).mend());
        fallback::keep_room(self.machine, &self.loader);
    }

    /// The rejection of an earlier boot, which could not take this system's tries away.
    fn unheeded_verdict(&self) -> Option<Trial> {
        let is_retry = Counter::of_this_boot(self.machine)
            .is_some_and(|it| it.done > 1 && !it.is_overdrawn(self.settings.tries));
        History::read(self.machine).trials.pop().filter(|latest| {
            is_retry
                && (latest.verdict, &latest.fell_back_to) == (Outcome::Rejected, &None)
                && latest.generation.system == self.in_service.system
                && self.way_back.check(Compare::Sizes).is_ok()
        })
    }

    fn decision(&self) -> Result<Option<Outcome>> {
        // During a program update, the boot's own trial is long over.
        let state = (self.state.gate()?).map(|it| it.update.map_or(it.state, |_| Outcome::Kept));
        Ok(state.filter(|state| *state != Outcome::OnTrial))
    }

    fn announce(&self, state: Outcome, detail: &str) -> Result<()> {
        self.publish(&GateState::new(state, detail))
    }

    fn publish(&self, gate: &GateState) -> Result<()> {
        eprintln!("takt: {}, {}: {}", self.in_service, gate.state, gate.detail);
        self.state.set_gate(gate)
    }

    fn report_progress(&self, detail: &str, probation: bool) -> Result<()> {
        let _lock = self.state.lock()?;
        match self.decision()? {
            None => self.publish(&GateState {
                probation,
                ..GateState::new(Outcome::OnTrial, detail)
            }),
            Some(_) if probation => bail!("the trial was ended before its probation"),
            Some(_) => Ok(()),
        }
    }

    fn new_trial(&self) -> Trial {
        Trial {
            boot_id: Some(self.boot_id.clone()),
            started_at: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
            machine: Some(identity::of(self.machine)),
            is_repeat: self.way_back.is_kept(&self.in_service.system),
            ..History::read(self.machine).new_trial(&self.in_service, Outcome::OnTrial)
        }
    }

    fn trial_of_this_boot(&self) -> Trial {
        let latest = History::read(self.machine).trials.pop();
        let begun = latest.filter(|trial| trial.boot_id.as_ref() == Some(&self.boot_id));
        begun.unwrap_or_else(|| self.new_trial())
    }

    fn close_interrupted_trials(&self) -> Result<()> {
        let history = History::read(self.machine);
        for trial in &history.trials {
            if trial.verdict == Outcome::OnTrial && trial.boot_id.as_ref() != Some(&self.boot_id) {
                history.store(&Trial {
                    verdict: Outcome::Interrupted,
                    reasons: vec![
                        "it ended without a verdict: a panic, a hang, a reboot or a power cut"
                            .into(),
                    ],
                    ..trial.clone()
                })?;
            }
        }
        Ok(())
    }

    /// An entry without a counter would be booted for ever, however its trials end.
    fn ensure_counted(&self) -> Result<()> {
        let spent = Counter {
            left: 0,
            done: self.settings.tries,
        };
        let entries = self.loader.entries_of(&self.in_service.system)?;
        let mut uncounted = entries.iter().filter(|entry| entry.counter.is_none());
        uncounted.try_for_each(|entry| self.loader.set_counter(entry, Some(spent)))
    }

    fn bless(&self, system: &Path) -> Result<()> {
        let entries = self.loader.entries_of(system)?;
        (entries.iter()).try_for_each(|entry| self.loader.set_counter(entry, None))
    }

    /// The stored trial is what makes a system kept. A cut before it means a new trial.
    fn keep(&self, mut trial: Trial) -> Result<()> {
        let entries = self.loader.entries_of(&self.in_service.system)?;
        // One that was kept before may have only takt's own.
        ensure!(
            !entries.is_empty() || trial.is_repeat,
            "the boot menu has no entry for it"
        );
        self.bless(&self.in_service.system)?;
        trial.verdict = Outcome::Kept;
        History::read(self.machine).store(&trial)?;
        warn_on_error(self.way_back.lead_to(&self.in_service.system));
        let detail = trial
            .reasons
            .first()
            .map_or("it passed its trial", String::as_str);
        self.announce(Outcome::Kept, detail)
    }

    fn reject(&self, mut trial: Trial) -> Result<()> {
        // The counter first, so that a cut cannot leave a rejected system with tries.
        let fallback = match trial.is_repeat {
            true => Err(anyhow!("no system has passed on this machine")),
            false => self.prepare_fallback(),
        };
        let was_released = self.state.gate()?.is_some_and(|it| it.probation);
        trial.verdict = Outcome::Rejected;
        warn_on_error(History::read(self.machine).store(&trial));
        let reasons = trial.reasons.join("; ");
        match fallback {
            Ok(last_good) => {
                warn_on_error(self.announce(
                    Outcome::Rejected,
                    &format!("{reasons}. Going back to {last_good}."),
                ));
                self.actions.reboot()
            }
            Err(obstacle) => {
                let detail = format!(
                    "{reasons}. Staying up, because {obstacle:#}. The guests' control services are \
                     held: mend the cause and reboot, or run 'takt gate keep'."
                );
                self.announce(Outcome::Rejected, &detail)?;
                match was_released {
                    true => self.actions.hold_guests(),
                    false => Ok(()),
                }
            }
        }
    }
}

/// For a boot that cannot read its plan or its boot partition, as in the initrd. The loader
/// has already counted this try, so a reboot is all that a fallback needs.
pub(crate) fn may_abort_blindly(machine: &Machine, tries: u32) -> bool {
    let gate = RunState::of(machine).gate().ok().flatten();
    gate.is_none_or(|gate| gate.state == Outcome::OnTrial)
        && Counter::of_this_boot(machine).is_some_and(|counter| !counter.is_overdrawn(tries))
}
