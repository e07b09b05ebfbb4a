//! systemd-boot's files. NixOS writes an entry for each generation and names the next one
//! to boot. takt adds one entry of its own, the last good system, and sends the loader there
//! when the next one is bad. By itself the loader would take the newest, tried or not.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use takt_model::plan::GateSettings;

use crate::boot_entry::{Counter, Entry, settings};
use crate::{Machine, files, programs};

const NIXOS_PREFIX: &str = "nixos-";
/// NixOS removes only entries with its own prefix, and files in its own folder.
const LAST_GOOD_PREFIX: &str = "takt-last-good";
const LAST_GOOD_FILES: &str = "EFI/takt";
/// Sorts after NixOS' entries, and so is taken only when they are bad.
const LAST_GOOD_SORT_KEY: &str = "~takt";

/// Has the loader take that entry at the next boot only. `None` leaves it to its default.
pub fn boot_once(entry_id: Option<&str>) -> Result<()> {
    let name = entry_id.map(|id| format!("{id}.conf")).unwrap_or_default();
    programs::run(Command::new("bootctl").args(["set-oneshot", &name]))
}

pub struct BootLoader<'a> {
    machine: &'a Machine,
    config_file: PathBuf,
    partition: PathBuf,
}

impl<'a> BootLoader<'a> {
    pub fn of(machine: &'a Machine, gate: &GateSettings) -> Self {
        Self {
            machine,
            config_file: gate.esp.join("loader/loader.conf"),
            partition: gate.boot_partition.clone(),
        }
    }

    fn entries(&self, prefix: &str) -> Result<Vec<Entry>> {
        let folder = self.partition.join("loader/entries");
        let mut entries = Vec::new();
        for name in self.machine.list(&folder)? {
            if name.starts_with(prefix) {
                let file = folder.join(name);
                entries.extend(Entry::parse(
                    &self.machine.path(&file),
                    self.machine.read(file)?,
                ));
            }
        }
        Ok(entries)
    }

    /// NixOS' entries for `system`. Two generations can be the same system.
    pub fn entries_of(&self, system: &Path) -> Result<Vec<Entry>> {
        let mut entries = self.entries(NIXOS_PREFIX)?;
        entries.retain(|entry| entry.system == system);
        Ok(entries)
    }

    /// The id of the entry that NixOS wants to boot next.
    pub fn staged_id(&self) -> Result<Option<String>> {
        let config = self.machine.read(&self.config_file)?;
        let preferred = settings(&config).find(|(key, _)| *key == "preferred");
        Ok(preferred.map(|(_, name)| name.trim_end_matches(".conf").to_owned()))
    }

    pub fn staged(&self) -> Result<Option<Entry>> {
        let id = self.staged_id()?;
        let mut entries = self.entries(NIXOS_PREFIX)?.into_iter();
        Ok(entries.find(|entry| Some(&entry.id) == id.as_ref()))
    }

    pub fn last_good(&self) -> Result<Option<Entry>> {
        Ok(self.entries(LAST_GOOD_PREFIX)?.into_iter().next())
    }

    pub fn set_counter(&self, entry: &Entry, counter: Option<Counter>) -> Result<()> {
        files::rename(&entry.file, &entry.file_with(counter))
    }

    /// Marks the entries of stages as bad, so that the loader takes one only when told to.
    pub fn retire_stages(&self) -> Result<()> {
        let entries = self.entries(NIXOS_PREFIX)?;
        let mut eligible = entries.iter().filter(|it| it.is_stage() && !it.is_bad());
        eligible.try_for_each(|entry| self.set_counter(entry, Some(Counter { left: 0, done: 1 })))
    }

    /// Copies the entry with its kernel and initrd, out of reach of the menu's limit.
    /// Writes only what differs.
    pub fn save_as_last_good(&self, entry: &Entry) -> Result<()> {
        let partition = self.machine.path(&self.partition);
        let mut text = format!("title Last good system\nsort-key {LAST_GOOD_SORT_KEY}");
        let mut needed = Vec::new();
        for (key, value) in settings(&entry.text) {
            match key {
                "title" | "sort-key" => {}
                "linux" | "initrd" | "devicetree" => {
                    // NixOS names these after their store paths, but renews an initrd's secrets.
                    let name = value.rsplit('/').next().unwrap_or(value);
                    let original = partition.join(value.trim_start_matches('/'));
                    files::update_copy(&partition.join(LAST_GOOD_FILES).join(name), &original)
                        .context("is the boot partition full? Lower configurationLimit")?;
                    text += &format!("\n{key} /{LAST_GOOD_FILES}/{name}");
                    needed.push(name.to_owned());
                }
                _ => text += &format!("\n{key} {value}"),
            }
        }
        match self.last_good()? {
            Some(present) if present.text == text => {}
            Some(present) => files::write_atomically(&present.file, &text)?,
            None => {
                let file = entry
                    .file
                    .with_file_name(format!("{LAST_GOOD_PREFIX}.conf"));
                files::write_atomically(&file, &text)?;
            }
        }

        for name in self.machine.list(self.partition.join(LAST_GOOD_FILES))? {
            if !needed.contains(&name) {
                files::remove(&partition.join(LAST_GOOD_FILES).join(name))?;
            }
        }
        Ok(())
    }

    /// Makes the default a pattern that fits just the staged entry and the last good one.
    /// The loader takes the first that fits, and sorts bad entries last.
    /// Returns whether the default was anything else.
    pub fn point_fallback_at_last_good(&self) -> Result<bool> {
        let (Some(staged_id), Some(last_good)) = (self.staged_id()?, self.last_good()?) else {
            return Ok(false);
        };
        let name = format!("{LAST_GOOD_PREFIX}-for-{staged_id}.conf");
        files::rename(&last_good.file, &last_good.file.with_file_name(name))?;

        let present = self.machine.read(&self.config_file)?;
        let default = format!("default *{staged_id}.conf");
        let others =
            (present.lines()).filter(|line| line.split_whitespace().next() != Some("default"));
        let wanted = others
            .chain([default.as_str()])
            .collect::<Vec<_>>()
            .join("\n");
        let is_astray = wanted != present;
        if is_astray {
            files::write_atomically(&self.machine.path(&self.config_file), &(wanted + "\n"))?;
        }
        Ok(is_astray)
    }

    /// NixOS' installer fails for ever once a power cut has left its draft of loader.conf.
    pub fn remove_stale_temporary_file(&self) -> Result<()> {
        let temporary = self.config_file.with_extension("tmp");
        if self.machine.has(&temporary) {
            files::remove(&self.machine.path(temporary))?;
        }
        Ok(())
    }
}
