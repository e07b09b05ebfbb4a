//! Replacing the scheduler's fair server on the guests' CPUs. docs/tuning.md has the measurements.
//!
//! The server lets ordinary threads run above any FIFO priority, and enforces its budget only
//! at a tick. So it is turned off, and the kernel's workers, which cannot leave the CPU, each
//! get a deadline budget that a timer enforces.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;

use super::setting::{Knob, Setting, Value};
use crate::model::cpu_set::CpuSet;
use crate::model::finding::{Answer, Check, Finding};
use crate::model::plan::Plan;
use crate::sys::Machine;
use crate::sys::sched::{self, Attributes, Policy};
use crate::sys::threads::{self, Thread};

const BUDGET_PERIOD: Duration = Duration::from_millis(1);
const BUDGET_TIMER: &str = "HRTICK_DL";
/// The kernel starts workers at any time, and `takt watch` needs a moment to see one.
const NEW_WORKER_GRACE_S: f64 = 30.0;

pub fn runtime_file(cpu: u32) -> String {
    format!("/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime")
}

pub fn budget(plan: &Plan) -> Option<Attributes> {
    let runtime = Duration::from_micros(plan.boot.worker_budget_us?.into());
    Some(Attributes::budget(runtime, BUDGET_PERIOD))
}

pub fn settings(plan: &Plan) -> Vec<Setting> {
    if budget(plan).is_none() {
        return Vec::new();
    }
    let timer = Knob::SchedulerFeature(BUDGET_TIMER.into());
    let mut settings = vec![Setting::new(
        "scheduler.budget-timer",
        timer,
        Value::text(BUDGET_TIMER),
    )];
    settings.extend(plan.guest_cpus().iter().map(|cpu| {
        Setting::new(
            format!("cpu{cpu}.fair-server"),
            Knob::FairServer(cpu),
            Value::text(0),
        )
    }));
    settings
}

/// Linux 6.12 stops the server even when it is not running, and then warns of its own
/// bookkeeping. An ordinary thread that waits on that CPU meanwhile keeps it running.
pub fn write_runtime(machine: &Machine, cpu: u32, value: &str) -> Result<()> {
    let write = || machine.write(runtime_file(cpu), value);
    if !machine.is_live() {
        return write();
    }
    let is_done = &AtomicBool::new(false);
    let (announce, announced) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = announce.send(
                rustix::thread::gettid()
                    .as_raw_nonzero()
                    .get()
                    .cast_unsigned(),
            );
            while !is_done.load(Ordering::Relaxed) {
                std::hint::spin_loop();
            }
        });
        let outcome = (|| {
            let tid = announced.recv()?;
            let home = sched::allowed_cpus(machine, tid)?;
            sched::set_cpus(machine, tid, &CpuSet::from_iter([cpu]))?;
            let written = write();
            sched::set_cpus(machine, tid, &home).and(written)
        })();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}

/// Whether the kernel keeps a thread of this name on `cpu`, without a real-time priority.
pub fn is_worker_name(name: &str, cpu: u32) -> bool {
    name.split_once('/').is_some_and(|(kind, rest)| {
        ["kworker", "cpuhp", "backlog_napi"].contains(&kind)
            && rest.split(':').next().and_then(|it| it.parse().ok()) == Some(cpu)
    })
}

fn workers_without_budget(machine: &Machine, plan: &Plan) -> Result<Vec<Thread>> {
    let guest_cpus = plan.guest_cpus();
    let mut threads = threads::all(machine)?;
    threads.retain(|thread| {
        let mut cpus = thread.allowed_cpus.iter();
        thread.is_kernel_thread()
            && thread.policy == Policy::Normal
            && thread.allowed_cpus.len() == 1
            && cpus.all(|cpu| guest_cpus.contains(cpu) && is_worker_name(&thread.name, cpu))
    });
    Ok(threads)
}

pub fn observe_workers(machine: &Machine, plan: &Plan) -> Option<Finding> {
    budget(plan)?;
    let answer = || -> Result<Answer> {
        let mut overlooked = Vec::new();
        for worker in workers_without_budget(machine, plan)? {
            if threads::unless_ended(machine, threads::age_s(machine, worker.pid, worker.tid))?
                > Some(NEW_WORKER_GRACE_S)
            {
                overlooked.push(worker);
            }
        }
        Ok(Answer::none_of(&overlooked))
    };
    let remedy = "Run 'takt apply', and see 'journalctl -u takt-watch'.";
    Some(Check::new("threads.workers-without-budget", "none", remedy).answer(answer()))
}

/// Returns why some got none.
pub fn give_budgets(machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
    let Some(budget) = budget(plan) else {
        return Vec::new();
    };
    let give =
        |worker: &Thread| threads::unless_ended(machine, budget.give_to(machine, worker.tid));
    match workers_without_budget(machine, plan) {
        Ok(workers) => workers.iter().filter_map(|it| give(it).err()).collect(),
        Err(error) => vec![error],
    }
}
