//! Choosing the guest's cores.

use std::cmp::Reverse;

use takt_model::cpu_set::CpuSet;

use crate::inspect::topology::{Node, Topology};

/// The cores that may go to a guest: performance cores, but not the first, on which
/// Linux keeps time. `None` when the cores are unknown.
pub(crate) fn eligible(topology: &Topology) -> Option<Vec<&CpuSet>> {
    let is_fast = |core: &&CpuSet| !(topology.efficiency_cpus.iter()).any(|it| it.overlaps(core));
    Some(
        topology
            .cores
            .as_ref()?
            .iter()
            .skip(1)
            .filter(is_fast)
            .collect(),
    )
}

/// One CPU of each core. Its siblings stay idle.
pub(crate) fn first_threads(cores: &[&CpuSet]) -> CpuSet {
    cores.iter().filter_map(|core| core.first()).collect()
}

pub(crate) fn on_node<'a>(cores: &[&'a CpuSet], node: &Node) -> Vec<&'a CpuSet> {
    let is_local = |core: &&CpuSet| node.cpus.iter().any(|cpus| core.is_subset(cpus));
    cores.iter().copied().filter(is_local).collect()
}

/// Takes `count` of `cores`, sharing as few caches with the host as it can: the caches
/// that `host_cpu` uses come last, and a cache that the guest can fill comes before a larger one.
pub(crate) fn pick<'a>(
    topology: &Topology,
    host_cpu: u32,
    cores: &[&'a CpuSet],
    count: usize,
    cache_levels: &[u8],
) -> Vec<&'a CpuSet> {
    let Some((level, lower_levels)) = cache_levels.split_first() else {
        return cores.iter().rev().take(count).copied().collect();
    };
    let mut ungrouped = cores.to_vec();
    let mut groups: Vec<(bool, Vec<&CpuSet>)> = Vec::new();
    for cpus in topology.cache_groups(*level) {
        let members = ungrouped.extract_if(.., |core| core.is_subset(cpus));
        groups.push((cpus.contains(host_cpu), members.collect()));
    }
    // Of these the cache is unknown, so it may be the host's.
    groups.push((true, ungrouped));

    let mut chosen = Vec::new();
    while chosen.len() < count && !groups.is_empty() {
        let missing = count - chosen.len();
        groups.sort_by_key(|(is_hosts, members)| {
            let size = members.len();
            let misfit = (size < missing, size.abs_diff(missing));
            (Reverse((*is_hosts, misfit)), members.last().copied())
        });
        let (_, best) = groups.pop().unwrap_or_default();
        chosen.extend(pick(topology, host_cpu, &best, missing, lower_levels));
    }
    chosen
}
