//! One pass over the machine, for Prometheus. Each metric's help line says what it means.
//!
//! Like any program, it starts RCU grace periods. In those the kernel prods an isolated CPU that
//! stays in the host's kernel for some ticks, which can wake `rcuc` above the vCPU.

use std::fmt;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use takt_model::finding::Status;
use takt_model::plan::Plan;
use takt_model::versioned::Versioned;
use takt_sys::Machine;
use takt_sys::state::RunState;

use super::exposition::{Exposition, Metric, metric};
use super::{guests, runs, sensors, storage, system};
use crate::audit::Audit;
use crate::audit::scope::Scope;

const TIMESTAMP: Metric = metric(
    "metrics_timestamp_seconds",
    "When these metrics were taken, by the machine's clock.",
);
const SUCCESS: Metric = metric(
    "collector_success",
    "Whether this part of the metrics could be read.",
);
const PASSED: Metric = metric("audit_passed", "Whether no finding is fail or unknown.");
const FINDINGS: Metric = metric("audit_findings", "How many findings have this status.");
const UNMET: Metric = metric("audit_finding_unmet", "A finding that is fail or unknown.");
const LEFT_OUT: Metric = metric(
    "audit_finding_left_out",
    "A finding that was not read, because that would disturb an isolated CPU.",
);

#[derive(Serialize)]
pub(crate) struct Metrics {
    /// The audit passed, and every collector worked.
    pub passed: bool,
    pub errors: Vec<String>,
    metrics: Exposition,
}

impl Versioned for Metrics {
    const FORMAT: &'static str = "takt-metrics";
    const VERSION: u64 = 1;
}

impl Metrics {
    /// Never fails: trouble must reach Prometheus, and not leave it the last good figures.
    pub(crate) fn of(
        machine: &Machine,
        ask_guests: bool,
        storage_limit_bytes: Option<u64>,
    ) -> Self {
        // So /proc is walked once, and /proc/interrupts, which takes each interrupt's lock, read once.
        let machine = &machine.remembering();
        let mut all = Self {
            passed: false,
            errors: Vec::new(),
            metrics: Exposition::default(),
        };
        let plan = all.collect("plan", |_| RunState::of(machine).require_active_plan());
        if let Some(plan) = &plan {
            all.passed = audit(&mut all.metrics, machine, plan, ask_guests);
            all.collect("guests", |out| guests::collect(out, machine, plan));
            all.collect("interrupts", |out| sensors::interrupts(out, machine, plan));
            all.collect("smi", |out| sensors::smis(out, machine, plan));
            all.collect("temperature", |out| {
                sensors::temperatures(out, machine, plan)
            });
            all.collect("runs", |out| runs::collect(out, machine, plan));
            all.collect("system", |out| system::generations(out, machine, plan));
            all.collect("gate", |out| system::gate(out, machine, plan));
            all.collect("disks", |out| storage::collect_disks(out, machine, plan));
        } else {
            all.metrics.add_flag(PASSED, &[], false);
        }
        all.collect("storage", |out| {
            storage::collect(out, machine, storage_limit_bytes)
        });
        all.passed &= all.errors.is_empty();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO);
        all.metrics.add(TIMESTAMP, &[], now.as_secs() as f64);
        all
    }

    fn collect<T>(
        &mut self,
        name: &str,
        collector: impl FnOnce(&mut Exposition) -> Result<T>,
    ) -> Option<T> {
        let outcome = collector(&mut self.metrics);
        (self.metrics).add_flag(SUCCESS, &[("collector", name)], outcome.is_ok());
        let note = |error| self.errors.push(format!("{name}: {error:#}"));
        outcome.map_err(note).ok()
    }
}

fn audit(out: &mut Exposition, machine: &Machine, plan: &Plan, ask_guests: bool) -> bool {
    let scope = Scope::quiet(machine, plan, ask_guests);
    let audit = Audit::within(machine, plan, scope);
    out.add_flag(PASSED, &[], audit.passed);
    for (status, word) in [
        (Status::Pass, "pass"),
        (Status::Fail, "fail"),
        (Status::Unknown, "unknown"),
        (Status::NotApplicable, "not_applicable"),
    ] {
        let such = || audit.findings.iter().filter(|it| it.status == status);
        out.add(FINDINGS, &[("status", word)], such().count() as f64);
        // What was found stays out: it changes, and may quote a guest or a command line.
        for finding in such().filter(|it| !it.is_acceptable()) {
            out.add(UNMET, &[("id", &finding.id), ("status", word)], 1.0);
        }
    }
    for id in &scope.left_out(plan) {
        out.add(LEFT_OUT, &[("id", id)], 1.0);
    }
    audit.passed
}

impl fmt::Display for Metrics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metrics.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use takt_sys::recording::Recording;

    use super::*;

    /// Only a live machine is asked how full it is, so no test of the command reaches this.
    #[test]
    fn a_full_disk_and_no_way_back_show_but_fail_no_trial_or_run() {
        let space = json!({"size_bytes": 1000, "free_bytes": 7, "is_read_only": false});
        let answers = [
            ("the room on the boot disk".into(), Ok(space)),
            ("the way back".into(), Ok(json!({"Broken": "why"}))),
        ];
        let machine = &Machine::replaying(Recording {
            answers: answers.into(),
            ..Recording::default()
        });
        let plan = &Plan::from_json(include_str!("../../tests/fixtures/plan-v1.json")).unwrap();
        let mut out = Exposition::default();
        audit(&mut out, machine, plan, false);
        storage::collect_disks(&mut out, machine, plan).unwrap();
        for line in [
            r#"disk_free_bytes{disk="boot"} 7"#,
            r#"disk_least_free_bytes{disk="boot"} 100"#,
            r#"{id="disk.boot",status="fail"} 1"#,
            r#"{id="gate.way-back",status="fail"} 1"#,
        ] {
            assert!(out.to_string().contains(line), "{line}");
        }
        let counted = Audit::of_timing(machine, plan);
        assert!(
            counted
                .iter()
                .all(|it| it.id != "disk.boot" && it.id != "gate.way-back")
        );
    }
}
