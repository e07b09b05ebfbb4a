//! Freeing ordinary threads that wait behind a vCPU, now that no fair server does.
//!
//! Such a thread can hold locks. So this reads its `status`, its affinity and its policy, and
//! never its `stat`, whose lock passes no priority on.

use std::collections::HashSet;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::sched::{self, Attributes, Policy};
use takt_sys::threads::{self, field, unless_ended};

use super::fair_server;

/// Far longer than moving a thread takes, unless it cannot be moved where it stopped.
const MOVE_TIMEOUT: Duration = Duration::from_millis(200);

/// A thread that may run on a guest's CPU.
struct ThreadOnGuestCpu {
    tid: u32,
    name: String,
    is_runnable: bool,
    is_kernel_thread: bool,
    cpus: CpuSet,
    attributes: Attributes,
}

impl ThreadOnGuestCpu {
    /// `None` for a thread that is elsewhere, or is one of the kernel's with a priority.
    fn read(
        machine: &Machine,
        (pid, tid): (u32, u32),
        is_listed_by_kernel: bool,
        guest_cpus: &CpuSet,
    ) -> Result<Option<Self>> {
        let cpus = sched::allowed_cpus(machine, tid)?;
        if !cpus.overlaps(guest_cpus) {
            return Ok(None);
        }
        let attributes = Attributes::of(machine, tid)?;
        if is_listed_by_kernel && !attributes.is_ordinary() {
            return Ok(None);
        }
        let status = machine.read(format!("/proc/{pid}/task/{tid}/status"))?;
        let value = |key| field(&status, key).unwrap_or_default();
        Ok(Some(Self {
            tid,
            name: value("Name").to_owned(),
            is_runnable: value("State").starts_with('R'),
            is_kernel_thread: value("Kthread") == "1",
            cpus,
            attributes,
        }))
    }

    fn vcpu_priority(&self) -> Option<u8> {
        match self.attributes.policy() {
            Policy::Fifo(priority) if threads::vcpu_index(&self.name).is_some() => Some(priority),
            _ => None,
        }
    }

    fn is_of_benchmark(&self, machine: &Machine) -> bool {
        const TOOLS: [&str; 3] = ["cyclictest", "rtla", "timerlat"];
        TOOLS.iter().any(|tool| self.name.starts_with(tool))
            && (self.cpus.iter()).all(|cpu| takt_sys::cpu_locks::is_measuring_on_host(machine, cpu))
    }

    fn is_worker(&self) -> bool {
        self.is_kernel_thread
            && self.cpus.len() == 1
            && (self.cpus.iter()).all(|cpu| fair_server::is_worker_name(&self.name, cpu))
    }
}

fn threads_on_guest_cpus(machine: &Machine, guest_cpus: &CpuSet) -> Result<Vec<ThreadOnGuestCpu>> {
    // Most processes are kthreadd's, and have one thread. Not listing those saves most of the time.
    let children = machine.read("/proc/2/task/2/children").unwrap_or_default();
    let of_kernel: HashSet<u32> = (children.split(' '))
        .filter_map(|it| it.parse().ok())
        .collect();
    let mut threads_on_guest_cpus = Vec::new();
    for pid in machine.list_numbers("/proc")? {
        let is_listed = of_kernel.contains(&pid);
        let tids = match is_listed {
            true => Some(vec![pid]),
            false => unless_ended(machine, machine.list_numbers(format!("/proc/{pid}/task")))?,
        };
        for tid in tids.into_iter().flatten() {
            let guest_cpu_thread =
                ThreadOnGuestCpu::read(machine, (pid, tid), is_listed, guest_cpus);
            threads_on_guest_cpus.extend(unless_ended(machine, guest_cpu_thread)?.flatten());
        }
    }
    Ok(threads_on_guest_cpus)
}

