//! Device interrupts as /proc shows them.

use std::collections::BTreeMap;
use std::iter;

use anyhow::{Context, Result};
use takt_model::cpu_set::CpuSet;

use crate::Machine;

#[derive(Clone, Debug)]
pub struct Irq {
    pub number: u32,
    /// The last word of its row: its handler's name, if it has one.
    pub name: String,
    pub count_by_cpu: BTreeMap<u32, u64>,
}

/// A row of /proc/interrupts: a device's interrupt, or a processor's own such as `LOC`.
#[derive(Clone, Debug)]
pub struct Row {
    pub label: String,
    /// All that follows the counts.
    pub description: String,
    pub count_by_cpu: BTreeMap<u32, u64>,
}

pub fn rows(machine: &Machine) -> Result<Vec<Row>> {
    let table = machine.read("/proc/interrupts")?;
    let mut lines = table.lines();
    // Offline CPUs have no column.
    let cpus: Vec<u32> = (lines.next().unwrap_or_default().split_whitespace())
        .map(|title| title.strip_prefix("CPU")?.parse().ok())
        .collect::<Option<_>>()
        .filter(|cpus: &Vec<u32>| !cpus.is_empty())
        .context("/proc/interrupts has no row of CPUs")?;
    let parse = |line: &str| {
        let (label, mut rest) = line.split_once(':')?;
        let next_count = || {
            let text = rest.trim_ascii_start();
            let (word, after) = text.split_once(' ').unwrap_or((text, ""));
            let count = word.parse().ok()?;
            rest = after;
            Some(count)
        };
        let count_by_cpu = cpus
            .iter()
            .copied()
            .zip(iter::from_fn(next_count))
            .collect();
        Some(Row {
            label: label.trim().to_owned(),
            description: rest.trim().to_owned(),
            count_by_cpu,
        })
    };
    Ok(lines.filter_map(parse).collect())
}

impl Row {
    /// `None` for a processor's own interrupts, which have no affinity.
    pub fn into_irq(self) -> Option<Irq> {
        let name = self.description.split_whitespace().last();
        Some(Irq {
            number: self.label.parse().ok()?,
            name: name.unwrap_or_default().to_owned(),
            count_by_cpu: self.count_by_cpu,
        })
    }
}

pub fn all(machine: &Machine) -> Result<Vec<Irq>> {
    Ok(rows(machine)?
        .into_iter()
        .filter_map(Row::into_irq)
        .collect())
}

/// With remapping, the kernel puts "IR-" before the name of each interrupt controller.
pub fn are_remapped(machine: &Machine) -> Result<bool> {
    let table = machine.read("/proc/interrupts")?;
    Ok(table.split(' ').any(|word| word.starts_with("IR-")))
}

impl Irq {
    fn file(&self, name: &str) -> String {
        format!("/proc/irq/{}/{name}", self.number)
    }

    pub fn allowed_cpus(&self, machine: &Machine) -> Result<CpuSet> {
        CpuSet::from_list(&machine.read(self.file("smp_affinity_list"))?)
    }

    /// Where the hardware sends it now.
    pub fn effective_cpus(&self, machine: &Machine) -> Result<CpuSet> {
        CpuSet::from_list(&machine.read(self.file("effective_affinity_list"))?)
    }

    /// The kernel makes the file read-only for the interrupts that it places itself.
    pub fn is_movable(&self, machine: &Machine) -> bool {
        machine.is_writable(self.file("smp_affinity_list"))
    }

    pub fn move_to(&self, machine: &Machine, cpus: &CpuSet) -> Result<()> {
        machine.write(self.file("smp_affinity_list"), &cpus.to_string())
    }

    pub fn count_on(&self, cpus: &CpuSet) -> u64 {
        let counts = cpus.iter().filter_map(|cpu| self.count_by_cpu.get(&cpu));
        counts.fold(0, |sum, count| sum.saturating_add(*count))
    }
}
