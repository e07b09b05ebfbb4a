//! Pinning a paused QEMU, then letting it run.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use takt_model::cpu_set::CpuSet;
use takt_model::guest::Flavor;
use takt_model::plan::{Guest, Plan};
use takt_sys::qmp::Qmp;
use takt_sys::sched::{self, Policy};
use takt_sys::threads::{self, Thread};
use takt_sys::warning::warn;
use takt_sys::{Machine, wait};

use crate::audit::guest as audit;
use crate::guest::process::Qemu;
use crate::guest::{ide, screen};
use crate::tune::placement;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_PAUSE: Duration = Duration::from_millis(20);

pub fn pin_and_run(machine: &Machine, plan: &Plan, name: &str) -> Result<()> {
    let guest = plan.any_guest(name)?;
    let stream = wait::retry(START_TIMEOUT, POLL_PAUSE, || Qmp::dial(&guest.qmp_socket))?;
    let mut qmp = Qmp::greet(stream)?;
    let outcome = pin_then_continue(machine, plan, name, &mut qmp);
    if outcome.is_err() {
        // systemd ends QEMU when we fail; this only makes it sooner.
        let _ = qmp.execute("quit");
    }
    outcome.context("the guest does not run, because it could not be pinned")
}

fn pin_then_continue(machine: &Machine, plan: &Plan, name: &str, qmp: &mut Qmp) -> Result<()> {
    let guest = plan.any_guest(name)?;
    ensure!(
        qmp.uses_kvm()?,
        "QEMU emulates the guest instead of using KVM"
    );
    if guest.flavor == Flavor::Image
        && let Err(error) = ide::enable_channels(qmp)
    {
        warn(error.context("the guest may not find its IDE disks"));
    }
    if let Some(file) = &guest.screen_password_file {
        screen::set_password(qmp, file)?;
    }
    let find = || Qemu::find(machine, name)?.context("QEMU's vCPU threads are not in its service");
    if plan.ordinary_guests.contains_key(name) {
        // KVM's timer thread does not inherit QEMU's CPUs.
        place_helpers(machine, plan, &find()?)?;
    }
    if !guest.pinned {
        return qmp.execute("cont").map(drop);
    }
    let qemu = find()?;
    // Root acts on these ids, so QEMU's word alone is not enough.
    let reported: Vec<u32> = qmp.vcpus()?.iter().map(|vcpu| vcpu.thread_id).collect();
    let seen: Vec<u32> = qemu.vcpus.iter().map(|vcpu| vcpu.tid).collect();
    ensure!(
        qemu.pid == qmp.pid && reported == seen && seen.len() == guest.cpus.len(),
        "the plan has {} vCPUs, QEMU reports threads {reported:?}, and /proc shows {seen:?}",
        guest.cpus.len()
    );

    // Drivers that loaded since boot may have spread their interrupts.
    for error in placement::clear_isolated_cpus(machine, plan) {
        warn(error);
    }
    place_helpers(machine, plan, &qemu)?;
    for (vcpu, cpu) in qemu.vcpus.iter().zip(guest.cpus.iter()) {
        sched::set_cpus(machine, vcpu.tid, &CpuSet::from_iter([cpu]))?;
        sched::set_policy(machine, vcpu.tid, Policy::Fifo(guest.vcpu_priority))?;
    }
    verify(plan, name, guest, &find()?)?;

    qmp.execute("cont")?;
    // A vCPU's first entry starts a KVM worker, which inherits the isolated CPU.
    wait::retry(START_TIMEOUT, POLL_PAUSE, || {
        let first = Thread::read(machine, qemu.pid, seen[0])?;
        ensure!(first.guest_ticks > 0, "vCPU 0 never entered the guest");
        Ok(())
    })?;
    place_helpers(machine, plan, &find()?)?;
    verify(plan, name, guest, &find()?)
}

fn place_helpers(machine: &Machine, plan: &Plan, qemu: &Qemu) -> Result<()> {
    for helper in audit::misplaced_helpers(plan, qemu) {
        let placed = sched::set_cpus(machine, helper.tid, &plan.boot.housekeeping_cpus)
            .and_then(|()| sched::set_policy(machine, helper.tid, Policy::Normal));
        threads::unless_ended(machine, placed)?;
    }
    Ok(())
}

fn verify(plan: &Plan, name: &str, guest: &Guest, qemu: &Qemu) -> Result<()> {
    let findings = audit::placement(plan, name, guest, qemu);
    match findings.iter().find(|finding| !finding.is_acceptable()) {
        Some(finding) => bail!("{finding}"),
        None => Ok(()),
    }
}
