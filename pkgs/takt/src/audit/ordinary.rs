//! Findings on an ordinary guest. It may be down, but it must not reach a real-time guest's CPUs.

use anyhow::{Result, ensure};
use takt_model::finding::{Answer, Finding};
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;
use takt_sys::sched::Policy;
use takt_sys::threads::Thread;

use super::guest::{running, unprivileged};
use crate::guest::check;

pub(super) fn observe(machine: &Machine, plan: &Plan, name: &str, guest: &Guest) -> Vec<Finding> {
    let (running, qemu) = running(machine, plan, name, guest);
    let Some(qemu) = qemu else {
        return vec![running];
    };
    let is_misplaced = |thread: &&Thread| {
        thread.allowed_cpus.overlaps(&plan.boot.isolated_cpus) || thread.policy != Policy::Normal
    };
    let misplaced: Vec<_> = (qemu.vcpus.iter().chain(&qemu.helpers))
        .filter(is_misplaced)
        .map(|thread| format!("{thread} at {}", thread.policy))
        .collect();
    let placement = check(name, "misplaced-threads", "none");
    let mut findings = vec![running, placement.answer(Ok(Answer::none_of(&misplaced)))];
    // It may have ended since, which is no fault.
    let privileges = unprivileged(machine, name, &qemu);
    findings.extend(
        machine
            .has(format!("/proc/{}/status", qemu.pid))
            .then_some(privileges),
    );
    findings
}

/// For a trial, which then has their load in its measurement.
pub(crate) fn ensure_required_run(machine: &Machine, plan: &Plan) -> Result<()> {
    for (name, guest) in &plan.ordinary_guests {
        let (finding, _) = running(machine, plan, name, guest);
        ensure!(finding.is_acceptable(), "guest {name} is down ({finding})");
    }
    Ok(())
}
