//! Threads as /proc shows them.

use std::fmt;

use anyhow::{Context, Result, ensure};
use takt_model::cpu_set::CpuSet;
use takt_model::run::Disturbances;

use crate::sched::Policy;
use crate::{Machine, is_absent};

// Task flags, from include/linux/sched.h.
const PF_EXITING: u32 = 0x0000_0004;
const PF_KTHREAD: u32 = 0x0020_0000;
const PF_NO_SETAFFINITY: u32 = 0x0400_0000;
/// USER_HZ, on every x86 kernel.
const TICKS_PER_S: f64 = 100.0;

#[derive(Clone, Debug)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub allowed_cpus: CpuSet,
    pub policy: Policy,
    /// 1 to 99 under a real-time policy, and otherwise 0.
    pub rt_priority: u8,
    /// Clock ticks spent running.
    pub cpu_ticks: u64,
    /// Clock ticks spent running a guest.
    pub guest_ticks: u64,
    flags: u32,
}

/// The value of a `Key: value` line, as in /proc's status, sched and cpuinfo files.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find_map(|(name, value)| (name.trim() == key).then_some(value.trim()))
}

impl Thread {
    pub fn read(machine: &Machine, pid: u32, tid: u32) -> Result<Self> {
        let folder = format!("/proc/{pid}/task/{tid}");
        let stat = machine.read(format!("{folder}/stat"))?;
        let status = machine.read(format!("{folder}/status"))?;
        Self::parse(pid, tid, &stat, &status).with_context(|| format!("{folder} is malformed"))
    }

    fn parse(pid: u32, tid: u32, stat: &str, status: &str) -> Option<Self> {
        // A thread chooses its own name, brackets and all.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let stat_field = |number: usize| fields.get(number - 3);
        let ticks = |number: usize| stat_field(number)?.parse::<u64>().ok();
        let rt_priority = stat_field(40)?.parse().ok()?;
        Some(Self {
            pid,
            tid,
            name: name.to_owned(),
            allowed_cpus: CpuSet::from_list(field(status, "Cpus_allowed_list")?).ok()?,
            policy: Policy::from_kernel(stat_field(41)?.parse().ok()?, rt_priority),
            rt_priority,
            cpu_ticks: ticks(14)?.saturating_add(ticks(15)?),
            guest_ticks: ticks(43)?,
            flags: stat_field(9)?.parse().ok()?,
        })
    }

    pub fn is_kernel_thread(&self) -> bool {
        self.flags & PF_KTHREAD != 0
    }

    /// False for per-CPU and workqueue threads, which only the kernel places.
    pub fn is_movable(&self) -> bool {
        self.flags & (PF_NO_SETAFFINITY | PF_EXITING) == 0
    }

    /// Totals since the thread began.
    pub fn disturbances(&self, machine: &Machine) -> Disturbances {
        let read = |file: &str| {
            let path = format!("/proc/{}/task/{}/{file}", self.pid, self.tid);
            machine.read(path).ok()
        };
        let count = |file: &str, key: &str| field(&read(file)?, key)?.parse().ok();
        Disturbances {
            involuntary_switches: count("status", "nonvoluntary_ctxt_switches"),
            migrations: count("sched", "se.nr_migrations"),
            run_queue_wait_ns: read("schedstat")
                .and_then(|text| text.split_whitespace().nth(1)?.parse().ok()),
        }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, tid, .. } = self;
        write!(out, "{name} ({tid}) on CPU {}", self.allowed_cpus)
    }
}

pub fn uptime_s(machine: &Machine) -> Result<f64> {
    let uptime = machine.read("/proc/uptime")?;
    Ok(uptime.split(' ').next().unwrap_or_default().parse()?)
}

pub fn age_s(machine: &Machine, pid: u32, tid: u32) -> Result<f64> {
    let now_s = uptime_s(machine)?;
    let stat = machine.read(format!("/proc/{pid}/task/{tid}/stat"))?;
    // Field 22 of proc_pid_stat(5); the name is the second.
    let started = (stat.rsplit_once(')')).and_then(|(_, rest)| rest.split_whitespace().nth(19));
    let started_ticks: f64 = started.context("a thread's stat is cut short")?.parse()?;
    Ok(now_s - started_ticks / TICKS_PER_S)
}

/// Turns "it has just ended" into `None`. A saved tree does not change, so there a
/// missing file stays an error.
pub fn unless_ended<T>(machine: &Machine, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if machine.was_live() && is_absent(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn of_process(machine: &Machine, pid: u32) -> Result<Vec<Thread>> {
    let tids = unless_ended(machine, machine.list_numbers(format!("/proc/{pid}/task")))?;
    (tids.into_iter().flatten())
        .filter_map(|tid| unless_ended(machine, Thread::read(machine, pid, tid)).transpose())
        .collect()
}

/// `None` when the machine remembers nothing, or does not show its threads.
fn remembered(machine: &Machine) -> Option<&[Thread]> {
    let cell = machine.remembered_threads()?;
    cell.get_or_init(|| read_all(machine).ok()).as_deref()
}

pub fn all(machine: &Machine) -> Result<Vec<Thread>> {
    remembered(machine).map_or_else(|| read_all(machine), |threads| Ok(threads.to_vec()))
}

fn read_all(machine: &Machine) -> Result<Vec<Thread>> {
    let mut threads = Vec::new();
    for pid in machine.list_numbers("/proc")? {
        threads.extend(of_process(machine, pid)?);
    }
    // Without kthreadd the list is partial: a container's, or hidden by hidepid.
    ensure!(
        threads.iter().any(Thread::is_kernel_thread),
        "/proc does not show all threads"
    );
    Ok(threads)
}

/// The kernel's own thread of that name.
pub fn of_kernel(machine: &Machine, name: &str) -> Result<Option<Thread>> {
    let is_wanted = |thread: &Thread| thread.is_kernel_thread() && thread.name == name;
    if let Some(threads) = remembered(machine) {
        return Ok(threads.iter().find(|it| is_wanted(it)).cloned());
    }
    // kthreadd lists them, and per-CPU threads come early; reading all of /proc is slow.
    let listed = machine.read("/proc/2/task/2/children").unwrap_or_default();
    let pids = listed.split(' ').filter_map(|word| word.parse().ok());
    let mut listed = pids.filter_map(|pid| Thread::read(machine, pid, pid).ok());
    match listed.find(is_wanted) {
        Some(thread) => Ok(Some(thread)),
        None => Ok(all(machine)?.into_iter().find(is_wanted)),
    }
}

/// QEMU names a vCPU's thread after its accelerator, so an emulated one never matches.
pub fn vcpu_index(thread_name: &str) -> Option<u32> {
    let index = thread_name.strip_prefix("CPU ")?.strip_suffix("/KVM")?;
    index.parse().ok()
}
