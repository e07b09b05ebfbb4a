//! The whole machine against its plan.

pub(crate) mod boot;
mod delivery;
pub(crate) mod disks;
pub(crate) mod forecast;
mod frequency;
pub mod guest;
pub mod guest_status;
pub(crate) mod ordinary;
mod polling;
pub mod preflight;
pub(crate) mod scope;
mod sharing;

use std::fmt;

use anyhow::{Result, anyhow};
use serde::Serialize;
use takt_agent::protocol::GuestStatus;
use takt_model::finding::{Answer, Check, Finding, Status};
use takt_model::plan::Plan;
use takt_model::text::{EMULATED, printable};
use takt_model::versioned::Versioned;
use takt_sys::{Machine, cpuinfo};

use crate::guest::interrupts;
use crate::tune;
use scope::Scope;

#[derive(Serialize)]
pub struct Audit {
    pub passed: bool,
    pub emulated: Option<bool>,
    pub findings: Vec<Finding>,
}

impl Versioned for Audit {
    const FORMAT: &'static str = "takt-audit";
    const VERSION: u64 = 1;
}

impl Audit {
    pub fn of(machine: &Machine, plan: &Plan) -> Self {
        Self::within(machine, plan, Scope::WHOLE)
    }

    /// What a run and a trial rest on. A disk that is filling up makes no cycle late.
    pub(crate) fn of_timing(machine: &Machine, plan: &Plan) -> Vec<Finding> {
        let mut findings = Self::of(machine, plan).findings;
        findings.retain(|it| !disks::is_own(it));
        findings
    }

    /// What one guest's cycle rests on. It disturbs no other guest, and does not judge them.
    pub fn of_release(
        machine: &Machine,
        plan: &Plan,
        name: &str,
        status: &GuestStatus,
    ) -> Result<Vec<Finding>> {
        // Counting exits takes seconds, and this guest's cycle has not begun.
        let mut unpolled = plan.clone();
        (unpolled.guests.values_mut()).for_each(|it| it.polling = false);
        let scope = Scope::quiet(machine, plan, false);
        let mut findings = Self::within(machine, &unpolled, scope).findings;
        let own = format!("guest.{name}.");
        findings.retain(|it| {
            !disks::is_own(it) && (it.id.starts_with(&own) || !it.id.starts_with("guest."))
        });
        findings.extend(guest_status::observe(name, plan.guest(name)?, status));
        Ok(findings)
    }

    pub fn within(machine: &Machine, plan: &Plan, scope: Scope) -> Self {
        // A stage may run no `takt watch`.
        if machine.is_live() && plan.boot.stage.is_none() {
            interrupts::await_placement(plan);
        }
        let plan = &mut plan.clone();
        plan.live.pin_uncore &= scope.reads_uncore;
        let machine = &machine.remembering();
        machine.take_gaps();
        let mut findings = boot::observe(machine, plan);
        findings.extend(tune::observe(machine, plan));
        for (name, guest) in &plan.guests {
            findings.extend(guest::observe(machine, plan, name, guest, scope));
        }
        for (name, guest) in &plan.ordinary_guests {
            findings.extend(ordinary::observe(machine, plan, name, guest));
        }
        findings.extend(disks::observe(machine, plan));
        findings.extend(snapshot_gaps(machine));
        // After the gaps: an older snapshot lacks their files, and no verdict rests on them.
        findings.extend(delivery::observe(machine, plan));
        Self::from_findings(machine, findings)
    }

    pub(crate) fn from_findings(machine: &Machine, findings: Vec<Finding>) -> Self {
        Self {
            passed: findings.iter().all(Finding::is_acceptable),
            emulated: cpuinfo::is_emulated(machine).ok(),
            findings,
        }
    }
}

/// Another plan or a later takt can look where a snapshot did not. A finding that took
/// such a path for missing may be wrong, so the audit must not pass.
fn snapshot_gaps(machine: &Machine) -> Option<Finding> {
    let Answer::Wrong(paths) = Answer::none_of(&machine.take_gaps()) else {
        return None;
    };
    let remedy = "Or take a new snapshot with this takt, and give it this plan with --plan.";
    let check = Check::new("snapshot.gaps", "none", remedy);
    Some(check.answer(Err(anyhow!("the snapshot does not hold {paths}"))))
}

impl fmt::Display for Audit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .findings
            .iter()
            .map(|it| it.id.len())
            .max()
            .unwrap_or(0);
        for finding in &self.findings {
            let label = match finding.status {
                Status::Pass => "pass",
                Status::Fail => "FAIL",
                Status::Unknown => "UNKNOWN",
                Status::NotApplicable => "n/a",
            };
            let found = printable(finding.found.as_deref().unwrap_or("-"));
            writeln!(out, "{label:<8}{:<width$}  {found}", printable(&finding.id))?;
            if let Some(remedy) = &finding.remedy {
                writeln!(out, "{:8}  expected: {}", "", printable(&finding.expected))?;
                writeln!(out, "{:8}  remedy:   {}", "", printable(remedy))?;
            }
        }
        let count = |status| {
            self.findings
                .iter()
                .filter(|it| it.status == status)
                .count()
        };
        writeln!(
            out,
            "\nAudit {}: {} pass, {} fail, {} unknown, {} not applicable.",
            if self.passed {
                "passed"
            } else {
                "did not pass"
            },
            count(Status::Pass),
            count(Status::Fail),
            count(Status::Unknown),
            count(Status::NotApplicable),
        )?;
        if self.emulated == Some(true) {
            writeln!(out, "{EMULATED}")?;
        }
        Ok(())
    }
}
