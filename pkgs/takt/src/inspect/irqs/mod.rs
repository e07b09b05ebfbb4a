//! Interrupts against CPUs, and the threads on each isolated CPU.

mod text;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use takt_model::cpu_set::CpuSet;
use takt_sys::irqs::{self, Row};
use takt_sys::sched::Policy;
use takt_sys::threads::{self, Thread};
use takt_sys::{Machine, cpuinfo};

use super::topology::Topology;

/// A thread has a row for each CPU that it may run on.
const MAX_THREAD_ROWS: usize = 100_000;

#[derive(Debug, Serialize)]
pub struct IrqMap {
    /// Each interrupt's `counts` and `rates_per_s` are in this order.
    pub cpus: CpuSet,
    /// The CPUs under watch: the isolated ones, or those asked for.
    pub isolated: Option<CpuSet>,
    /// `None` for a saved machine, which has counts and no rates.
    pub interval_s: Option<f64>,
    pub emulated: Option<bool>,
    pub irqs: Vec<Interrupt>,
    /// Those that may run on a CPU under watch. `None` when /proc does not show them all.
    pub threads: Option<Vec<CpuThreads>>,
}

#[derive(Debug, Serialize)]
pub struct Interrupt {
    /// A number, or the name of a processor's own interrupt, such as `LOC`.
    pub irq: String,
    pub name: String,
    pub allowed: Option<CpuSet>,
    pub effective: Option<CpuSet>,
    /// Since boot.
    pub counts: Vec<u64>,
    pub rates_per_s: Option<Vec<f64>>,
}

#[derive(Debug, Serialize)]
pub struct CpuThreads {
    pub cpu: u32,
    /// The most urgent first.
    pub threads: Vec<PlacedThread>,
}

#[derive(Debug, Serialize)]
pub struct PlacedThread {
    pub tid: u32,
    pub pid: u32,
    pub name: String,
    pub policy: &'static str,
    pub priority: u8,
    pub allowed: CpuSet,
    pub kernel: bool,
}

impl IrqMap {
    /// On the live machine, it counts for `interval`.
    pub fn of(machine: &Machine, watched: Option<&str>, interval: Duration) -> Result<Self> {
        let mut rows = irqs::rows(machine)?;
        let began = Instant::now();
        let cpus: CpuSet = rows
            .iter()
            .flat_map(|it| it.count_by_cpu.keys().copied())
            .collect();
        let isolated = match watched {
            Some(list) => Some(online_cpus(list, &cpus)?),
            None => Topology::of(machine).isolated,
        };
        let (mut earlier, mut interval_s) = (BTreeMap::new(), None);
        if machine.is_live() {
            sleep(interval.saturating_sub(began.elapsed()));
            let first_rows = std::mem::replace(&mut rows, irqs::rows(machine)?);
            interval_s = Some(began.elapsed().as_secs_f64());
            earlier.extend(first_rows.into_iter().map(|it| (it.label, it.count_by_cpu)));
        }
        // ERR and MIS have one count for the whole machine.
        rows.retain(|row| row.count_by_cpu.len() == cpus.len() && !row.description.is_empty());
        let describe = |row: Row| {
            let before = earlier.get(&row.label);
            let rates = interval_s.map(|seconds| rates_per_s(before, &row.count_by_cpu, seconds));
            Interrupt::of(machine, row, rates)
        };
        let placed = threads::all(machine).ok().zip(isolated.as_ref());
        Ok(Self {
            irqs: rows.into_iter().map(describe).collect(),
            threads: placed
                .map(|(threads, cpus)| by_cpu(threads, cpus))
                .transpose()?,
            emulated: cpuinfo::is_emulated(machine).ok(),
            cpus,
            isolated,
            interval_s,
        })
    }
}

/// Reads `--cpus`.
pub fn online_cpus(list: &str, online: &CpuSet) -> Result<CpuSet> {
    let cpus = CpuSet::parse(list, online.last()).context("cannot use --cpus")?;
    ensure!(
        !cpus.is_empty() && cpus.is_subset(online),
        "--cpus {list} must name some of the online CPUs, {online}"
    );
    Ok(cpus)
}

fn rates_per_s(
    before: Option<&BTreeMap<u32, u64>>,
    now: &BTreeMap<u32, u64>,
    seconds: f64,
) -> Vec<f64> {
    let rate = |(cpu, count): (&u32, &u64)| {
        let earlier = before.and_then(|it| it.get(cpu)).copied().unwrap_or(0);
        // The kernel counts in 32 bits, and from 0 for an interrupt that was set up anew.
        let events = match count.checked_sub(earlier) {
            Some(events) => events,
            None if earlier - count > 1 << 31 => (count + (1 << 32)).saturating_sub(earlier),
            None => *count,
        };
        events as f64 / seconds
    };
    now.iter().map(rate).collect()
}

impl Interrupt {
    fn of(machine: &Machine, row: Row, rates_per_s: Option<Vec<f64>>) -> Self {
        let irq = row.clone().into_irq();
        // Two spaces part the controller from the handlers.
        let handlers = row.description.rsplit_once("  ").filter(|_| irq.is_some());
        Self {
            name: handlers
                .map_or(&*row.description, |(_, names)| names)
                .to_owned(),
            irq: row.label,
            allowed: irq.as_ref().and_then(|it| it.allowed_cpus(machine).ok()),
            effective: irq.and_then(|it| it.effective_cpus(machine).ok()),
            counts: row.count_by_cpu.into_values().collect(),
            rates_per_s,
        }
    }
}

fn policy_name(policy: Policy) -> &'static str {
    match policy {
        Policy::Normal => "normal",
        Policy::Fifo(_) => "FIFO",
        Policy::Other(libc::SCHED_RR) => "RR",
        Policy::Other(libc::SCHED_BATCH) => "batch",
        Policy::Other(libc::SCHED_IDLE) => "idle",
        Policy::Other(libc::SCHED_DEADLINE) => "deadline",
        Policy::Other(_) => "other",
    }
}

fn by_cpu(mut threads: Vec<Thread>, cpus: &CpuSet) -> Result<Vec<CpuThreads>> {
    let rows: usize = threads
        .iter()
        .map(|it| it.allowed_cpus.within(cpus).len())
        .sum();
    ensure!(
        rows <= MAX_THREAD_ROWS,
        "that would list {rows} threads, and the limit is {MAX_THREAD_ROWS}; watch fewer CPUs with --cpus"
    );
    threads.sort_by_key(|thread| {
        let is_deadline = thread.policy == Policy::Other(libc::SCHED_DEADLINE);
        (
            std::cmp::Reverse((is_deadline, thread.rt_priority)),
            thread.tid,
        )
    });
    let place = |thread: &Thread| PlacedThread {
        tid: thread.tid,
        pid: thread.pid,
        name: thread.name.clone(),
        policy: policy_name(thread.policy),
        priority: thread.rt_priority,
        allowed: thread.allowed_cpus.clone(),
        kernel: thread.is_kernel_thread(),
    };
    let on_cpu = |cpu| CpuThreads {
        cpu,
        threads: (threads
            .iter()
            .filter(|it| it.allowed_cpus.contains(cpu))
            .map(place))
        .collect(),
    };
    Ok(cpus.iter().map(on_cpu).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_survives_a_counter_that_wraps_or_restarts() {
        let before = BTreeMap::from([(0, 10), (1, (1 << 32) - 4), (2, 500)]);
        let now = BTreeMap::from([(0, 30), (1, 6), (2, 8), (3, 2)]);
        assert_eq!(rates_per_s(Some(&before), &now, 2.0), [10.0, 5.0, 4.0, 1.0]);
    }
}
