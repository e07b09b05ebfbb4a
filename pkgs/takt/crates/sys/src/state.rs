//! What takt remembers until the next boot, in /run/takt.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use takt_model::plan::{Guest, Plan};
use takt_model::trial::GateState;
use takt_model::versioned::{self, Versioned};

use crate::paths::{RUN_FOLDER, STATE_LOCK};
use crate::warning::warn_on_error;
use crate::{Machine, files, is_absent, nixos};

const ACTIVE_PLAN: &str = "plan.json";
const GATE_STATE: &str = "gate.json";
/// The plan of the system that was last switched to.
pub const DECLARED_PLAN: &str = "/etc/takt/plan.json";
pub const BOOTED_PLAN: &str = "/run/booted-system/etc/takt/plan.json";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_plan(path: &Path) -> Result<Plan> {
    let text = files::read_text(path, MAX_FILE_BYTES)
        .context("no plan; takt.enable = true writes one, or name one with --plan")?;
    Plan::from_json(&text).with_context(|| format!("cannot use {}", path.display()))
}

pub fn plan_of(machine: &Machine, system: &Path) -> Result<Plan> {
    read_plan(&machine.path(system).join(&DECLARED_PLAN[1..]))
}

/// `None` when the file does not exist.
pub fn load<T: Versioned + DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    parse(path, files::read_text(path, MAX_FILE_BYTES))
}

fn parse<T: Versioned + DeserializeOwned>(path: &Path, text: Result<String>) -> Result<Option<T>> {
    match text {
        Err(error) if is_absent(&error) => Ok(None),
        text => versioned::from_json(&text?)
            .map(Some)
            .with_context(|| format!("cannot use {}", path.display())),
    }
}

pub struct RunState<'a> {
    machine: &'a Machine,
}

impl<'a> RunState<'a> {
    pub fn of(machine: &'a Machine) -> Self {
        Self { machine }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.machine.path(RUN_FOLDER).join(name)
    }

    pub fn load<T: Versioned + DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = format!("{RUN_FOLDER}/{name}");
        // Through the machine, so that a snapshot holds it.
        parse(Path::new(&path), self.machine.read(&path))
    }

    pub fn store<T: Versioned + Serialize>(&self, name: &str, value: &T) -> Result<()> {
        files::write_atomically(&self.path(name), &versioned::to_json(value)?)
    }

    pub fn lock(&self) -> Result<File> {
        files::lock(&self.machine.path(STATE_LOCK))
    }

    /// The plan that the machine keeps to: the booted one, with the live changes since.
    pub fn active_plan(&self) -> Result<Option<Plan>> {
        self.load(ACTIVE_PLAN)
    }

    pub fn require_active_plan(&self) -> Result<Plan> {
        self.active_plan()?.context(
            "no plan is active in this boot; boot a system with takt.enable = true, \
             and see 'journalctl -u takt-apply'",
        )
    }

    /// `None` until the gate has looked at this boot.
    pub fn gate(&self) -> Result<Option<GateState>> {
        self.load(GATE_STATE)
    }

    pub fn set_gate(&self, gate: &GateState) -> Result<()> {
        self.store(GATE_STATE, gate)
    }

    /// Makes `plan` the active one, and its runners the ones that a guest starts from.
    /// A full or read-only disk is no reason to leave the machine untuned, so the links only
    /// warn; a guest does not start from a wrong one.
    pub fn activate(&self, plan: &Plan) -> Result<()> {
        for (name, guest) in plan.all_guests() {
            let link = self.machine.path(&guest.runner_link);
            let outcomes = [
                files::link_atomically(&link, &guest.runner),
                nixos::protect(self.machine, &format!("guest-{name}"), &guest.runner),
                self.keep_writable(name, guest),
            ];
            outcomes.into_iter().for_each(warn_on_error);
        }
        self.store(ACTIVE_PLAN, plan)
    }

    /// A switch gives the guest's service the next system's writable paths, but after a crash
    /// the guest starts as it was. systemd adds these to them.
    fn keep_writable(&self, name: &str, guest: &Guest) -> Result<()> {
        let drop_in = format!("/run/systemd/system/microvm@{name}.service.d/takt-active.conf");
        let writable = guest.needed_files.iter().filter(|file| file.writable);
        let lines: String = writable
            .map(|file| format!("ReadWritePaths=-{}\n", file.path.display()))
            .collect();
        let wanted = format!("[Service]\n{lines}");
        match self.machine.read(&drop_in) {
            Ok(present) if present == wanted.trim() => Ok(()),
            Err(_) if lines.is_empty() => Ok(()),
            _ => files::write_atomically(&self.machine.path(drop_in), &wanted),
        }
    }
}
