//! The new file systems, mounted and filled.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};
use takt_sys::programs;

use super::disks::{self, Disk, Partition};
use super::payload::Payload;
use super::tools::{self, Tools};
use super::{data, layout};
use crate::backup::{Backup, restore};

const ROOT: &str = "/run/takt-install";
const ESP: &str = "/run/takt-install/boot";
const DATA: &str = "/run/takt-install/var/lib/takt";
/// A profile, so that the garbage collector spares it.
const KIT_PROFILE: &str = "/run/takt-install/nix/var/nix/profiles/takt-rebuild-kit";
const SOURCE: &str = "/run/takt-install/etc/nixos";
/// Nix would otherwise wait for caches that it cannot reach.
const NO_CACHES: [&str; 3] = ["--option", "substituters", ""];

pub(crate) fn unmount() -> Result<()> {
    for place in [DATA, ESP, ROOT] {
        match rustix::mount::unmount(place, UnmountFlags::empty()) {
            Ok(()) | Err(Errno::INVAL | Errno::NOENT) => {}
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("cannot unmount {place}; end what uses it"));
            }
        }
    }
    Ok(())
}

pub(super) struct Target<'a> {
    tools: &'a Tools<'a>,
    disk: &'a Disk,
    data: Partition,
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        // After an error. The next attempt tries again, and reports.
        let _ = unmount();
    }
}

fn sync(place: &str) -> Result<()> {
    rustix::fs::syncfs(File::open(place)?).with_context(|| format!("cannot write to {place}"))
}

impl<'a> Target<'a> {
    pub(super) fn mount(tools: &'a Tools<'a>, disk: &'a Disk) -> Result<Self> {
        let table = disks::read_partitions(tools, &disk.path())?;
        let (Some(esp), Some(root), Some(data)) = (
            layout::first_of(&table, layout::ESP_TYPE),
            layout::first_of(&table, layout::ROOT_TYPE),
            table.iter().find(|it| layout::is_data(it)),
        ) else {
            anyhow::bail!("systemd-repart has not made the three partitions");
        };
        // Where no udev runs, there is nothing to wait for.
        let _ = programs::quietly(tools.command("udevadm").args(["settle", "--timeout=30"]));
        let target = Self {
            tools,
            disk,
            data: data.clone(),
        };
        target.mount_at(ROOT, root, "ext4")?;
        target.mount_at(ESP, esp, "vfat")?;
        target.change_data(restore::finish)?;
        let uuid = (data.uuid.as_ref()).context("the data partition has no UUID")?;
        data::tie_to_root(Path::new(ROOT), uuid)?;
        Ok(target)
    }

    fn mount_at(&self, place: &str, partition: &Partition, kind: &str) -> Result<()> {
        fs::create_dir_all(place)?;
        // The boot loader's random seed is a secret.
        let options = if kind == "vfat" { c"umask=0077" } else { c"" };
        tools::outlasting_udev(|| {
            let device = disks::device_of(self.tools, self.disk, partition)?;
            rustix::mount::mount(&device, place, kind, MountFlags::empty(), options)
                .with_context(|| format!("cannot mount {}", device.display()))
        })
    }

    /// Unmounted afterwards, so that nothing else in the installation can reach the data.
    fn change_data(&self, change: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let device = &self.data.device;
        (self.mount_at(DATA, &self.data, "ext4"))
            .with_context(|| format!("try 'e2fsck /dev/{device}'"))?;
        change(Path::new(DATA))?;
        data::retire_trials(Path::new(DATA))?;
        Ok(rustix::mount::unmount(DATA, UnmountFlags::empty())?)
    }

    /// Before the system's first activation, which gives its users their numbers.
    pub(super) fn restore(&self, backup: &Backup) -> Result<()> {
        self.change_data(|data| backup.restore(Path::new(ROOT), data))
    }

    fn nixos_install(&self, payload: &Payload) -> Command {
        let mut command = self.tools.command("nixos-install");
        command.args(["--root", ROOT, "--no-channel-copy", "--no-root-password"]);
        command.args(NO_CACHES).arg("--system").arg(&payload.system);
        command
    }

    pub(super) fn copy(&self, payload: &Payload) -> Result<()> {
        tools::run(self.nixos_install(payload).arg("--no-bootloader"))?;

        let mut nix_env = self.tools.command("nix-env");
        nix_env.args(["--store", ROOT, "--profile", KIT_PROFILE]);
        // The live image's own store, as nixos-install names it.
        nix_env.args(["--option", "substituters", "auto?trusted=1"]);
        tools::run(nix_env.arg("--set").arg(&payload.rebuild_kit))?;

        fs::create_dir_all(SOURCE)?;
        let mut copy = self.tools.command("cp");
        copy.args(["--recursive", "--no-dereference", "--no-target-directory"]);
        programs::quietly(copy.arg(&payload.source).arg(SOURCE))?;
        programs::quietly(self.tools.command("chmod").args(["-R", "u+w", SOURCE]))?;
        // Nix does not sync, and a boot loader must never point at half a system.
        sync(ROOT)
    }

    pub(crate) fn make_bootable(&self, payload: &Payload) -> Result<()> {
        tools::run(&mut self.nixos_install(payload))?;
        ensure!(
            Path::new(ESP).join("EFI/BOOT/BOOTX64.EFI").is_file(),
            "nixos-install has left no boot loader on the ESP"
        );
        [ROOT, ESP].into_iter().try_for_each(sync)
    }

    /// Returns whether one was set.
    pub(crate) fn ask_for_password(&self) -> bool {
        const TRIES: usize = 3;
        eprintln!("takt: choose root's password for the console. SSH takes keys only.");
        let mut passwd = self.tools.command("nixos-enter");
        passwd.args(["--root", ROOT, "--silent", "--"]);
        passwd.arg("/nix/var/nix/profiles/system/sw/bin/passwd");
        passwd.stdin(Stdio::inherit());
        (0..TRIES).any(|_| tools::run(&mut passwd).is_ok())
    }

    pub(super) fn close(self) -> Result<()> {
        sync(ROOT)?;
        tools::outlasting_udev(unmount)
    }
}
