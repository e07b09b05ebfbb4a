//! One entry of systemd-boot's menu, as the Boot Loader Specification has it.

use std::path::{Path, PathBuf};

use crate::Machine;

const BOOT_COUNT_VARIABLE: &str =
    "/sys/firmware/efi/efivars/LoaderBootCountPath-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
/// NixOS removes only entries with its own prefix.
pub(crate) const LAST_GOOD_PREFIX: &str = "takt-last-good";

/// The `+LEFT-DONE` in an entry's file name. The loader counts before it boots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub left: u32,
    pub done: u32,
}

impl Counter {
    pub(crate) const SPENT: Self = Self { left: 0, done: 1 };

    pub fn fresh(tries: u32) -> Self {
        Self {
            left: tries,
            done: 0,
        }
    }

    /// What the loader made of this boot's entry. `None` when it was not counted.
    pub fn of_this_boot(machine: &Machine) -> Option<Self> {
        let bytes = std::fs::read(machine.path(BOOT_COUNT_VARIABLE)).ok()?;
        // Four bytes of attributes come first.
        let (path, _) = encoding_rs::UTF_16LE.decode_without_bom_handling(bytes.get(4..)?);
        split_name(path.trim_end_matches('\0'))?.1
    }

    /// Whether the loader booted the entry with no tries left. It does so only when told
    /// to or for want of another, so a reboot would come back to it.
    pub fn is_overdrawn(self, tries: u32) -> bool {
        self.done > tries
    }
}

/// An entry's id and counter. `None` for a file that is no entry.
fn split_name(file_name: &str) -> Option<(&str, Option<Counter>)> {
    let stem = file_name.strip_suffix(".conf")?;
    let counted = stem.rsplit_once('+').and_then(|(id, numbers)| {
        let (left, done) = numbers.split_once('-').unwrap_or((numbers, "0"));
        let (left, done) = (left.parse().ok()?, done.parse().ok()?);
        Some((id, Some(Counter { left, done })))
    });
    Some(counted.unwrap_or((stem, None)))
}

/// The key and value of each line, in an entry or in loader.conf.
pub fn settings(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text
        .lines()
        .filter_map(|line| line.trim().split_once([' ', '\t']));
    pairs.map(|(key, value)| (key, value.trim()))
}

pub(crate) fn is_file_key(key: &str) -> bool {
    matches!(key, "linux" | "initrd" | "devicetree")
}

pub(crate) fn kernel_parameters(entry: &str) -> impl Iterator<Item = &str> {
    let lines = settings(entry).filter(|(key, _)| *key == "options");
    lines.flat_map(|(_, value)| value.split_whitespace())
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub file: PathBuf,
    /// The file's name without its counter and `.conf`.
    pub id: String,
    pub counter: Option<Counter>,
    pub system: PathBuf,
    pub text: String,
}

impl Entry {
    /// `None` for anything but an entry that boots a NixOS system.
    pub fn parse(file: &Path, text: String) -> Option<Self> {
        let (id, counter) = split_name(file.file_name()?.to_str()?)?;
        let system = kernel_parameters(&text)
            .find_map(|word| word.strip_prefix("init=")?.strip_suffix("/init"))?;
        Some(Self {
            file: file.to_owned(),
            id: id.to_owned(),
            counter,
            system: system.into(),
            text,
        })
    }

    /// modules/host/stages/default.nix adds this parameter.
    pub fn is_stage(&self) -> bool {
        kernel_parameters(&self.text).any(|word| word.starts_with("takt.stage="))
    }

    /// takt's own copy of one of NixOS' entries.
    pub fn is_last_good(&self) -> bool {
        self.id.starts_with(LAST_GOOD_PREFIX)
    }

    /// The key and path of each file that the loader reads for it.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        settings(&self.text).filter(|(key, _)| is_file_key(key))
    }

    pub fn is_bad(&self) -> bool {
        self.counter.is_some_and(|counter| counter.left == 0)
    }

    pub fn file_with(&self, counter: Option<Counter>) -> PathBuf {
        let suffix = match counter {
            None => String::new(),
            Some(Counter { left, done: 0 }) => format!("+{left}"),
            Some(Counter { left, done }) => format!("+{left}-{done}"),
        };
        self.file
            .with_file_name(format!("{}{suffix}.conf", self.id))
    }
}
