//! systemd-boot's files. NixOS writes an entry for each generation and names the next one
//! to boot. takt adds one entry of its own, the last good system, and sends the loader there
//! when the next one is bad. By itself the loader would take the newest, tried or not.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use takt_model::plan::GateSettings;

use crate::boot_entry::{Counter, Entry, LAST_GOOD_PREFIX, settings};
use crate::space::Reserve;
use crate::{Machine, files, is_absent, nixos, programs};

const NIXOS_PREFIX: &str = "nixos-";

/// Has the loader take that entry at the next boot only. `None` leaves it to its default.
pub fn boot_once(entry_id: Option<&str>) -> Result<()> {
    let name = entry_id.map(|id| format!("{id}.conf")).unwrap_or_default();
    programs::run(Command::new("bootctl").args(["set-oneshot", &name]))
}

/// The loader obeys the last line with a key.
fn value_in<'a>(config: &'a str, key: &str) -> Option<&'a str> {
    let lines = settings(config).filter(|it| it.0 == key);
    lines.last().map(|(_, value)| value)
}

pub struct BootLoader<'a> {
    pub(crate) machine: &'a Machine,
    config_file: PathBuf,
    esp: PathBuf,
    pub(crate) partition: PathBuf,
}

impl<'a> BootLoader<'a> {
    pub fn of(machine: &'a Machine, gate: &GateSettings) -> Self {
        Self {
            machine,
            config_file: gate.esp.join("loader/loader.conf"),
            esp: gate.esp.clone(),
            partition: gate.boot_partition.clone(),
        }
    }

    fn entries(&self, prefix: &str) -> Result<Vec<Entry>> {
        let folder = self.partition.join("loader/entries");
        let mut entries = Vec::new();
        for name in self.machine.list(&folder)? {
            let file = folder.join(&name);
            // The loader too passes over an entry that it cannot read.
            if name.starts_with(prefix)
                && let Ok(text) = self.machine.read(&file)
            {
                entries.extend(Entry::parse(&self.machine.path(file), text));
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

    fn config(&self) -> Result<String> {
        match self.machine.read(&self.config_file) {
            Err(error) if is_absent(&error) => Ok(String::new()),
            config => config,
        }
    }

    /// The id of the entry that NixOS wants to boot next. Where loader.conf has lost it, that
    /// of the system profile's entry.
    pub fn staged_id(&self) -> Result<Option<String>> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let config = self.config()?;
        let named = value_in(&config, "preferred")
            .and_then(|name| name.strip_suffix(".conf"))
            .filter(|id| id.starts_with(NIXOS_PREFIX) && id.chars().all(is_plain));
        Ok(match (named, nixos::profile(self.machine)) {
            (Some(id), _) => Some(id.to_owned()),
            (None, Some(profile)) => self.entries_of(&profile.system)?.pop().map(|it| it.id),
            (None, None) => None,
        })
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
        self.with_room(|| files::rename(&entry.file, &entry.file_with(counter)))
    }

    /// Marks the entries of stages as bad, so that the loader takes one only when told to.
    pub fn retire_stages(&self) -> Result<()> {
        let entries = self.entries(NIXOS_PREFIX)?;
        let mut eligible = entries.iter().filter(|it| it.is_stage() && !it.is_bad());
        eligible.try_for_each(|entry| self.set_counter(entry, Some(Counter::SPENT)))
    }

    fn reserves(&self) -> [Reserve; 2] {
        [&self.esp, &self.partition].map(|it| Reserve::for_boot_menu(&self.machine.path(it)))
    }

    pub fn keep_room(&self) -> Result<()> {
        // Or a partition that is not mounted would get its reserve on the root disk.
        self.entries(NIXOS_PREFIX)?;
        self.reserves().iter().try_for_each(Reserve::fill)
    }

    /// For a small change to the menu, which must work on a full partition too.
    pub fn with_room(&self, write: impl Fn() -> Result<()>) -> Result<()> {
        let [first, second] = self.reserves();
        first.spend_on(|| second.spend_on(&write))
    }

    /// The id that `entry` must have to be the fallback, and the default that then finds it.
    /// For takt's own entry that is a pattern which fits just it and the staged one. The loader
    /// takes the first that fits, and sorts bad entries last.
    fn route_to(&self, entry: &Entry) -> Result<(String, String)> {
        Ok(match self.staged_id()?.filter(|_| entry.is_last_good()) {
            Some(staged_id) => (
                format!("{LAST_GOOD_PREFIX}-for-{staged_id}"),
                format!("*{staged_id}.conf"),
            ),
            None => (entry.id.clone(), format!("{}.conf", entry.id)),
        })
    }

    pub(crate) fn falls_back_to(&self, entry: &Entry) -> Result<bool> {
        let (id, default) = self.route_to(entry)?;
        Ok(entry.id == id && value_in(&self.config()?, "default") == Some(&default))
    }

    /// Has the loader take `entry` when the staged one is bad. `None` leaves it to take the newest.
    pub(crate) fn fall_back_to(&self, entry: Option<&Entry>) -> Result<()> {
        let mut default = format!("{NIXOS_PREFIX}*");
        if let Some(entry) = entry {
            let id;
            (id, default) = self.route_to(entry)?;
            if id != entry.id {
                let renamed = entry.file.with_file_name(format!("{id}.conf"));
                self.with_room(|| files::rename(&entry.file, &renamed))?;
            }
        }
        let preferred = self.staged_id()?.map(|id| format!("{id}.conf"));
        let ours = [("preferred", preferred), ("default", Some(default))];
        let present = self.config()?;
        if (ours.iter()).all(|(key, value)| value_in(&present, key) == value.as_deref()) {
            return Ok(());
        }
        // The loader stops reading at the zeros that a damaged cluster leaves.
        let is_other = |line: &&str| {
            let key = line.split_whitespace().next();
            !line.contains('\0') && ours.iter().all(|it| Some(it.0) != key)
        };
        let others = present.lines().filter(is_other).map(|it| format!("{it}\n"));
        let lines =
            (ours.iter()).flat_map(|(key, value)| Some(format!("{key} {}\n", value.as_ref()?)));
        let wanted: String = others.chain(lines).collect();
        self.with_room(|| files::write_atomically(&self.machine.path(&self.config_file), &wanted))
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
