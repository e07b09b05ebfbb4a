//! Putting a backup on a new installation.
//!
//! It is unpacked beside what the data partition holds. One rename then decides for it, and
//! every later installation finishes the exchange. What was there is set aside, never removed.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use takt_model::plan::Plan;
use takt_sys::paths::STATE_FOLDER;
use takt_sys::{files, programs};

use super::{Backup, FLAKE, Manifest, relative, tar};

/// /etc/nixos always declares the system that is installed.
pub const RESTORED_FLAKE: &str = "/etc/nixos-from-backup";
const UNPACKING: &str = ".restoring";
const DECIDED: &str = ".restored";

impl Manifest {
    /// Why this is not a backup of the host with that name and plan.
    pub fn foreign_to(&self, host: Option<&str>, plan: Option<&Plan>) -> Option<String> {
        let [saved, carried] = [self.host.as_deref(), host].map(|it| it.unwrap_or("no name"));
        let is_declared = |name: &String| plan.is_some_and(|it| it.any_guest(name).is_ok());
        if saved != carried {
            Some(format!("it is of the host {saved}, and not of {carried}"))
        } else if !self.guests.iter().any(is_declared) {
            let guests = self.guests.join(", ");
            Some(format!("its guests ({guests}) are not those of {carried}"))
        } else {
            None
        }
    }
}

impl Backup {
    /// `data` is the data partition. Nothing that `root` holds already is replaced.
    pub fn restore(&self, root: &Path, data: &Path) -> Result<()> {
        finish(data)?;
        let unpacking = data.join(UNPACKING);
        let unpacked = self.unpack(root, &unpacking);
        if unpacked.is_err() {
            let _ = fs::remove_dir_all(&unpacking);
        }
        unpacked.context("the data partition is as it was; if it is full, use --erase-data")?;
        files::rename(&unpacking, &data.join(DECIDED))?;
        finish(data)
    }

    fn unpack(&self, root: &Path, unpacking: &Path) -> Result<()> {
        let tree = unpacking.join("tree");
        let in_tree = |path: &str| tree.join(relative(Path::new(path)));
        fs::create_dir_all(in_tree(STATE_FOLDER))?;
        fs::create_dir(unpacking.join("old"))?;
        for archive in &self.manifest.archives {
            let file = std::path::absolute(self.folder.join(&archive.file))?;
            programs::quietly(tar(&tree).args(["--extract", "--file"]).arg(file))?;
        }
        fs::rename(in_tree(STATE_FOLDER), unpacking.join("new"))?;
        if in_tree(FLAKE).symlink_metadata().is_ok() {
            fs::rename(in_tree(FLAKE), in_tree(RESTORED_FLAKE))?;
        }
        let mut copy = Command::new("cp");
        copy.args(["--archive", "--no-clobber", "--no-target-directory"]);
        programs::quietly(copy.arg(&tree).arg(root))?;
        fs::remove_dir_all(tree)?;
        for place in [root, unpacking] {
            rustix::fs::syncfs(File::open(place)?)?;
        }
        Ok(())
    }
}

/// Ends what a power cut has interrupted, if anything.
pub fn finish(data: &Path) -> Result<()> {
    let decided = data.join(DECIDED);
    let (old, new) = (decided.join("old"), decided.join("new"));
    if old.exists() {
        move_entries(data, &old)?;
        if fs::remove_dir(&old).is_err() {
            files::rename(&old, &files::free_name(&new, "before-restore-"))?;
        }
    }
    if new.exists() {
        move_entries(&new, data)?;
    }
    for rest in [decided, data.join(UNPACKING)] {
        if rest.exists() {
            fs::remove_dir_all(rest)?;
        }
    }
    Ok(())
}

fn move_entries(from: &Path, to: &Path) -> Result<()> {
    for entry in from.read_dir()?.collect::<Result<Vec<_>, _>>()? {
        let name = entry.file_name();
        if name != DECIDED && name != "lost+found" {
            files::rename(&entry.path(), &to.join(name))?;
        }
    }
    Ok(())
}
