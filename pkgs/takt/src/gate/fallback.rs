//! Keeping a way back to the last good system, and taking it.

use std::path::Path;

use anyhow::{Result, ensure};
use takt_model::plan::{GateSettings, Plan};
use takt_model::trial::{Generation, Outcome};
use takt_sys::boot_entry::Counter;
use takt_sys::boot_loader::BootLoader;
use takt_sys::files::Compare;
use takt_sys::history::History;
use takt_sys::space::Reserve;
use takt_sys::state::RunState;
use takt_sys::warning::{warn, warn_on_error};
use takt_sys::way_back::WayBack;
use takt_sys::{Machine, nixos};

use super::Gate;

/// Runs after NixOS has written the boot menu, which gives every new entry a counter
/// and leaves a spent one spent.
pub fn stage(machine: &Machine, settings: &GateSettings) -> Result<()> {
    let _lock = RunState::of(machine).lock()?;
    let loader = BootLoader::of(machine, settings);
    let way_back = WayBack::of(machine, settings);
    loader.retire_stages()?;
    if let Some(staged) = loader.staged()? {
        if way_back.is_kept(&staged.system) {
            loader.set_counter(&staged, None)?;
        } else if staged.is_bad() || staged.counter.is_none() {
            // Asking for a rejected system again means trying it again.
            loader.set_counter(&staged, Some(Counter::fresh(settings.tries)))?;
        }
    }
    match nixos::in_service(machine) {
        // Its boot may have left an older system as the way back, for want of room.
        Ok(booted) if way_back.is_kept(&booted.system) => way_back.lead_to(&booted.system)?,
        _ => way_back.secure()?,
    }
    if !way_back.kept_systems().is_empty() {
        keep_room(machine, &loader);
        if let Err(error) = way_back.check(Compare::Sizes) {
            warn(error.context("a failed trial would have no way back"));
        }
    }
    Ok(())
}

pub(super) fn keep_room(machine: &Machine, loader: &BootLoader) {
    warn_on_error(Reserve::for_records(machine).fill());
    warn_on_error(loader.keep_room());
}

/// The last update, if the machine went back from it. An error says why that cannot be told.
pub(crate) fn rolled_back(machine: &Machine, active: &Plan) -> Result<Option<Generation>> {
    // A program update keeps its entry spent until it has passed.
    if RunState::of(machine)
        .gate()?
        .is_some_and(|it| it.update.is_some())
    {
        return Ok(None);
    }
    let booted = nixos::in_service(machine)?.system;
    // Until the rollback is recorded, the spent entry stays the staged one.
    let staged = (active.gate.as_ref()).and_then(|it| BootLoader::of(machine, it).staged().ok()?);
    if let Some(spent) = staged.filter(|it| it.is_bad() && it.system != booted) {
        return Ok(Some(nixos::generation_of(machine, &spent.system)));
    }
    let history = History::read(machine);
    let trial = history.last()?.filter(|it| {
        let was_left = it.verdict != Outcome::Kept && it.generation.system != booted;
        it.fell_back_to.is_some() || (was_left && active.gate.is_some())
    });
    Ok(trial.map(|it| it.generation.clone()))
}

