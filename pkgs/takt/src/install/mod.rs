//! Putting a system on a disk.
//!
//! Power can fail at any moment. systemd-repart lists a partition only once it is formatted,
//! a reinstall never takes the data partition out of the table, and the boot loader comes last.
//! So the same command can always be run again.

pub mod data;
pub mod disks;
pub mod layout;
pub mod live;
pub mod payload;
pub mod proposal;
mod target;
mod tools;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use takt_sys::{Machine, files};

use crate::backup::Backup;
use disks::Disk;
use payload::Payload;
use proposal::{Proposal, Proposals};
use target::Target;
use tools::Tools;

const LOCK: &str = "/run/takt-install.lock";

pub struct Installer<'a> {
    machine: &'a Machine,
    payload: &'a Payload,
    tools: Tools<'a>,
    closure_bytes: u64,
    erases_data: bool,
    backup: Option<&'a Backup>,
    _lock: File,
}

impl<'a> Installer<'a> {
    pub fn new(
        machine: &'a Machine,
        payload: &'a Payload,
        erases_data: bool,
        backup: Option<&'a Backup>,
    ) -> Result<Self> {
        let lock = files::try_lock(Path::new(LOCK)).context("cannot look at the disks")?;
        let lock = lock.context("another 'takt install' is running; let it end first")?;
        // What a killed attempt has left would count as a use of its disk.
        target::unmount()?;
        Ok(Self {
            machine,
            payload,
            tools: Tools::on(&payload.search_path),
            closure_bytes: payload.closure_bytes()?,
            erases_data,
            backup,
            _lock: lock,
        })
    }

    fn propose(&self, disk: &Disk, all: &[Disk]) -> Proposal {
        let mut proposal = Proposal::new(
            disk,
            all,
            self.payload,
            self.closure_bytes,
            self.erases_data,
        );
        if let Some(backup) = self.backup {
            proposal.require_room_for_backup(backup.manifest.bytes(), self.closure_bytes);
        }
        proposal
    }

    /// What an installation would do to the named disk, or to each.
    pub fn proposals(&self, name: Option<&Path>) -> Result<Proposals> {
        let all = disks::survey(self.machine, &self.tools)?;
        let chosen = match name {
            Some(name) => vec![disks::find(&all, name)?],
            None => all.iter().filter(|disk| !disk.is_virtual).collect(),
        };
        let names: Vec<_> = chosen.iter().map(|disk| disk.name.as_str()).collect();
        Ok(Proposals {
            host: self.payload.host.clone(),
            disks: chosen.iter().map(|it| self.propose(it, &all)).collect(),
            warnings: live::obstacles_to_booting(self.machine, self.payload, &names),
        })
    }

    pub fn install(&self, agreed: &Proposal, asks_for_password: bool) -> Result<()> {
        let disk = &agreed.disk;
        ensure!(agreed.refusals.is_empty(), "{} is refused", disk.name);
        // The question may have stood for long, and a name can pass to another disk.
        ensure!(
            self.proposals(Some(&disk.path()))?.disks.first() == Some(agreed),
            "the disks have changed since {} was shown, so nothing was written; run this again",
            disk.name
        );
        rustix::process::umask(Mode::from_raw_mode(0o022));
        self.write(agreed, asks_for_password).with_context(|| {
            let name = &disk.name;
            format!("the installation on {name} is incomplete; mend the cause and run it again")
        })
    }

    fn write(&self, agreed: &Proposal, asks_for_password: bool) -> Result<()> {
        eprintln!("takt: partitioning {}", agreed.disk.name);
        let keeps_data = !agreed.kept.is_empty();
        layout::make(
            &self.tools,
            &agreed.disk,
            keeps_data,
            self.payload,
            self.closure_bytes,
        )?;
        let target = Target::mount(&self.tools, &agreed.disk)?;
        eprintln!("takt: copying {}", self.payload.host);
        target.copy(self.payload)?;
        if let Some(backup) = self.backup {
            eprintln!("takt: restoring the backup");
            target.restore(backup)?;
        }
        eprintln!("takt: installing the boot loader");
        target.make_bootable(self.payload)?;
        if asks_for_password && !target.ask_for_password() {
            eprintln!("takt: warning: root has no password");
        }
        target.close()
    }
}
