//! What the host did to a guest's CPUs in the time before an incident.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use takt_model::plan::{Guest, Plan};
use takt_model::text::printable;
use takt_sys::{Machine, smi};

use crate::bench::counters::{Interrupts, add_rises, interrupts};
use crate::guest::process::Qemu;

#[derive(Debug, Serialize, Deserialize)]
pub struct HostCounts {
    /// They rose by so much in this time, which ends when the incident was noticed.
    pub span_s: f64,
    pub smis: Option<u32>,
    pub cpus: Vec<CpuCounts>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CpuCounts {
    pub host_cpu: u32,
    /// `None` once the vCPU's thread has ended.
    pub preemptions: Option<u64>,
    /// By row of /proc/interrupts.
    pub interrupts: Option<BTreeMap<String, u64>>,
}

pub(super) struct Totals {
    pub read_at: Instant,
    smis: Option<u32>,
    preemptions: Vec<Option<u64>>,
    interrupts: Interrupts,
}

impl Totals {
    pub(super) fn read(machine: &Machine, plan: &Plan, qemu: &Qemu) -> Self {
        let vcpus = qemu.vcpus.iter().map(|it| it.disturbances(machine));
        Self {
            read_at: Instant::now(),
            smis: smi::count(machine, plan).ok().flatten(),
            preemptions: vcpus.map(|it| it.involuntary_switches).collect(),
            interrupts: interrupts(machine).unwrap_or_default(),
        }
    }

    pub(super) fn since(&self, before: &Self, guest: &Guest) -> HostCounts {
        let preemptions = self.preemptions.iter().zip(&before.preemptions);
        let cpus = guest
            .cpus
            .iter()
            .zip(preemptions)
            .map(|(cpu, (now, then))| {
                let rows = before.interrupts.get(&cpu).zip(self.interrupts.get(&cpu));
                CpuCounts {
                    host_cpu: cpu,
                    preemptions: now.zip(*then).and_then(|(now, then)| now.checked_sub(then)),
                    interrupts: rows.map(|(then, now)| {
                        let mut rises = BTreeMap::new();
                        add_rises(&mut rises, then, now);
                        rises
                    }),
                }
            });
        HostCounts {
            span_s: (self.read_at - before.read_at).as_secs_f64(),
            smis: (self.smis.zip(before.smis)).map(|(now, then)| now.wrapping_sub(then)),
            cpus: cpus.collect(),
        }
    }
}

impl fmt::Display for HostCounts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_unknown =
            |count: Option<u64>| count.map_or("not counted".into(), |it| it.to_string());
        writeln!(out, "On the host, in the {:.0} s before:", self.span_s)?;
        writeln!(out, "  SMIs: {}", or_unknown(self.smis.map(u64::from)))?;
        for cpu in &self.cpus {
            let (number, preemptions) = (cpu.host_cpu, or_unknown(cpu.preemptions));
            writeln!(out, "  CPU {number}, preemptions: {preemptions}")?;
            for (source, count) in cpu.interrupts.iter().flatten() {
                writeln!(
                    out,
                    "  CPU {number}, interrupt {}: {count}",
                    printable(source)
                )?;
            }
        }
        Ok(())
    }
}
