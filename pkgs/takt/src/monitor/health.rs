//! Metrics of the control programs, as the guests' supervisors last saw them.

use takt_model::health::{Condition, Cycle, IncidentKind, ServiceState};
use takt_sys::Machine;

use super::exposition::{Exposition, Metric, metric};
use crate::guest::health;

const SUPERVISED: Metric = metric(
    "guest_supervised",
    "Whether the running guest's supervisor works.",
);
const CONDITION: Metric = metric("guest_condition", "Whether the guest is in this condition.");
const RELEASE_AUDIT: Metric = metric(
    "guest_release_audit_passed",
    "Whether the audit before the guest's release passed.",
);
const INCIDENTS: Metric = metric(
    "incidents_total",
    "Crashes, hangs and misses, recorded or not.",
);
const SERVICE: Metric = metric(
    "control_service_state",
    "Whether the service is in this state.",
);
const RUNNING: Metric = metric(
    "cycle_running",
    "Whether the control program reports its cycle.",
);
const CYCLES: Metric = metric("cycles_total", "The cycles that the program has reported.");
const OVERRUNS: Metric = metric("cycle_overruns_total", "The deadlines that it has missed.");
const LATENESS: Metric = metric("cycle_lateness_seconds", "How late the cycles began.");
const MAX_LATENESS: Metric = metric(
    "cycle_max_lateness_seconds",
    "The latest that a cycle began, since the guest started.",
);
const MAX_RUN_TIME: Metric = metric(
    "cycle_max_run_time_seconds",
    "The longest that a cycle ran, since the guest started.",
);

pub(super) fn collect(out: &mut Exposition, machine: &Machine, name: &str, qemu_pid: Option<u32>) {
    let guest = ("guest", name);
    // At zero too: Prometheus sees no rise in a series that begins with it.
    let incidents = health::last(machine, name).unwrap_or_default().incidents;
    for kind in IncidentKind::ALL {
        let count = incidents.get(kind).copied().unwrap_or_default();
        out.add(
            INCIDENTS,
            &[guest, ("kind", &kind.to_string())],
            count as f64,
        );
    }
    let Some(qemu_pid) = qemu_pid else {
        return;
    };
    if let Some(release) = health::release(machine, name, qemu_pid) {
        out.add_flag(RELEASE_AUDIT, &[guest], release.faults.is_empty());
    }
    let health = health::current(machine, name, qemu_pid);
    out.add_flag(SUPERVISED, &[guest], health.is_some());
    let Some(health) = health else {
        return;
    };
    for it in Condition::ALL {
        out.add_flag(
            CONDITION,
            &[guest, ("condition", &it.to_string())],
            *it == health.condition,
        );
    }
    for (service, state) in &health.services {
        for it in ServiceState::ALL {
            let labels = [guest, ("service", service), ("state", &it.to_string())];
            out.add_flag(SERVICE, &labels, it == state);
        }
    }
    if let Some(cycle) = &health.cycle {
        of_cycle(out, &[guest], cycle);
    }
}

fn of_cycle(out: &mut Exposition, labels: &[(&'static str, &str)], cycle: &Cycle) {
    out.add_flag(RUNNING, labels, cycle.is_running);
    out.add(CYCLES, labels, cycle.count as f64);
    out.add(OVERRUNS, labels, cycle.overruns as f64);
    if cycle.count > 0 {
        out.add(MAX_LATENESS, labels, f64::from(cycle.max_late_ns) / 1e9);
        out.add(MAX_RUN_TIME, labels, f64::from(cycle.max_run_ns) / 1e9);
    }
    let bounds_s = (0..).map(|power| 2f64.powi(power) / 1e6);
    let buckets = bounds_s.zip(cycle.lateness_buckets);
    out.add_histogram(LATENESS, labels, buckets, cycle.late_sum_ns as f64 / 1e9);
}
