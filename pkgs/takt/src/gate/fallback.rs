//! Keeping a way back to the last good system, and taking it.

use anyhow::{Context, Result, ensure};
use takt_model::plan::GateSettings;
use takt_model::trial::{Generation, Outcome};
use takt_sys::boot_entry::Counter;
use takt_sys::boot_loader::BootLoader;
use takt_sys::state::RunState;
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, nixos};

use super::history::History;
use super::{Gate, is_kept};

/// Runs after NixOS has written the boot menu, which gives every new entry a counter
/// and leaves a spent one spent.
pub fn stage(machine: &Machine, settings: &GateSettings) -> Result<()> {
    let _lock = RunState::of(machine).lock()?;
    let loader = BootLoader::of(machine, settings);
    loader.retire_stages()?;
    if let Some(staged) = loader.staged()? {
        if is_kept(machine, &loader, &staged.system) {
            loader.set_counter(&staged, None)?;
        } else if staged.is_bad() || staged.counter.is_none() {
            // Asking for a rejected system again means trying it again.
            let fresh = Counter {
                left: settings.tries,
                done: 0,
            };
            loader.set_counter(&staged, Some(fresh))?;
        }
    }
    loader.point_fallback_at_last_good().map(drop)
}

impl Gate<'_> {
    pub(super) fn save_as_last_good(&self) -> Result<()> {
        let system = &self.booted.system;
        match self.loader.entries_of(system)?.first() {
            Some(entry) => self.loader.save_as_last_good(entry)?,
            None => ensure!(
                self.loader
                    .last_good()?
                    .is_some_and(|it| it.system == *system),
                "the boot menu has no entry for this system"
            ),
        }
        nixos::protect(self.machine, "last-good", system)?;
        self.loader.point_fallback_at_last_good().map(drop)
    }

    /// Marks the booted system bad. An error says why a reboot would not get away from it.
    pub(super) fn prepare_fallback(&self) -> Result<Generation> {
        let tries = self.settings.tries;
        let last_good = self.loader.last_good()?;
        let last_good = last_good.filter(|it| self.machine.has(it.system.join("init")));
        for entry in self.loader.entries_of(&self.booted.system)? {
            let counter = match last_good {
                // A verdict is final: trying until a run happens to pass would be a false pass.
                Some(_) => Counter {
                    left: 0,
                    done: entry.counter.map_or(0, |it| it.done).max(tries),
                },
                // Whoever mends the cause and reboots expects this system, not an older one.
                None => Counter {
                    left: tries,
                    done: 0,
                },
            };
            self.loader.set_counter(&entry, Some(counter))?;
        }
        let last_good = last_good.context("no system has been kept yet")?;
        let was_astray = self.loader.point_fallback_at_last_good()?;
        ensure!(
            was_astray
                || Counter::of_this_boot(self.machine).is_none_or(|it| !it.is_overdrawn(tries)),
            "it was booted although it had already failed: by hand, or by a default that \
             'bootctl set-default \"\"' removes"
        );
        Ok(nixos::generation_of(self.machine, &last_good.system))
    }

    /// If this boot is a fallback, makes the profile and the boot default follow it.
    pub(super) fn finish_rollback(&self) -> Result<()> {
        let staged = self.loader.staged()?;
        let has_failed = match &staged {
            Some(entry) => entry.is_bad(),
            // A cut can stop NixOS between removing an entry and naming the next.
            None => self.loader.staged_id()?.is_some(),
        };
        if has_failed {
            if let Some(entry) = &staged {
                warn_on_error(
                    self.record_unseen_failure(&nixos::generation_of(self.machine, &entry.system)),
                );
            }
            let is_in_menu = |number: &u32| {
                nixos::is_among_newest(self.machine, *number, self.settings.menu_limit)
            };
            self.actions.make_default(&Generation {
                number: self.booted.number.filter(is_in_menu),
                system: self.booted.system.clone(),
            })?;
        }

        let is_default = self
            .loader
            .staged()?
            .is_some_and(|it| it.system == self.booted.system);
        let mut history = History::read(self.machine);
        if let Some(mut trial) = history.trials.pop()
            && is_default
            && trial.verdict != Outcome::Kept
            && trial.fell_back_to.is_none()
        {
            let booted = nixos::generation_of(self.machine, &self.booted.system);
            eprintln!(
                "takt: {} was not kept; the default is {booted} again",
                trial.generation
            );
            trial.fell_back_to = Some(booted);
            history.store(&trial)?;
        }
        Ok(())
    }

    /// A boot that died early left nothing but its spent counter.
    fn record_unseen_failure(&self, failed: &Generation) -> Result<()> {
        let history = History::read(self.machine);
        let is_recorded = history.trials.last().is_some_and(|latest| {
            latest.generation.system == failed.system && latest.fell_back_to.is_none()
        });
        if is_recorded {
            return Ok(());
        }
        let mut trial = history.new_trial(failed, Outcome::Interrupted);
        trial.reasons = vec![
            "it never reached the gate: a panic, a hang, emergency mode or a power cut".into(),
        ];
        history.store(&trial)
    }
}
