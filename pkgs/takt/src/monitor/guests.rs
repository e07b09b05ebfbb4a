//! Metrics of the guests, as the host's scheduler sees them.

use anyhow::{Context, Result};
use takt_channel::health;
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;
use takt_sys::threads::{Thread, age_s, field, unless_ended};

use super::exposition::{Exposition, Metric, metric};
use crate::guest::exit_counts::ExitCounts;
use crate::guest::process::Qemu;

const UP: Metric = metric("guest_up", "Whether the guest's QEMU runs under KVM.");
const UPTIME: Metric = metric("guest_uptime_seconds", "How long that QEMU has run.");
const RESTARTS: Metric = metric(
    "guest_restarts_total",
    "Ends that nobody asked for: crashes, the guest's own reboots, and failed starts.",
);
const POWER_CUTS: Metric = metric(
    "guest_power_cuts_total",
    "Shutdowns that missed their deadline.",
);
const LIMIT: Metric = metric(
    "guest_latency_limit_seconds",
    "The guest's declared latency.maxUs.",
);
const SWITCHES: Metric = metric(
    "vcpu_involuntary_switches_total",
    "How often the host took the CPU from the vCPU's thread.",
);
const WAIT: Metric = metric(
    "vcpu_run_queue_wait_seconds_total",
    "How long the vCPU's thread has waited for its CPU.",
);
const TIMESLICES: Metric = metric(
    "vcpu_timeslices_total",
    "How often the vCPU's thread got its CPU, each time after one such wait.",
);
const ORDINARY_UP: Metric = metric(
    "ordinary_guest_up",
    "Whether the ordinary guest's QEMU runs under KVM.",
);
const CLOCK_OFFSET: Metric = metric(
    "guest_clock_offset_seconds",
    "How far the guest's clock is ahead of the host's, as the guest says.",
);

/// One guest's trouble does not hide the others.
pub(super) fn collect(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    let each = plan.guests.iter();
    let outcomes: Vec<_> = (each.map(|(name, it)| of_guest(out, machine, name, it))).collect();
    for name in plan.ordinary_guests.keys() {
        let is_up = Qemu::find(machine, name)?.is_some();
        out.add_flag(ORDINARY_UP, &[("guest", name)], is_up);
    }
    for (name, guest) in plan.all_guests().filter(|it| it.1.follows_host_clock) {
        let memory = health::connect(&machine.path(guest.runtime_folder())).ok();
        let offset_s = memory.and_then(|it| health::clock_offset_s(&it));
        out.add_known(CLOCK_OFFSET, &[("guest", name)], offset_s.map(f64::from));
    }
    outcomes.into_iter().collect()
}

fn of_guest(out: &mut Exposition, machine: &Machine, name: &str, guest: &Guest) -> Result<()> {
    let labels = &[("guest", name)];
    let ends = ExitCounts::of(machine, name);
    out.add(RESTARTS, labels, ends.unasked as f64);
    out.add(POWER_CUTS, labels, ends.power_cuts as f64);
    out.add(LIMIT, labels, guest.latency.max_us / 1e6);
    let qemu = Qemu::find(machine, name)?;
    out.add_flag(UP, labels, qemu.is_some());
    if guest.health.is_some() {
        super::health::collect(out, machine, name, qemu.as_ref().map(|it| it.pid));
    }
    let Some(qemu) = qemu else {
        return Ok(());
    };
    for (index, (thread, cpu)) in qemu.vcpus.iter().zip(guest.cpus.iter()).enumerate() {
        let (index, cpu) = (index.to_string(), cpu.to_string());
        let labels = &[("guest", name), ("vcpu", &index), ("cpu", &cpu)];
        unless_ended(machine, of_vcpu(out, machine, thread, labels))?;
    }
    let uptime_s = unless_ended(machine, age_s(machine, qemu.pid, qemu.pid))?.map(f64::round);
    out.add_known(UPTIME, labels, uptime_s);
    Ok(())
}

fn of_vcpu(
    out: &mut Exposition,
    machine: &Machine,
    thread: &Thread,
    labels: &[(&'static str, &str)],
) -> Result<()> {
    let folder = format!("/proc/{}/task/{}", thread.pid, thread.tid);
    let status = machine.read(format!("{folder}/status"))?;
    let switches = field(&status, "nonvoluntary_ctxt_switches").and_then(|it| it.parse().ok());
    let switches = switches.with_context(|| format!("{folder}/status counts no switches"))?;
    out.add(SWITCHES, labels, switches);

    let schedstat = machine.read(format!("{folder}/schedstat"))?;
    let numbers = schedstat.split(' ').map_while(|it| it.parse().ok());
    match numbers.collect::<Vec<f64>>()[..] {
        // A kernel that keeps no such figures prints zeros, though the thread has run.
        [_, wait_ns, timeslices] if timeslices > 0.0 => {
            out.add(WAIT, labels, wait_ns / 1e9);
            out.add(TIMESLICES, labels, timeslices);
            Ok(())
        }
        _ => anyhow::bail!("{folder}/schedstat counts nothing; the kernel needs SCHED_INFO"),
    }
}
