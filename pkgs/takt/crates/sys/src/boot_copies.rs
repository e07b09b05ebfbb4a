//! The kernels and initrds on the boot partition: whether they are whole, and takt's own copy.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::boot_entry::{Entry, LAST_GOOD_PREFIX, is_file_key, kernel_parameters, settings};
use crate::boot_loader::BootLoader;
use crate::files::{self, Compare};

/// NixOS removes only files in its own folder.
const LAST_GOOD_FILES: &str = "EFI/takt";
/// Sorts after NixOS' entries, and so is taken only when they are bad.
const LAST_GOOD_SORT_KEY: &str = "~takt";

impl BootLoader<'_> {
    fn local_path(&self, in_entry: &str) -> PathBuf {
        (self.machine.path(&self.partition)).join(in_entry.trim_start_matches('/'))
    }

    /// Holds the entry and its files against the system in the Nix store.
    pub fn ensure_whole(&self, entry: &Entry, compare: Compare) -> Result<()> {
        let (machine, system) = (self.machine, &entry.system);
        ensure!(
            machine.has(system.join("init")),
            "it is no longer in the Nix store"
        );
        let declared = (machine.read(system.join("kernel-params"))).unwrap_or_default();
        let mut words = declared.split_whitespace();
        let mut is_intact = words.all(|word| kernel_parameters(&entry.text).any(|it| it == word));
        let mut damaged = entry.files().map(|(_, file)| file).find(|file| {
            !(self.local_path(file).metadata()).is_ok_and(|it| it.is_file() && it.len() > 0)
        });
        for (key, name) in [("linux", "kernel"), ("initrd", "initrd")] {
            let original = machine.path(system.join(name));
            match entry.files().find(|it| it.0 == key) {
                None => is_intact &= key == "initrd" && !original.exists(),
                // NixOS appends secrets to an initrd.
                Some((_, file)) if original.exists() => {
                    let is_copy = files::begins_with(&self.local_path(file), &original, compare);
                    damaged = damaged.or((!is_copy.unwrap_or(false)).then_some(file));
                }
                Some(_) => {}
            }
        }
        ensure!(is_intact, "its boot entry {} is damaged", entry.id);
        damaged.map_or(Ok(()), |file| {
            bail!("{file} on the boot partition is missing or damaged")
        })
    }

    /// Copies the entry with its kernel and initrd, out of reach of the menu's limit.
    /// Writes only what differs, and returns the copy.
    pub(crate) fn save_as_last_good(&self, entry: &Entry) -> Result<Entry> {
        let saved = self.copy(entry);
        // Also after a failure, whose leftovers would take the last room.
        self.remove_all_but(saved.as_ref().ok().or(self.last_good()?.as_ref()))?;
        saved
    }

    fn copy(&self, entry: &Entry) -> Result<Entry> {
        let mut text = format!("title Last good system\nsort-key {LAST_GOOD_SORT_KEY}");
        for (key, value) in settings(&entry.text) {
            if is_file_key(key) {
                // NixOS names these after their store paths, but renews an initrd's secrets.
                let name = value.rsplit('/').next().unwrap_or(value);
                let copy = format!("/{LAST_GOOD_FILES}/{name}");
                files::update_copy(&self.local_path(&copy), &self.local_path(value))
                    .context("is the boot partition full? Lower configurationLimit")?;
                text += &format!("\n{key} {copy}");
            } else if !matches!(key, "title" | "sort-key") {
                text += &format!("\n{key} {value}");
            }
        }
        let present = self.last_good()?;
        let first_name = || (entry.file).with_file_name(format!("{LAST_GOOD_PREFIX}.conf"));
        let file = (present.as_ref()).map_or_else(first_name, |it| it.file.clone());
        if present.is_none_or(|it| it.text != text) {
            self.with_room(|| files::write_atomically(&file, &text))?;
        }
        Entry::parse(&file, text).context("the copy is no boot entry")
    }

    /// Gives `entry` the kernel and initrd of `whole`, where the two name them alike.
    pub(crate) fn restore_files(&self, entry: &Entry, whole: &Entry) -> Result<()> {
        for ((_, file), (_, source)) in entry.files().zip(whole.files()) {
            let (file, source) = (self.local_path(file), self.local_path(source));
            if file.file_name() == source.file_name() {
                files::update_copy(&file, &source)?;
            }
        }
        Ok(())
    }

    /// Of takt's entries and their files.
    fn remove_all_but(&self, entry: Option<&Entry>) -> Result<()> {
        let files_of = entry.iter().flat_map(|it| it.files());
        let mut needed: Vec<_> = files_of.map(|it| self.local_path(it.1)).collect();
        needed.extend(entry.map(|it| it.file.clone()));
        for (folder, prefix) in [("loader/entries", LAST_GOOD_PREFIX), (LAST_GOOD_FILES, "")] {
            for name in (self.machine.list(self.partition.join(folder))).unwrap_or_default() {
                let file = self.local_path(folder).join(&name);
                if name.starts_with(prefix) && !needed.contains(&file) {
                    files::remove(&file)?;
                }
            }
        }
        Ok(())
    }
}
