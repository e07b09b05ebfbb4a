//! Every trial, a file each, outside all generations.

use std::path::Path;

use anyhow::Result;
use takt_model::trial::{Generation, Outcome, Trial};
use takt_model::versioned;
use takt_sys::paths::TRIALS_FOLDER;
use takt_sys::{Machine, cpuinfo, files, is_absent, state};

pub(crate) struct History<'a> {
    machine: &'a Machine,
    /// Oldest first.
    pub trials: Vec<Trial>,
    /// Why some files could not be used. They are left as they are.
    pub damage: Vec<String>,
    last_number: u32,
}

impl<'a> History<'a> {
    /// Never fails: a damaged history must not keep a machine from falling back.
    pub(crate) fn read(machine: &'a Machine) -> Self {
        let mut history = Self {
            machine,
            trials: Vec::new(),
            damage: Vec::new(),
            last_number: 0,
        };
        let names = machine.list(TRIALS_FOLDER).unwrap_or_else(|error| {
            history
                .damage
                .extend((!is_absent(&error)).then(|| format!("{error:#}")));
            Vec::new()
        });
        for name in names {
            let Some(number) = name.strip_suffix(".json").and_then(|it| it.parse().ok()) else {
                continue;
            };
            history.last_number = history.last_number.max(number);
            match state::load(&machine.path(TRIALS_FOLDER).join(name)) {
                Ok(trial) => history.trials.extend(trial),
                Err(error) => history.damage.push(format!("{error:#}")),
            }
        }
        history.trials.sort_by_key(|trial: &Trial| trial.number);
        history
    }

    pub(crate) fn has_kept(&self, system: &Path) -> bool {
        (self.trials.iter()).any(|it| it.generation.system == system && it.verdict == Outcome::Kept)
    }

    /// The next trial, not yet stored.
    pub(crate) fn new_trial(&self, generation: &Generation, verdict: Outcome) -> Trial {
        Trial {
            number: self.last_number + 1,
            generation: generation.clone(),
            boot_id: None,
            started_at: None,
            verdict,
            reasons: Vec::new(),
            runs: Vec::new(),
            emulated: cpuinfo::is_emulated(self.machine).ok(),
            fell_back_to: None,
        }
    }

    pub(crate) fn store(&self, trial: &Trial) -> Result<()> {
        let file = self
            .machine
            .path(format!("{TRIALS_FOLDER}/{:06}.json", trial.number));
        files::write_atomically(&file, &versioned::to_json(trial)?)
    }
}
