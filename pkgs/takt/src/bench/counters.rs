//! What the host does to the measured CPUs and to their vCPU threads during a run.

use std::collections::BTreeMap;

use takt_model::run::{Disturbances, VcpuRun};
use takt_sys::threads::Thread;
use takt_sys::{Machine, irqs};

/// By CPU, then by source.
pub(crate) type Interrupts = BTreeMap<u32, BTreeMap<String, u64>>;

pub struct Counters<'a> {
    machine: &'a Machine,
    /// Beside the run's vCPUs, with their totals at the start. Empty on the host.
    threads: Vec<(Thread, Disturbances)>,
    interrupts: Interrupts,
}

impl<'a> Counters<'a> {
    pub fn start(machine: &'a Machine, vcpu_threads: &[Thread]) -> Self {
        let with_totals = |thread: &Thread| (thread.clone(), thread.disturbances(machine));
        Self {
            machine,
            threads: vcpu_threads.iter().map(with_totals).collect(),
            interrupts: interrupts(machine).unwrap_or_default(),
        }
    }

    /// A count that can no longer be read, as of a dead guest, keeps its last value.
    pub(crate) fn update_threads(&self, vcpus: &mut [VcpuRun]) {
        for (vcpu, (thread, before)) in vcpus.iter_mut().zip(&self.threads) {
            let (now, last) = (thread.disturbances(self.machine), vcpu.disturbances);
            let rise = |count: fn(&Disturbances) -> Option<u64>| {
                let both = count(&now).zip(count(before));
                let rise = both.and_then(|(now, before)| now.checked_sub(before));
                rise.or(count(&last))
            };
            vcpu.disturbances = Disturbances {
                involuntary_switches: rise(|it| it.involuntary_switches),
                migrations: rise(|it| it.migrations),
                run_queue_wait_ns: rise(|it| it.run_queue_wait_ns),
            };
        }
    }

    pub fn update_interrupts(&mut self, vcpus: &mut [VcpuRun]) {
        let Some(now) = interrupts(self.machine) else {
            return;
        };
        for vcpu in vcpus {
            let cpu = vcpu.host_cpu;
            if let Some((before, now)) = self.interrupts.get(&cpu).zip(now.get(&cpu)) {
                add_rises(vcpu.interrupts.get_or_insert_default(), before, now);
            }
        }
        self.interrupts = now;
    }
}

pub(crate) fn add_rises(
    totals: &mut BTreeMap<String, u64>,
    before: &BTreeMap<String, u64>,
    now: &BTreeMap<String, u64>,
) {
    for (source, &count) in now {
        // A row that is new may bring counts from before the run.
        let Some(&before) = before.get(source) else {
            continue;
        };
        // The kernel counts in 32 bits, which a timer of 10 kHz fills in five days.
        let rise = (count as u32).wrapping_sub(before as u32);
        // Anything near a whole turn is a count that was reset.
        if (1..1 << 31).contains(&rise) {
            *totals.entry(source.clone()).or_default() += u64::from(rise);
        }
    }
}

/// With the rows that no device has: the local timer and the IPIs.
pub(crate) fn interrupts(machine: &Machine) -> Option<Interrupts> {
    /// They count events that are not interrupts, or have one figure for all CPUs.
    const OTHER_ROWS: [&str; 4] = ["ERR", "MIS", "MCP", "RTR"];
    let mut interrupts = Interrupts::new();
    for row in irqs::rows(machine).ok()? {
        if OTHER_ROWS.contains(&row.label.as_str()) {
            continue;
        }
        let source = match (
            row.label.parse::<u32>(),
            row.description.split_whitespace().last(),
        ) {
            (Ok(number), Some(handler)) => format!("{number} {handler}"),
            _ => row.label.clone(),
        };
        for (cpu, count) in row.count_by_cpu {
            interrupts
                .entry(cpu)
                .or_default()
                .insert(source.clone(), count);
        }
    }
    Some(interrupts)
}
