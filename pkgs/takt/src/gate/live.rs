//! The gate of the system that is booted.

use std::path::Path;

use anyhow::{Context, Result};
use takt_sys::boot_loader::BootLoader;
use takt_sys::{Machine, network, nixos, state};

use crate::gate::judge::LiveActions;
use crate::gate::{self, Gate};

const GATE_IS_OFF: &str = "the gate is off in this system; set takt.gate.enable, and reboot";

pub(crate) fn with_gate<T>(machine: &Machine, act: impl FnOnce(&Gate) -> Result<T>) -> Result<T> {
    let plan = &state::read_plan(&machine.path(state::BOOTED_PLAN))?;
    let settings = plan.gate.as_ref().context(GATE_IS_OFF)?;
    act(&Gate::new(
        machine,
        settings,
        &LiveActions {
            machine,
            plan,
            settings,
        },
    )?)
}

pub(crate) fn abort(machine: &Machine, reason: &str, tries: u32) -> Result<()> {
    if let Ok(plan) = state::read_plan(&machine.path(state::BOOTED_PLAN)) {
        let Some(settings) = &plan.gate else {
            return Ok(());
        };
        if BootLoader::of(machine, settings).last_good().is_ok() {
            return with_gate(machine, |gate| gate.abort(reason));
        }
    }
    if gate::may_abort_blindly(machine, tries) {
        eprintln!("takt: this system's trial has failed: {reason}. Rebooting.");
        nixos::reboot()?;
    }
    Ok(())
}

pub(crate) fn check_network(machine: &Machine, wanted: Option<String>) -> Result<bool> {
    let mut interfaces = network::reachable_interfaces(machine)?;
    interfaces.retain(|name| wanted.as_ref().is_none_or(|wanted| wanted == name));
    match (interfaces.as_slice(), wanted) {
        ([], Some(name)) => eprintln!("{name} has no link or no address"),
        ([], None) => eprintln!(
            "no interface has both a link and an address; for a machine without a network, \
             set takt.gate.checks.network = null"
        ),
        (names, _) => eprintln!("up: {}", names.join(", ")),
    }
    Ok(!interfaces.is_empty())
}

pub fn stage(machine: &Machine, plan_file: &Path) -> Result<()> {
    let settings = state::read_plan(plan_file)?.gate.context(GATE_IS_OFF)?;
    super::stage(machine, &settings)
}
