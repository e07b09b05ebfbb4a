//! A declaration that fits a machine, with its reasons.

mod cards;
pub(crate) mod cores;
mod hmi;
mod nix;

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use takt_model::cpu_set::CpuSet;
use takt_model::plan::Vendor;
use takt_model::text::printable;
use takt_model::versioned::Versioned;

use super::Inspection;
use super::devices::PciDevice;
use super::topology::{Node, Topology};
use hmi::Hmi;

/// As in modules/host/machine/assertions.nix.
const HOST_MEMORY_MIB: u64 = 2048;
/// What a node needs besides the guest's pages, for the kernel's own tables.
const NODE_RESERVE_MIB: u64 = 1024;
/// What the host keeps before a core counts as spare.
const LEAST_HOST_CORES: usize = 2;

pub(crate) struct Request {
    pub cores: usize,
    pub memory_mib: u64,
    /// PCI addresses or ids.
    pub cards: Vec<String>,
    pub hmi_memory_mib: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Suggestion {
    /// Why the machine cannot give what was asked. All else is then empty.
    pub refusal: Option<String>,
    pub realtime: CpuSet,
    pub housekeeping: CpuSet,
    /// The real-time CPUs' SMT siblings.
    pub idle: CpuSet,
    /// A core that the host could spare for the cards' interrupts. It is among `housekeeping`.
    pub interrupt_core: Option<CpuSet>,
    /// `None` where there is no choice of node, or the cores span several.
    pub numa_node: Option<u32>,
    pub vendor: Option<Vendor>,
    pub machine_memory_mib: Option<u64>,
    pub guest_memory_mib: u64,
    /// For a processor without 1 GiB pages.
    pub pages_2mib: bool,
    pub cards: Vec<PciDevice>,
    /// An ordinary guest, if one was asked for. Its own CPUs are not among `housekeeping`.
    pub hmi: Option<Hmi>,
    /// For the choice of CPUs.
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
    pub firmware: Vec<String>,
    /// All of it, as lines of a NixOS module.
    pub nix: Option<String>,
}

impl Versioned for Suggestion {
    const FORMAT: &'static str = "takt-suggestion";
    const VERSION: u64 = 1;
}

impl fmt::Display for Suggestion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.refusal {
            Some(why) => writeln!(out, "This machine cannot give that: {}.", printable(why)),
            None => out.write_str(self.nix.as_deref().unwrap_or_default()),
        }
    }
}

impl Suggestion {
    /// Fails only where the machine does not show its cores.
    pub(crate) fn of(machine: &Inspection, request: &Request) -> Result<Self> {
        let eligible = cores::eligible(&machine.topology).context(
            "the machine does not say which CPUs share a core; \
             run this on the machine itself, or on a snapshot of it",
        )?;
        Ok(fit(machine, eligible, request).unwrap_or_else(|why| Self {
            refusal: Some(format!("{why:#}")),
            ..Self::default()
        }))
    }
}

fn fit(machine: &Inspection, mut eligible: Vec<&CpuSet>, request: &Request) -> Result<Suggestion> {
    let topology = &machine.topology;
    let online = topology.online.clone().unwrap_or_default();
    let host_cpu = online.first().unwrap_or(0);
    let is_hybrid = topology.efficiency_cpus.iter().any(|it| !it.is_empty());
    ensure!(
        request.cores <= eligible.len(),
        "--cores {} is more than its {} {}core(s) besides CPU {host_cpu}'s, which the host keeps; \
         ask for fewer, or take a larger processor",
        request.cores,
        eligible.len(),
        if is_hybrid { "performance " } else { "" }
    );
    // Linux sees a little less than is installed.
    let machine_memory_mib = machine.memory_mib.map(|mib| mib.next_multiple_of(1024));
    if let Some(installed_mib) = machine_memory_mib {
        ensure!(
            request.memory_mib + HOST_MEMORY_MIB <= installed_mib,
            "its {installed_mib} MiB cannot hold {} MiB for the guest and {HOST_MEMORY_MIB} MiB \
             for the host; lower --memory-mib, or add memory",
            request.memory_mib
        );
    }
    let cards = cards::choose(machine.pci.as_deref(), &request.cards)?;
    let node = choose_node(topology, host_cpu, &eligible, &cards, request)?;
    if let Some((node, _)) = node {
        eligible = cores::on_node(&eligible, node);
    }

    let chosen = cores::pick(topology, host_cpu, &eligible, request.cores, &[3, 2]);
    let taken: CpuSet = chosen.iter().flat_map(|core| core.iter()).collect();
    let realtime = cores::first_threads(&chosen);
    let mut reasons = vec![format!(
        "Whole cores, and not CPU {host_cpu}'s, on which Linux keeps time."
    )];
    if let Some(slow) = topology.efficiency_cpus.as_ref().filter(|_| is_hybrid) {
        reasons.push(format!(
            "Performance cores: CPUs {slow} are efficiency cores."
        ));
    }
    reasons.extend(
        node.as_ref()
            .map(|(node, why)| format!("NUMA node {}, {why}.", node.id)),
    );
    reasons.extend(
        [2, 3]
            .iter()
            .filter_map(|it| cache_reason(topology, *it, &taken, host_cpu)),
    );

    eligible.retain(|core| !core.overlaps(&taken));
    let is_spare = topology.cores.iter().flatten().count() > request.cores + LEAST_HOST_CORES;
    let spare = cores::pick(topology, host_cpu, &eligible, 1, &[3, 2]).pop();
    let mut suggestion = Suggestion {
        interrupt_core: spare.filter(|_| is_spare && !cards.is_empty()).cloned(),
        housekeeping: online.without(&taken),
        idle: taken.without(&realtime),
        realtime,
        numa_node: node.map(|(node, _)| node.id),
        vendor: machine.processor.vendor,
        machine_memory_mib,
        guest_memory_mib: request.memory_mib,
        pages_2mib: machine.processor.pages_1gib == Some(false),
        cards,
        reasons,
        firmware: machine.firmware_advice().collect(),
        ..Suggestion::default()
    };
    if let Some(memory_mib) = request.hmi_memory_mib {
        let hmi = Hmi::beside(&suggestion, topology, memory_mib)?;
        suggestion.housekeeping = suggestion.housekeeping.without(&hmi.cpus);
        suggestion.hmi = Some(hmi);
    }
    suggestion.warnings = warnings(machine, &suggestion);
    suggestion.nix = Some(nix::declaration(&suggestion));
    Ok(suggestion)
}

