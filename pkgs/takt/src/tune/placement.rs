//! Keeping interrupts and threads off the isolated CPUs.

use std::time::Duration;

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::Plan;
use takt_sys::irqs::{self, Irq};
use takt_sys::pci::{self, Device};
use takt_sys::threads::{self, Thread};
use takt_sys::{Machine, sched};

use crate::guest::interrupts::{self, Placed};
use crate::guest::process::Qemu;

const SECOND_LOOK_PAUSE: Duration = Duration::from_millis(500);
/// What a command or two on an isolated CPU leave behind.
const FEW_DISK_REQUESTS: u64 = 100;

/// Interrupts that can reach an isolated CPU, each with the CPUs that it is allowed.
fn stray_irqs(machine: &Machine, plan: &Plan) -> Result<Vec<(Irq, CpuSet)>> {
    let (isolated, placed) = (&plan.boot.isolated_cpus, Placed::of(machine, plan));
    let mut strays = Vec::new();
    for irq in irqs::all(machine)?
        .into_iter()
        .filter(|irq| !placed.has_irq(irq.number))
    {
        let placement = (irq.allowed_cpus(machine))
            .and_then(|allowed| Ok((allowed, irq.effective_cpus(machine)?)));
        let Some((allowed, effective)) = threads::unless_ended(machine, placement)? else {
            continue;
        };
        let is_stray = if irq.is_movable(machine) {
            allowed.overlaps(isolated) || effective.overlaps(isolated)
        } else {
            effective.overlaps(isolated) && irq.count_on(isolated) > 0
        };
        if is_stray {
            strays.push((irq, allowed));
        }
    }
    Ok(strays)
}

fn is_of_a_disk(machine: &Machine, irq: &Irq) -> bool {
    let addresses = machine.list(pci::DEVICES).unwrap_or_default();
    let mut devices = addresses.iter().map(|it| Device::at(machine, it));
    irq.name.starts_with("nvme")
        || devices.any(|it| it.is_of_class("0x01") && it.irq_numbers().contains(&irq.number))
}

/// Leaves out the disks' queues that serve only isolated CPUs, and have fallen silent. Such a
/// queue cannot move, and fires only when its CPU asks. Its count stays until the reboot.
fn without_silent_queues(
    machine: &Machine,
    isolated: &CpuSet,
    strays: Vec<(Irq, CpuSet)>,
) -> Vec<(Irq, CpuSet)> {
    let (mut queues, mut strays): (Vec<_>, Vec<_>) =
        strays.into_iter().partition(|(irq, allowed)| {
            !irq.is_movable(machine) && allowed.is_subset(isolated) && is_of_a_disk(machine, irq)
        });
    if queues.is_empty() {
        return strays;
    }
    // The question's wording is part of the snapshot's format.
    let firing = machine.ask("which interrupts fire on isolated CPUs", || {
        let counts = || -> Result<Vec<_>> {
            let all = irqs::all(&Machine::live())?.into_iter();
            Ok(all.map(|it| (it.number, it.count_on(isolated))).collect())
        };
        let before = counts()?;
        std::thread::sleep(SECOND_LOOK_PAUSE);
        let changed = counts()?.into_iter().filter(|it| !before.contains(it));
        Ok(changed.map(|(number, _)| number).collect::<Vec<_>>())
    });
    queues.retain(|(irq, _)| match &firing {
        Ok(numbers) => numbers.contains(&irq.number),
        Err(_) => irq.count_on(isolated) > FEW_DISK_REQUESTS,
    });
    strays.append(&mut queues);
    strays
}

