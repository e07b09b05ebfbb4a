//! The data partition of an installed machine.
//!
//! One declaration serves machines with and without one, so the root says which it is: the
//! installer leaves the partition's UUID there, and a systemd generator turns that into a mount.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::IFlags;
use takt_model::guest::NeededFile;
use takt_model::plan::Plan;
use takt_sys::{Machine, files, is_absent};

const MOUNT_POINT: &str = "var/lib/takt";
const UNIT: &str = "var-lib-takt.mount";
const UUID_FILE: &str = "etc/takt-data-partition";

pub(super) fn tie_to_root(root: &Path, uuid: &str) -> Result<()> {
    files::write_atomically(&root.join(UUID_FILE), &format!("{uuid}\n"))?;
    // Whatever fails to mount the partition, not even root can then start afresh beneath it.
    let folder = File::open(root.join(MOUNT_POINT))?;
    let flags = rustix::fs::ioctl_getflags(&folder)?;
    rustix::fs::ioctl_setflags(&folder, flags | IFlags::IMMUTABLE)
        .context("cannot seal the data partition's mount point")
}

/// The guests' files that a reinstall does not keep.
pub fn files_on_root(plan: &Plan) -> Vec<&NeededFile> {
    let elsewhere = [MOUNT_POINT, "nix/store", "dev", "run"].map(|it| Path::new("/").join(it));
    let files = plan.all_guests().flat_map(|(_, guest)| &guest.needed_files);
    let is_on_root = |file: &&NeededFile| !elsewhere.iter().any(|it| file.path.starts_with(it));
    files.filter(is_on_root).collect()
}

/// The gate would take an earlier installation's verdict for this one's, on whatever hardware.
pub fn retire_trials(data: &Path) -> Result<()> {
    // An unfinished tour would resume, and hold the control services.
    match files::remove(&data.join("tours/active")) {
        Err(error) if is_absent(&error) => {}
        outcome => outcome?,
    }
    let trials = data.join("trials");
    if !trials.exists() {
        return Ok(());
    }
    files::rename(&trials, &files::free_name(data, "trials-of-installation-"))
}

/// Writes nothing on a machine that has no data partition.
pub fn generate_mount(machine: &Machine, units: &Path) -> Result<()> {
    let uuid = match machine.read(format!("/{UUID_FILE}")) {
        Err(error) if is_absent(&error) => return Ok(()),
        text => text?.trim_start_matches('\u{feff}').to_lowercase(),
    };
    let groups: Vec<_> = uuid.split('-').map(str::len).collect();
    ensure!(
        groups == [8, 4, 4, 4, 12] && uuid.chars().all(|it| it == '-' || it.is_ascii_hexdigit()),
        "/{UUID_FILE} must hold nothing but the data partition's PARTUUID, which \
         'lsblk -o +PARTUUID' shows"
    );
    let escaped = uuid.replace('-', "\\x2d");
    let check = format!("systemd-fsck@dev-disk-by\\x2dpartuuid-{escaped}.service");
    let unit = format!(
        "[Unit]\nDescription=Guest data and runs\nSourcePath=/{UUID_FILE}\n\
         Requires={check}\nAfter={check}\n\n\
         [Mount]\nWhat=/dev/disk/by-partuuid/{uuid}\nWhere=/{MOUNT_POINT}\nType=ext4\n\
         Options=nodev,nosuid\n"
    );
    fs::write(units.join(UNIT), unit)?;
    // Only wanted: without its data the host still boots, so that someone can log in and mend it.
    // A guest's StateDirectory= makes it require the mount.
    let link = units.join("local-fs.target.wants").join(UNIT);
    files::link_atomically(&link, &Path::new("..").join(UNIT))
}
