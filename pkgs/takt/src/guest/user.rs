//! Each guest's QEMU runs as a user of its own.
//!
//! On disk, all guests' files stay with the user `microvm`, so that every generation starts them
//! and two guests can have one folder. In a guest's sandbox, idmapped mounts show its own files,
//! and no others, as its user's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::mount::mount_bind;
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use takt_model::guest::NeededFile;
use takt_model::plan::{Guest, Plan};
use takt_sys::paths::GUESTS_FOLDER;
use takt_sys::programs;

use super::console::log;

/// The start of a range that neither systemd nor NixOS gives out.
const FIRST_UID: u32 = 0x7000_0000;

/// It lasts for one boot, as the set of guests does.
pub fn uid_of(plan: &Plan, name: &str) -> u32 {
    FIRST_UID + plan.all_guests().take_while(|it| it.0 != name).count() as u32
}

/// The paths that the guest's user is to have, each before those in it, and whether to write.
pub fn own_paths(name: &str, guest: &Guest) -> BTreeMap<PathBuf, bool> {
    let seeds = (guest.first_start_files.iter()).filter_map(|it| it.path_and_seed().1);
    let folders = [
        Path::new(GUESTS_FOLDER).join(name),
        log::folder_of(name),
        guest.runtime_folder().to_owned(),
    ];
    let folders = (folders.into_iter()).chain(guest.channel.iter().map(|it| it.folder.clone()));
    let declared = (seeds.map(|it| (it.to_owned(), false)))
        .chain((guest.needed_files.iter()).map(|it| (it.path.clone(), it.writable)))
        .chain(folders.map(|it| (it, true)));
    let mut paths = BTreeMap::new();
    for (path, is_writable) in declared.filter(|it| !it.0.starts_with("/nix/store")) {
        *paths.entry(path).or_default() |= is_writable;
    }
    // What lies in another comes with it. The guest could also have made it a link.
    let all: Vec<_> = paths.keys().cloned().collect();
    paths.retain(|path, _| !all.iter().any(|it| it != path && path.starts_with(it)));
    paths
}

/// For `mount`: two users change places, and all other users and groups stay.
fn swapping(low_uid: u32, high_uid: u32) -> String {
    let staying = [
        (0, low_uid),
        (low_uid + 1, high_uid),
        (high_uid + 1, u32::MAX),
    ];
    let staying = staying.map(|(first, end)| format!("u:{first}:{first}:{}", end - first));
    format!(
        "u:{low_uid}:{high_uid}:1 u:{high_uid}:{low_uid}:1 {} g:0:0:{}",
        staying.join(" "),
        u32::MAX
    )
}

/// After a switch, a new service may restart an older runner, which needs the user `microvm`.
pub(crate) fn is_expected_by(guest: &Guest) -> bool {
    guest.runner.join("bin/own-user").exists()
}

/// systemd has made this folder for the user of the guests' files.
fn shared_user(guest: &Guest) -> Result<Metadata> {
    (guest.runtime_folder().metadata()).context("start the guest with systemctl")
}

/// Gives up root. It needs a mount namespace of its own, and a process with one thread.
pub(crate) fn enter(plan: &Plan, name: &str) -> Result<()> {
    let guest = plan.any_guest(name)?;
    let shared = shared_user(guest)?;
    let mut uid = shared.uid();
    if is_expected_by(guest) {
        uid = uid_of(plan, name);
        hide_others_files(plan, name, shared.uid())?;
        take_own_files(name, guest, shared.uid(), uid)?;
        // The working folder is still the one beneath the new mount.
        std::env::set_current_dir(std::env::current_dir()?)?;
    }
    let groups = programs::quietly(Command::new("id").args(["-G", &shared.uid().to_string()]))?;
    let groups = groups
        .split_whitespace()
        .map(|it| it.parse().map(Gid::from_raw));
    set_thread_groups(&groups.collect::<Result<Vec<_>, _>>()?)?;
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(shared.gid()));
    set_thread_res_gid(gid, gid, gid)?;
    Ok(set_thread_res_uid(uid, uid, uid)?)
}

/// Whatever their modes. A folder of the host's own, such as /etc, stays.
fn hide_others_files(plan: &Plan, name: &str, shared_uid: u32) -> Result<()> {
    let own = own_paths(name, plan.any_guest(name)?);
    let of_removed_guests = (Path::new(GUESTS_FOLDER).read_dir()?.flatten()).map(|it| it.path());
    let declared = (plan.all_guests()).flat_map(|(other, it)| own_paths(other, it).into_keys());
    for path in declared.chain(of_removed_guests).collect::<BTreeSet<_>>() {
        if (own.keys()).any(|it| it.starts_with(&path) || path.starts_with(it)) {
            continue;
        }
        let is_guests = |it: &Metadata| it.uid() == shared_uid || path.starts_with(GUESTS_FOLDER);
        // Not through a link, which another guest may have made.
        let blank = match path.symlink_metadata() {
            Ok(it) if it.is_file() => "reg",
            Ok(it) if it.is_dir() && is_guests(&it) => "dir",
            _ => continue,
        };
        match mount_bind(format!("/run/systemd/inaccessible/{blank}"), &path) {
            // Its guest has just ended.
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => bail!("cannot hide {}: {error}", path.display()),
        }
    }
    Ok(())
}

fn take_own_files(name: &str, guest: &Guest, shared_uid: u32, uid: u32) -> Result<()> {
    let options = format!("X-mount.idmap={}", swapping(shared_uid, uid));
    let is_private = |folder: &&Path| {
        (folder.metadata())
            .is_ok_and(|it| it.is_dir() && it.uid() == shared_uid && it.mode() & 0o001 == 0)
    };
    for (path, is_writable) in own_paths(name, guest) {
        // `provide` names what is missing, or cannot be read.
        let Ok(file) = path.metadata() else { continue };
        let (kind, is_shared_users) = (file.file_type(), file.uid() == shared_uid);
        if kind.is_char_device() || kind.is_block_device() && is_shared_users {
            chown(&path, Some(uid), None)?;
            continue;
        }
        let top = path.ancestors().filter(is_private).last().unwrap_or(&path);
        let mut mount = Command::new("mount");
        mount.args(["--no-mtab", "--rbind", "--options", &options]);
        let mounted = programs::quietly(mount.args([top, top]));
        if is_writable && is_shared_users {
            mounted.with_context(|| {
                format!(
                    "the file system of {} has no idmapped mounts; move it to one that has, such as \
                     ext4, or set takt.guests.{name}.ownUser = false on the build machine",
                    path.display()
                )
            })?;
        }
    }
    Ok(())
}

/// A disk goes back to the user `microvm`, and a serial port to root.
pub(crate) fn give_devices_back(plan: &Plan, name: &str) -> Result<()> {
    let guest = plan.any_guest(name)?;
    for NeededFile { path, .. } in &guest.needed_files {
        let taken = path
            .metadata()
            .ok()
            .filter(|it| it.uid() == uid_of(plan, name));
        match taken.map(|it| it.file_type()) {
            Some(kind) if kind.is_block_device() => {
                chown(path, Some(shared_user(guest)?.uid()), None)?
            }
            Some(kind) if kind.is_char_device() => chown(path, Some(0), None)?,
            _ => {}
        }
    }
    Ok(())
}
