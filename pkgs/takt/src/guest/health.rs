//! What a guest's supervisor and its release leave in /run for the other commands.

use anyhow::Result;
use takt_model::health::{Health, Release};
use takt_sys::Machine;
use takt_sys::state::RunState;
use takt_sys::threads::uptime_s;

/// The supervisor writes each second.
const STALE_AFTER_S: f64 = 15.0;

/// Of whichever start of the guest, however old.
pub fn last(machine: &Machine, name: &str) -> Option<Health> {
    let file = format!("health-{name}.json");
    RunState::of(machine).load(&file).ok()?
}

/// `None` if nothing supervises that QEMU.
pub fn current(machine: &Machine, name: &str, qemu_pid: u32) -> Option<Health> {
    let now_s = uptime_s(machine).ok()?;
    last(machine, name).filter(|it| it.qemu_pid == qemu_pid && now_s - it.seen_at_s < STALE_AFTER_S)
}

pub fn publish(machine: &Machine, name: &str, health: &mut Health) -> Result<()> {
    health.seen_at_s = uptime_s(machine)?;
    RunState::of(machine).store(&format!("health-{name}.json"), health)
}

/// `None` until that QEMU's release has been audited.
pub fn release(machine: &Machine, name: &str, qemu_pid: u32) -> Option<Release> {
    let record = RunState::of(machine).load::<Release>(&format!("release-{name}.json"));
    record.ok()?.filter(|it| it.qemu_pid == qemu_pid)
}

pub fn note_release(machine: &Machine, name: &str, release: &Release) -> Result<()> {
    RunState::of(machine).store(&format!("release-{name}.json"), release)
}
