//! Every trial, a file each, outside all generations. Each has a copy on the root disk, so
//! that neither a full data partition nor a damaged file hides a rollback.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use takt_model::trial::{Generation, Outcome, Trial};
use takt_model::versioned;

use crate::paths::{TRIAL_COPIES_FOLDER, TRIALS_FOLDER};
use crate::space::Reserve;
use crate::warning::{warn, warn_on_error};
use crate::{Machine, cpuinfo, files, is_absent, state};

const FOLDERS: [&str; 2] = [TRIALS_FOLDER, TRIAL_COPIES_FOLDER];

pub struct History<'a> {
    machine: &'a Machine,
    /// Oldest first.
    pub trials: Vec<Trial>,
    /// Why some trials could not be read, from either file. Those are left as they are.
    pub damage: Vec<String>,
    last_number: u32,
}

/// Whether `copy` is the same trial at a later step, which `record` missed.
fn is_ahead(copy: &Trial, record: &Trial) -> bool {
    let step = |it: &Trial| (it.fell_back_to.is_some(), it.verdict != Outcome::OnTrial);
    (&copy.boot_id, &copy.generation) == (&record.boot_id, &record.generation)
        && step(copy) > step(record)
}

impl<'a> History<'a> {
    /// Never fails: a damaged history must not keep a machine from falling back.
    pub fn read(machine: &'a Machine) -> Self {
        let mut found = BTreeMap::<u32, Result<Trial>>::new();
        let mut damage = Vec::new();
        for folder in FOLDERS {
            let names = machine.list(folder).unwrap_or_else(|error| {
                damage.extend((!is_absent(&error)).then(|| format!("{error:#}")));
                Vec::new()
            });
            for name in names {
                let Some(number) = name.strip_suffix(".json").and_then(|it| it.parse().ok()) else {
                    continue;
                };
                let Some(trial) = state::load(&machine.path(folder).join(name)).transpose() else {
                    continue;
                };
                let is_better = match (found.get(&number), &trial) {
                    (None, _) | (Some(Err(_)), Ok(_)) => true,
                    (Some(Ok(record)), Ok(copy)) => is_ahead(copy, record),
                    (Some(_), Err(_)) => false,
                };
                if is_better {
                    found.insert(number, trial);
                }
            }
        }
        let last_number = found.keys().last().copied().unwrap_or(0);
        let mut trials = Vec::new();
        for (number, trial) in found {
            match trial {
                Ok(trial) => trials.push(Trial { number, ..trial }),
                Err(error) => damage.push(format!("{error:#}")),
            }
        }
        Self {
            machine,
            trials,
            damage,
            last_number,
        }
    }

    /// The last update's. An error if that may be one that cannot be read, since an older one
    /// must not stand in for it.
    pub fn last(&self) -> Result<Option<&Trial>> {
        let last = self.trials.iter().rfind(|it| !it.is_repeat);
        let repeats = self
            .trials
            .iter()
            .rev()
            .take_while(|it| it.is_repeat)
            .count() as u32;
        match self.damage.last() {
            Some(why) if last.is_none_or(|it| it.number + repeats < self.last_number) => {
                bail!("{why}")
            }
            _ => Ok(last),
        }
    }

    /// Newest first. A program update can try a kept system again, and its rejection then stands.
    pub(crate) fn kept_systems(&self) -> impl Iterator<Item = &Path> {
        let is_overruled = |kept: &Trial| {
            self.trials.iter().any(|it| {
                (it.verdict, &it.generation.system) == (Outcome::Rejected, &kept.generation.system)
                    && it.number > kept.number
                    && !it.is_repeat
            })
        };
        let kept = (self.trials.iter().rev())
            .filter(move |it| it.verdict == Outcome::Kept && !is_overruled(it));
        kept.map(|it| it.generation.system.as_path())
    }

    /// The next trial, not yet stored.
    pub fn new_trial(&self, generation: &Generation, verdict: Outcome) -> Trial {
        Trial {
            number: self.last_number.saturating_add(1),
            generation: generation.clone(),
            boot_id: None,
            started_at: None,
            verdict,
            reasons: Vec::new(),
            runs: Vec::new(),
            emulated: cpuinfo::is_emulated(self.machine).ok(),
            fell_back_to: None,
            machine: None,
            is_repeat: false,
            updated_guests: Vec::new(),
        }
    }

    fn files_of(&self, trial: &Trial) -> [PathBuf; 2] {
        FOLDERS.map(|it| self.machine.path(format!("{it}/{:06}.json", trial.number)))
    }

    /// Either file will do, but not for a kept system: an older takt reads only the first.
    pub fn store(&self, trial: &Trial) -> Result<()> {
        let (text, [record, copy]) = (versioned::to_json(trial)?, self.files_of(trial));
        let reserve = Reserve::for_records(self.machine);
        match reserve.spend_on(|| files::write_atomically(&record, &text)) {
            Ok(()) => warn_on_error(files::write_atomically(&copy, &text)),
            Err(error) if trial.verdict == Outcome::Kept => return Err(error),
            Err(error) => {
                warn(error);
                files::write_atomically(&copy, &text)?;
            }
        }
        Ok(())
    }

    /// Rewrites each file that is missing, damaged or behind the other.
    pub fn mend(&self) -> Result<()> {
        for trial in &self.trials {
            for file in self.files_of(trial) {
                if state::load(&file).ok().flatten().as_ref() != Some(trial) {
                    files::write_atomically(&file, &versioned::to_json(trial)?)?;
                }
            }
        }
        Ok(())
    }
}
