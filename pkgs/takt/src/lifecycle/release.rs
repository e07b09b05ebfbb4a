//! Letting a guest's control services start.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_agent::protocol::GuestStatus;
use takt_model::finding::Finding;
use takt_model::health::Release;
use takt_model::plan::Plan;
use takt_model::text::printable;
use takt_sys::Machine;
use takt_sys::state::RunState;
use takt_sys::warning::{warn, warn_on_error};

use crate::audit::Audit;
use crate::guest::process::Qemu;
use crate::guest::{client, health};
use crate::tune::placement;
use crate::{gate, tour};

const PAUSE: Duration = Duration::from_secs(1);
/// `takt watch` takes up to a second to place a card's new interrupts.
const AUDITS_OF_A_FAULT: u32 = 3;
const PAUSE_WHILE_HELD: Duration = Duration::from_secs(10);

/// Waits until the gate allows it and the guest answers, audits, and releases.
pub fn release(machine: &Machine, name: &str, is_forced: bool) -> Result<()> {
    if tour::holds_control(machine) {
        eprintln!("takt: {name} is held until the tour is over; see 'takt tour report'");
    }
    let mut audits = 0;
    loop {
        // Anew, since a switch may be what mends a fault.
        let plan = &RunState::of(machine).require_active_plan()?;
        let guest = plan.guest(name)?;
        let is_allowed =
            || anyhow::Ok(!tour::holds_control(machine) && gate::allows_control(machine, plan)?);
        let Some(status) = is_allowed()?.then(|| client::status(guest).ok()).flatten() else {
            sleep(PAUSE);
            continue;
        };
        let faults = audit(machine, plan, name, &status)?;
        audits += 1;
        if !faults.is_empty() && audits < AUDITS_OF_A_FAULT {
            sleep(PAUSE);
            continue;
        }
        let holds = plan
            .gate
            .as_ref()
            .is_some_and(|it| it.holds_on_failed_audit);
        let record = Release {
            qemu_pid: Qemu::find(machine, name)?
                .context("the guest has ended")?
                .pid,
            is_held: !faults.is_empty() && holds && !is_forced && !status.released,
            faults,
        };
        if audits == AUDITS_OF_A_FAULT && !record.faults.is_empty() {
            let faults = printable(&record.faults.join("; "));
            eprintln!("takt: the audit before the release of {name} failed: {faults}");
        }
        if record.is_held {
            warn_on_error(health::note_release(machine, name, &record));
            sleep(PAUSE_WHILE_HELD);
        // A probation may have failed during the audit.
        } else if is_allowed()? {
            ensure!(
                client::release(guest)?.released,
                "the guest did not take its release"
            );
            return health::note_release(machine, name, &record);
        }
    }
}

fn audit(machine: &Machine, plan: &Plan, name: &str, status: &GuestStatus) -> Result<Vec<String>> {
    // Some network drivers spread their interrupts when a link comes up.
    placement::clear_isolated_cpus(machine, plan)
        .into_iter()
        .for_each(warn);
    let findings = Audit::of_release(machine, plan, name, status)?;
    let faults = findings.iter().filter(|it| !it.is_acceptable());
    Ok(faults.map(Finding::to_string).collect())
}