impl Gate<'_> {
    /// Marks the booted system bad. An error says why a reboot would not get away from it.
    pub(super) fn prepare_fallback(&self) -> Result<Generation> {
        let was_in_place = self.way_back.check(Compare::Bytes).is_ok();
        let secured = self.way_back.secure();
        let last_good = self.way_back.check(Compare::Bytes).map_err(|fault| {
            warn_on_error(self.renew_tries());
            match secured {
                Ok(()) => fault,
                Err(cause) => cause.context(fault),
            }
        })?;
        let counter = Counter::of_this_boot(self.machine);
        let is_overdrawn = counter.is_some_and(|it| it.is_overdrawn(self.settings.tries));
        match self.spend_tries(&self.in_service.system) {
            // The loader still counts, so reboots use up the tries.
            Err(error) if counter.is_some() => warn(error),
            outcome => outcome?,
        }
        ensure!(
            !(was_in_place && is_overdrawn),
            "it was booted although it had already failed: by hand, or by a default that \
             'bootctl set-default \"\"' removes"
        );
        Ok(nixos::generation_of(self.machine, &last_good.system))
    }

    /// A verdict is final: trying until a run happens to pass would be a false pass.
    pub(super) fn spend_tries(&self, system: &Path) -> Result<()> {
        for entry in self.loader.entries_of(system)? {
            let done = entry
                .counter
                .map_or(0, |it| it.done)
                .max(self.settings.tries);
            (self.loader).set_counter(&entry, Some(Counter { left: 0, done }))?;
        }
        Ok(())
    }

    /// Whoever mends the cause and reboots expects the staged system, or else this one.
    fn renew_tries(&self) -> Result<()> {
        let mut entries = self.loader.entries_of(&self.in_service.system)?;
        let staged = self.loader.staged()?;
        entries.extend(staged.filter(|it| it.is_bad() && it.system != self.in_service.system));
        let fresh = Some(Counter::fresh(self.settings.tries));
        (entries.iter()).try_for_each(|entry| self.loader.set_counter(entry, fresh))
    }

    /// If this boot is a fallback, makes the profile and the boot default follow it.
    pub(super) fn finish_rollback(&self) -> Result<()> {
        let failure = match self.loader.staged()? {
            Some(entry) if entry.is_bad() => Some((
                Some(nixos::generation_of(self.machine, &entry.system)),
                "it never reached the gate, or could store nothing: a panic, a hang, \
                 emergency mode, a power cut or full disks",
            )),
            Some(_) => None,
            // Also when a cut has stopped NixOS between removing an entry and naming the next.
            None => (self.loader.staged_id()?).map(|_| {
                let reason = "its boot entry is missing or damaged";
                (nixos::profile(self.machine), reason)
            }),
        };
        if let Some((failed, reason)) = failure {
            if let Some(failed) = failed.filter(|it| it.system != self.in_service.system) {
                // Nothing else shows the failure once the default has moved.
                self.record_unseen_failure(&failed, reason)?;
            }
            self.make_default(&self.in_service.system)?;
        }

        let is_default = self
            .loader
            .staged()?
            .is_some_and(|it| it.system == self.in_service.system);
        let history = History::read(self.machine);
        if let Some(mut trial) = history.trials.iter().rfind(|it| !it.is_repeat).cloned()
            && is_default
            && trial.verdict != Outcome::Kept
            && trial.fell_back_to.is_none()
        {
            let booted = nixos::generation_of(self.machine, &self.in_service.system);
            eprintln!(
                "takt: {} was not kept; the default is {booted} again",
                trial.generation
            );
            trial.fell_back_to = Some(booted);
            history.store(&trial)?;
        }
        Ok(())
    }

    pub(super) fn make_default(&self, system: &Path) -> Result<()> {
        let is_in_menu =
            |number: &u32| nixos::is_among_newest(self.machine, *number, self.settings.menu_limit);
        // Anew for each attempt, as the first may have added a generation.
        self.loader.with_room(|| {
            let generation = nixos::generation_of(self.machine, system);
            self.actions.make_default(&Generation {
                number: generation.number.filter(is_in_menu),
                ..generation
            })
        })
    }

    /// A boot that died early left nothing but its spent counter.
    fn record_unseen_failure(&self, failed: &Generation, reason: &str) -> Result<()> {
        let history = History::read(self.machine);
        let is_recorded = history.last().ok().flatten().is_some_and(|latest| {
            latest.generation.system == failed.system
                && latest.verdict != Outcome::Kept
                && latest.fell_back_to.is_none()
        });
        if is_recorded {
            return Ok(());
        }
        let mut trial = history.new_trial(failed, Outcome::Interrupted);
        trial.reasons = vec![reason.into()];
        history.store(&trial)
    }
}
