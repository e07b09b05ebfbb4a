//! Telling efficiency cores from performance cores.

use std::collections::BTreeSet;

use takt_model::cpu_set::CpuSet;
use takt_sys::Machine;
use takt_sys::paths::CPU;

use super::cpu_files::{Cache, cpu_list};

/// The best cores of one kind turbo up to a tenth higher than their neighbours.
const OTHER_KIND_BELOW: f64 = 0.85;

/// The efficiency CPUs, which may be none, and what showed it.
pub(super) fn efficiency_cpus(
    machine: &Machine,
    online: &CpuSet,
    cores: Option<&[CpuSet]>,
    caches: &[Cache],
) -> Option<(CpuSet, &'static str)> {
    // A hybrid Intel processor has a performance monitor for each kind.
    if let Some(fast) = cpu_list(machine, "/sys/devices/cpu_core/cpus")
        && fast.overlaps(online)
    {
        return Some((online.without(&fast), "the processor"));
    }
    let clues = [
        (
            slower_by(machine, online, "cpu_capacity"),
            "the scheduler's capacities",
        ),
        (
            slower_by(machine, online, "cpufreq/cpuinfo_max_freq"),
            "the top frequencies",
        ),
        (
            cores.and_then(|cores| clustered(cores, caches)),
            "the L2 caches",
        ),
    ];
    let clues = clues
        .into_iter()
        .filter_map(|(cpus, source)| Some((cpus?, source)));
    // A clue that sees no difference may just be blind to it.
    clues.min_by_key(|(cpus, _)| cpus.is_empty())
}

/// The CPUs below the first wide step down in a figure that each CPU states.
fn slower_by(machine: &Machine, online: &CpuSet, file: &str) -> Option<CpuSet> {
    let figure = |cpu| {
        machine
            .read(format!("{CPU}/cpu{cpu}/{file}"))
            .ok()?
            .parse()
            .ok()
    };
    let figures: Vec<(u32, u32)> = (online.iter())
        .map(|cpu| Some((cpu, figure(cpu)?)))
        .collect::<Option<_>>()?;
    let distinct: BTreeSet<u32> = figures.iter().map(|(_, figure)| *figure).collect();
    let mut steps = distinct.iter().rev().zip(distinct.iter().rev().skip(1));
    let step = steps.find(|(high, low)| f64::from(**low) < f64::from(**high) * OTHER_KIND_BELOW);
    let floor = step.map_or(0, |(high, _)| *high);
    let slow = figures.iter().filter(|(_, figure)| *figure < floor);
    Some(slow.map(|(cpu, _)| *cpu).collect())
}

/// Intel's efficiency cores share an L2 cache, beside cores that have their own.
fn clustered(cores: &[CpuSet], caches: &[Cache]) -> Option<CpuSet> {
    let level_2 = caches.iter().filter(|cache| cache.level == 2);
    let (private, shared): (Vec<_>, Vec<_>) = level_2.partition(|it| cores.contains(&it.cpus));
    if private.is_empty() && shared.is_empty() {
        return None;
    }
    // A cluster with all but one core offline looks private, but keeps its size.
    let differs = |cluster: &&Cache| private.iter().any(|it| it.size_kib != cluster.size_kib);
    let clusters = shared.into_iter().filter(differs);
    Some(clusters.flat_map(|cache| cache.cpus.iter()).collect())
}
