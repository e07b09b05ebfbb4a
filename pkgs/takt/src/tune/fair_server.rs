//! Replacing the scheduler's fair server on the guests' CPUs.
//!
//! The server lets ordinary threads run above any FIFO priority, and enforces its budget only
//! at a tick. So it is turned off, and the kernel's workers, which cannot leave the CPU, each
//! get a deadline budget that a timer enforces. docs/internals.md has the measurements.

use std::time::Duration;

use anyhow::Result;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::sched::{Attributes, Policy};
use takt_sys::threads::{self, Thread};

use super::setting::{Knob, Setting, Value};

const BUDGET_PERIOD: Duration = Duration::from_millis(1);
const BUDGET_TIMER: &str = "HRTICK_DL";
/// The kernel starts workers at any time, and `takt watch` needs a moment to see one.
const NEW_WORKER_GRACE_S: f64 = 30.0;

pub(super) fn budget(plan: &Plan) -> Option<Attributes> {
    let runtime = Duration::from_micros(plan.boot.worker_budget_us?.into());
    Some(Attributes::budget(runtime, BUDGET_PERIOD))
}

pub(super) fn settings(plan: &Plan) -> Vec<Setting> {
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

/// Whether the kernel keeps a thread of this name on `cpu`, without a real-time priority.
pub(crate) fn is_worker_name(name: &str, cpu: u32) -> bool {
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

pub(crate) fn observe_workers(machine: &Machine, plan: &Plan) -> Option<Finding> {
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
pub(crate) fn give_budgets(machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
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