/// A lone node is a choice too, when some CPUs are outside it.
fn has_several_nodes(topology: &Topology) -> bool {
    match topology.nodes.as_deref() {
        None => false,
        Some([only]) => only.cpus.is_some() && only.cpus != topology.online,
        Some(_) => true,
    }
}

fn choose_node<'a>(
    topology: &'a Topology,
    host_cpu: u32,
    eligible: &[&CpuSet],
    cards: &[PciDevice],
    request: &Request,
) -> Result<Option<(&'a Node, &'static str)>> {
    if !has_several_nodes(topology) {
        return Ok(None);
    }
    let shortfall = |node: &Node| {
        let cores = cores::on_node(eligible, node).len();
        let small = node
            .memory_mib
            .filter(|mib| *mib < request.memory_mib + NODE_RESERVE_MIB);
        (cores < request.cores)
            .then(|| format!("{cores} core(s) to give"))
            .or(small.map(|mib| format!("{mib} MiB")))
    };
    let mut nodes = topology.nodes.iter().flatten();
    // With cards on several nodes, the first decides.
    if let Some((card, id)) = cards.iter().find_map(|it| Some((it, it.numa_node?))) {
        let node = nodes.find(|node| node.id == id);
        if let Some(has) = node.map_or(Some("no CPU online".into()), shortfall) {
            bail!(
                "{} is on NUMA node {id}, which has only {has}; \
                 ask for less, or move the card to another node's slot",
                card.address
            );
        }
        return Ok(node.map(|node| (node, "which the card is on")));
    }
    let is_hosts = |node: &&Node| node.cpus.iter().any(|cpus| cpus.contains(host_cpu));
    let best = nodes
        .filter(|node| shortfall(node).is_none())
        .min_by_key(is_hosts);
    Ok(best.map(|node| (node, "so that all the guest's memory is near")))
}

fn cache_reason(topology: &Topology, level: u8, taken: &CpuSet, host_cpu: u32) -> Option<String> {
    let used = topology.cache_groups(level).filter(|it| it.overlaps(taken));
    let users: CpuSet = used.flat_map(CpuSet::iter).collect();
    let others = users.without(taken);
    taken.is_subset(&users).then(|| match others.len() {
        0 => format!("The L{level} cache is the guest's own."),
        count if others.contains(host_cpu) => {
            format!("The L{level} cache is shared with {count} of the host's CPUs.")
        }
        _ => format!(
            "The L{level} cache is not CPU {host_cpu}'s. To make it the guest's own, add {others} to machine.idleCpus."
        ),
    })
}

fn warnings(machine: &Inspection, suggestion: &Suggestion) -> Vec<String> {
    let topology = &machine.topology;
    let offline = topology.offline.clone().unwrap_or_default();
    let is_far = |card: &PciDevice| {
        card.numa_node
            .is_some_and(|it| Some(it) != suggestion.numa_node)
    };
    let is_taken = |port| {
        suggestion
            .cards
            .iter()
            .any(|it| it.interfaces.contains(port))
    };
    let ports = machine.linked_ports.as_deref().unwrap_or_default();
    let takes_every_link = !ports.is_empty() && ports.iter().all(is_taken);
    let concerns = [
        (
            takes_every_link,
            "The guest gets every port that has a link. The first trial needs one for the host, unless takt.gate.checks.network = null.".into(),
        ),
        (
            topology.efficiency_cpus.is_none(),
            "The machine does not say whether it has efficiency cores.".into(),
        ),
        (
            !offline.is_empty(),
            format!("CPUs {offline} are offline. If they come back with the next boot, run this again."),
        ),
        (
            !suggestion.housekeeping.contains(0),
            "machine.cpus has CPU 0 though it is offline: takt needs it.".into(),
        ),
        (
            has_several_nodes(topology) && suggestion.numa_node.is_none(),
            "No one NUMA node can hold the guest, so some of its memory is far from its CPUs. On a socket without any of them, that fails the first trial.".into(),
        ),
        (
            suggestion.numa_node.is_some() && suggestion.cards.iter().any(is_far),
            "The cards are on different NUMA nodes. The guest is on that of the first.".into(),
        ),
    ];
    let general = concerns
        .into_iter()
        .filter_map(|(applies, text)| applies.then_some(text));
    (machine.obstacle_advice())
        .chain(general)
        .chain(suggestion.cards.iter().flat_map(cards::warnings))
        .collect()
}
