//! Which system a failed trial goes back to: the newest kept one that is whole.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use takt_model::plan::GateSettings;

use crate::boot_entry::{Counter, Entry};
use crate::boot_loader::BootLoader;
use crate::files::Compare;
use crate::history::History;
use crate::warning::{warn, warn_on_error};
use crate::{Machine, files, nixos};

const GC_ROOT: &str = "last-good";

pub struct WayBack<'a> {
    machine: &'a Machine,
    loader: BootLoader<'a>,
}

impl<'a> WayBack<'a> {
    pub fn of(machine: &'a Machine, gate: &GateSettings) -> Self {
        Self {
            machine,
            loader: BootLoader::of(machine, gate),
        }
    }

    /// The one that was booted last comes first. Each of three disks names it, and any may fail.
    pub fn kept_systems(&self) -> Vec<PathBuf> {
        let protected = self.machine.link_target(nixos::gc_root(GC_ROOT));
        let copied = self.loader.last_good().ok().flatten().map(|it| it.system);
        let history = History::read(self.machine);
        let recorded = history.kept_systems().map(Path::to_owned);
        let mut systems = Vec::new();
        for system in protected.into_iter().chain(copied).chain(recorded) {
            if !systems.contains(&system) {
                systems.push(system);
            }
        }
        systems
    }

    pub fn is_kept(&self, system: &Path) -> bool {
        self.kept_systems().iter().any(|it| it == system)
    }

    /// Makes a kept system the way back, and keeps it from the garbage collector.
    pub fn lead_to(&self, system: &Path) -> Result<()> {
        if let Err(error) = nixos::protect(self.machine, GC_ROOT, system) {
            warn(error);
            // A full disk still lets it go, and it would put an older system first.
            warn_on_error(files::remove(&self.machine.path(nixos::gc_root(GC_ROOT))));
        }
        self.secure_first_of([vec![system.to_owned()], self.kept_systems()].concat())
    }

    /// The whole entries of the first system that has any, takt's own first.
    fn whole_entries(&self, systems: Vec<PathBuf>, compare: Compare) -> Result<Vec<Entry>> {
        let mut first_fault = None;
        for system in systems {
            let own = self.loader.last_good()?.filter(|it| it.system == system);
            let mut fault = None;
            let mut whole = Vec::new();
            for entry in own.into_iter().chain(self.loader.entries_of(&system)?) {
                match self.loader.ensure_whole(&entry, compare) {
                    Ok(()) => whole.push(entry),
                    Err(error) => fault = fault.or(Some(error)),
                }
            }
            if !whole.is_empty() {
                return Ok(whole);
            }
            let fault = fault.unwrap_or_else(|| anyhow!("the boot menu has no entry for it"));
            first_fault.get_or_insert((system, fault));
        }
        match (first_fault, History::read(self.machine).damage.pop()) {
            (Some((system, fault)), _) => bail!(
                "no kept system is whole; the last was {}, but {fault:#}",
                nixos::generation_of(self.machine, &system)
            ),
            (None, Some(damage)) => bail!("no system is known to have been kept: {damage}"),
            (None, None) => bail!("no system has been kept yet"),
        }
    }

    /// The entry that the loader takes once the staged one is bad. An error says why that
    /// would be no way back.
    pub fn check(&self, compare: Compare) -> Result<Entry> {
        let whole = self.whole_entries(self.kept_systems(), compare)?;
        for entry in &whole {
            if self.loader.falls_back_to(entry)? {
                return Ok(entry.clone());
            }
        }
        let generation = nixos::generation_of(self.machine, &whole[0].system);
        bail!("the loader's default does not lead to a whole copy of {generation}")
    }

    /// Renews takt's copy of the newest kept system that is whole, and sends the loader there.
    /// Without room for the copy, NixOS' own entry serves for as long as the menu has it.
    pub fn secure(&self) -> Result<()> {
        self.secure_first_of(self.kept_systems())
    }

    fn secure_first_of(&self, systems: Vec<PathBuf>) -> Result<()> {
        let Ok(whole) = self.whole_entries(systems, Compare::Bytes) else {
            return self.loader.fall_back_to(None);
        };
        let own = whole.iter().find(|it| it.is_last_good());
        let original = whole.iter().find(|it| !it.is_last_good());
        let saved = original.and_then(|it| self.loader.save_as_last_good(it).map_err(warn).ok());
        let fallback = saved.as_ref().or(own).or(original);
        if let Some(whole) = fallback {
            warn_on_error(self.mend_staged(whole));
        }
        self.loader.fall_back_to(fallback)
    }

    /// A kept system's entry has no counter, so the loader would take it for ever, damaged or
    /// not. And NixOS never rewrites a kernel that is there.
    fn mend_staged(&self, whole: &Entry) -> Result<()> {
        let is_damaged = |it: &Entry| self.loader.ensure_whole(it, Compare::Bytes).is_err();
        let Some(staged) = self.loader.staged()? else {
            return Ok(());
        };
        if staged.counter.is_some() || !is_damaged(&staged) {
            return Ok(());
        }
        if staged.system == whole.system {
            warn_on_error(self.loader.restore_files(&staged, whole));
        }
        match is_damaged(&staged) {
            true => self.loader.set_counter(&staged, Some(Counter::SPENT)),
            false => Ok(()),
        }
    }
}