/// Threads that may run on an isolated CPU, other than the guests' vCPUs and their cards' threads.
fn stray_threads(machine: &Machine, plan: &Plan) -> Result<Vec<Thread>> {
    let mut threads = threads::all(machine)?;
    let mut vcpu_tids = Vec::new();
    for name in plan.guests.keys() {
        let vcpus = Qemu::among(machine, &threads, name)?.map(|qemu| qemu.vcpus);
        vcpu_tids.extend(vcpus.iter().flatten().map(|vcpu| vcpu.tid));
    }
    let placed = Placed::of(machine, plan);
    threads.retain(|thread| {
        thread.is_movable()
            && thread.allowed_cpus.overlaps(&plan.boot.isolated_cpus)
            && !vcpu_tids.contains(&thread.tid)
            && !placed.has_thread(thread)
            && !(thread.allowed_cpus.iter())
                .all(|cpu| takt_sys::cpu_locks::is_measuring_on_host(machine, cpu))
    });
    Ok(threads)
}

pub fn observe_irqs(machine: &Machine, plan: &Plan) -> Finding {
    let answer = stray_irqs(machine, plan).map(|strays| {
        let strays = without_silent_queues(machine, &plan.boot.isolated_cpus, strays);
        let names: Vec<_> = (strays.iter())
            .map(|(irq, allowed)| format!("IRQ {} ({}) on CPU {allowed}", irq.number, irq.name))
            .collect();
        Answer::none_of(&names)
    });
    let remedy = "Run 'takt apply'. If it stays, its driver placed it. For a disk, end what uses \
        it from that CPU, and keep takt.tuning.isolateManagedIrqs on. Give another device fewer \
        queues, or unload its driver.";
    Check::new("irq.on-isolated-cpus", "none", remedy).answer(answer)
}

pub fn observe_threads(machine: &Machine, plan: &Plan) -> Finding {
    let remedy = "Run 'takt apply', and remove the CPUAffinity= or taskset that put it there.";
    Check::new("threads.on-isolated-cpus", "none", remedy)
        .answer(stray_threads(machine, plan).map(|strays| Answer::none_of(&strays)))
}

/// What was narrowed to some housekeeping CPUs on purpose stays so.
fn target_cpus(plan: &Plan, allowed: &CpuSet) -> CpuSet {
    match allowed.without(&plan.boot.isolated_cpus) {
        rest if rest.overlaps(&plan.boot.housekeeping_cpus) => rest,
        _ => plan.boot.housekeeping_cpus.clone(),
    }
}

/// The part of `clear_isolated_cpus` that is harmless every second. It does not read
/// /proc/interrupts, which takes each interrupt's lock and so can delay a card's.
pub fn place_irqs(machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
    let mut errors = interrupts::place(machine, plan);
    let placed = Placed::of(machine, plan);
    let place = |number: u32| -> Result<()> {
        let file = format!("/proc/irq/{number}/smp_affinity_list");
        let allowed = CpuSet::from_list(&machine.read(&file)?)?;
        let is_stray = allowed.overlaps(&plan.boot.isolated_cpus)
            && !placed.has_irq(number)
            && machine.is_writable(&file)
            && !interrupts::handlers(machine, number).is_empty();
        if !is_stray {
            return Ok(());
        }
        machine.write(&file, &target_cpus(plan, &allowed).to_string())
    };
    match machine.list_numbers("/proc/irq") {
        Ok(numbers) => errors.extend(
            (numbers.into_iter()).filter_map(|it| threads::unless_ended(machine, place(it)).err()),
        ),
        Err(error) => errors.push(error),
    }
    errors
}

/// Moves every stray, and returns why some would not move.
pub(crate) fn clear_isolated_cpus(machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
    let target_cpus = |allowed: &CpuSet| target_cpus(plan, allowed);
    let mut errors = interrupts::place(machine, plan);
    match stray_irqs(machine, plan) {
        Ok(strays) => errors.extend(
            (strays.iter().filter(|(irq, _)| irq.is_movable(machine)))
                .filter_map(|(irq, allowed)| irq.move_to(machine, &target_cpus(allowed)).err()),
        ),
        Err(error) => errors.push(error),
    }
    match stray_threads(machine, plan) {
        Ok(strays) => errors.extend(strays.iter().filter_map(|thread| {
            let moved = sched::set_cpus(machine, thread.tid, &target_cpus(&thread.allowed_cpus));
            threads::unless_ended(machine, moved).err()
        })),
        Err(error) => errors.push(error),
    }
    errors
}