/// A thread that was preempted while it held a spinlock cannot move until it lets go. It gets
/// a priority to do so, and the pending move takes it away right then.
fn evict(
    machine: &Machine,
    guest_cpu_thread: &ThreadOnGuestCpu,
    target_cpus: &CpuSet,
    above_vcpu: Policy,
) -> Result<()> {
    let (report, reported) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            report.send(sched::set_cpus(machine, guest_cpu_thread.tid, target_cpus))
        });
        reported.recv_timeout(MOVE_TIMEOUT).unwrap_or_else(|_| {
            sched::set_policy(machine, guest_cpu_thread.tid, above_vcpu)?;
            let moved = reported.recv()?;
            guest_cpu_thread
                .attributes
                .give_to(machine, guest_cpu_thread.tid)
                .and(moved)
        })
    })
}

#[derive(Default)]
pub(super) struct StarvationRescue {
    /// The threads that have a priority until the next pass, and what they had before.
    boosts: Vec<(u32, Attributes)>,
}

impl StarvationRescue {
    pub(crate) fn has_boosts(&self) -> bool {
        !self.boosts.is_empty()
    }

    pub(super) fn pass(
        &mut self,
        machine: &Machine,
        plan: &Plan,
        budget: Attributes,
    ) -> Vec<anyhow::Error> {
        let boosts = self.boosts.drain(..);
        let mut outcomes: Vec<_> = boosts.map(|(tid, own)| own.give_to(machine, tid)).collect();
        match threads_on_guest_cpus(machine, &plan.guest_cpus()) {
            Ok(threads_on_guest_cpus) => {
                for guest_cpu_thread in threads_on_guest_cpus
                    .iter()
                    .filter(|it| it.attributes.is_ordinary())
                {
                    outcomes.push(self.free(
                        machine,
                        plan,
                        budget,
                        guest_cpu_thread,
                        &threads_on_guest_cpus,
                    ));
                }
            }
            Err(error) => outcomes.push(Err(error)),
        }
        let faults = outcomes.into_iter().map(|it| unless_ended(machine, it));
        faults.filter_map(Result::err).collect()
    }

    fn free(
        &mut self,
        machine: &Machine,
        plan: &Plan,
        budget: Attributes,
        guest_cpu_thread: &ThreadOnGuestCpu,
        others: &[ThreadOnGuestCpu],
    ) -> Result<()> {
        if guest_cpu_thread.is_worker() {
            return budget.give_to(machine, guest_cpu_thread.tid);
        }
        // While its guest is stopped, a CPU is free for whoever wants to measure it.
        let competitors = others
            .iter()
            .filter(|it| it.cpus.overlaps(&guest_cpu_thread.cpus));
        let priority = competitors
            .filter_map(ThreadOnGuestCpu::vcpu_priority)
            .max();
        let Some(priority) = priority.filter(|_| guest_cpu_thread.is_runnable) else {
            return Ok(());
        };
        let above_vcpu = Policy::Fifo((priority + 1).min(99));
        if guest_cpu_thread.is_of_benchmark(machine) {
            // Moved, it would silently measure another CPU. Left alone, it would never end:
            // cyclictest's thread gives up its priority before it exits.
            return sched::set_policy(machine, guest_cpu_thread.tid, above_vcpu);
        }
        if guest_cpu_thread.is_kernel_thread && guest_cpu_thread.name.starts_with("kworker/R") {
            // A workqueue's rescuer visits each CPU in turn, so a budget would follow it.
            self.boosts
                .push((guest_cpu_thread.tid, guest_cpu_thread.attributes));
            return sched::set_policy(machine, guest_cpu_thread.tid, above_vcpu);
        }
        let target_cpus = Some(guest_cpu_thread.cpus.without(&plan.boot.isolated_cpus))
            .filter(|it| !it.is_empty());
        let target_cpus = target_cpus.unwrap_or_else(|| plan.boot.housekeeping_cpus.clone());
        match evict(machine, guest_cpu_thread, &target_cpus, above_vcpu) {
            // The kernel has bound it there, as it does a tracer's thread.
            Err(_) if guest_cpu_thread.is_kernel_thread && guest_cpu_thread.cpus.len() == 1 => {
                budget.give_to(machine, guest_cpu_thread.tid)
            }
            outcome => outcome,
        }
    }
}
