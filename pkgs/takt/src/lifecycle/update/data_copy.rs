//! The copy of a guest's retained data from before a program update.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use takt_sys::paths::{DATA_COPIES_FOLDER, GUESTS_FOLDER};
use takt_sys::space::Space;
use takt_sys::{Machine, files, programs};

const UNFINISHED: &str = "unfinished";

fn copies_of(machine: &Machine, name: &str) -> PathBuf {
    machine.path(DATA_COPIES_FOLDER).join(name)
}

/// To be asked before any guest is stopped.
pub fn ensure_room(machine: &Machine, names: &[String]) -> Result<()> {
    let folders = names.iter().map(|it| machine.path(GUESTS_FOLDER).join(it));
    let sizes = programs::quietly(Command::new("du").args(["-sm", "--"]).args(folders))?;
    let size_of = |line: &str| line.split('\t').next()?.parse::<u64>().ok();
    let needed_mib: u64 = sizes.lines().filter_map(size_of).sum();
    let disk = Space::of(&machine.path(DATA_COPIES_FOLDER))?;
    // The guests' own data must still be able to grow.
    let free_mib = disk.free_bytes.saturating_sub(disk.least_free_bytes() / 2) >> 20;
    ensure!(
        needed_mib < free_mib,
        "a copy of the guest's data takes {needed_mib} MiB, and {free_mib} MiB can be spared; \
         make room, for example in {DATA_COPIES_FOLDER}"
    );
    Ok(())
}

/// The guest must be down. The copy gets the next number once it is whole.
pub fn make(machine: &Machine, name: &str) -> Result<()> {
    let folder = copies_of(machine, name);
    files::make_private_folder(&folder)?;
    let draft = folder.join(UNFINISHED);
    if draft.exists() {
        fs::remove_dir_all(&draft)?;
    }
    let mut copy = Command::new("cp");
    copy.args(["--archive", "--reflink=auto", "--"]);
    programs::quietly(copy.arg(machine.path(GUESTS_FOLDER).join(name)).arg(&draft))
        .inspect_err(|_| drop(fs::remove_dir_all(&draft)))
        .with_context(|| format!("cannot copy the data of {name}"))?;
    rustix::fs::syncfs(File::open(&folder)?)?;
    let earlier = numbers(machine, name);
    let number = earlier.last().unwrap_or(&0).saturating_add(1);
    files::rename(&draft, &folder.join(number.to_string()))?;
    // The oldest is the last good update's, and the next is from before the first failed attempt.
    let mut surplus = earlier.iter().skip(2);
    Ok(surplus.try_for_each(|it| fs::remove_dir_all(folder.join(it.to_string())))?)
}

fn numbers(machine: &Machine, name: &str) -> Vec<u32> {
    let found = machine.list_numbers(format!("{DATA_COPIES_FOLDER}/{name}"));
    let mut numbers = found.unwrap_or_default();
    numbers.sort_unstable();
    numbers
}

/// Only after an update that passed: until then an older copy may be the one that is needed.
pub fn keep_newest(machine: &Machine, name: &str) -> Result<()> {
    for number in numbers(machine, name).iter().rev().skip(1) {
        fs::remove_dir_all(copies_of(machine, name).join(number.to_string()))?;
    }
    Ok(())
}
