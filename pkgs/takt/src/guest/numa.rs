//! Whether a guest's CPUs, pages and cards are near each other.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Finding};
use takt_model::plan::Guest;
use takt_sys::Machine;
use takt_sys::pci::Device;

const NODES: &str = "/sys/devices/system/node";
/// ACPI's distance to another socket. The nodes within one socket are nearer.
const REMOTE_DISTANCE: u32 = 20;

/// `pid` is QEMU's. Without one, it judges where the pages would come from.
/// `None` where there is no choice of node, and none is declared.
pub(crate) fn observe(
    machine: &Machine,
    name: &str,
    guest: &Guest,
    pid: Option<u32>,
) -> Option<Finding> {
    let names = machine.list(NODES).unwrap_or_default();
    let number = |name: &String| name.strip_prefix("node")?.parse().ok();
    let mut nodes: Vec<u32> = names.iter().filter_map(number).collect();
    nodes.sort_unstable();
    if nodes.len() < 2 && guest.numa_node.is_none() {
        return None;
    }
    let remedy = "Give the guest CPUs on its card's node, and set its numaNode to that node. \
        'takt suggest' does both.";
    let check = super::check_with_remedy(name, "off-node", "none", remedy);
    Some(check.answer(off_node(machine, guest, &nodes, pid)))
}

fn off_node(machine: &Machine, guest: &Guest, nodes: &[u32], pid: Option<u32>) -> Result<Answer> {
    let (mut homes, mut far_cpus) = (Vec::new(), guest.cpus.clone());
    for node in guest.numa_node.map_or(nodes.to_vec(), |node| vec![node]) {
        let local = CpuSet::from_list(&machine.read(format!("{NODES}/node{node}/cpulist"))?)?;
        far_cpus = far_cpus.without(&local);
        homes.extend((guest.numa_node.is_some() || local.overlaps(&guest.cpus)).then_some(node));
    }
    let near = near_to(machine, &homes, nodes);
    let fit_for_pages = guest.numa_node.map_or(&near, |_| &homes);

    let mut strays = Vec::new();
    match pid {
        Some(pid) => strays.extend(far_pages(machine, pid, fit_for_pages)?),
        // The kernel deals the huge pages out to all nodes in turn.
        None if guest.numa_node.is_none() && nodes.iter().any(|it| !near.contains(it)) => {
            strays.push("pages on any node".into());
        }
        None => {}
    }
    strays.extend((!far_cpus.is_empty()).then(|| format!("CPU {far_cpus}")));

    let cards = guest.pci.iter().map(|it| Device::at(machine, &it.address));
    let cards = cards.filter_map(|card| Some((card.numa_node()?, card.address)));
    let (near_cards, far_cards): (Vec<_>, Vec<_>) = cards.partition(|it| near.contains(&it.0));
    let far_cards = (far_cards.iter()).map(|(node, address)| format!("{address} on node {node}"));
    let far_cards: Vec<_> = far_cards.collect();
    // With cards on two sockets, no choice of CPUs is near them all.
    if strays.is_empty() && !near_cards.is_empty() && !far_cards.is_empty() {
        return Ok(Answer::Right(format!("only {}", far_cards.join(", "))));
    }
    strays.extend(far_cards);
    Ok(Answer::none_of(&strays))
}

/// A node's distances are in the order of `nodes`.
fn near_to(machine: &Machine, homes: &[u32], nodes: &[u32]) -> Vec<u32> {
    let mut near = homes.to_vec();
    for home in homes {
        let distances = (machine.read(format!("{NODES}/node{home}/distance"))).unwrap_or_default();
        let is_near = |text: &str| text.parse().is_ok_and(|it: u32| it < REMOTE_DISTANCE);
        let pairs = nodes.iter().zip(distances.split_whitespace());
        near.extend(pairs.filter_map(|(node, distance)| is_near(distance).then_some(node)));
    }
    near
}

fn far_pages(machine: &Machine, pid: u32, near: &[u32]) -> Result<Vec<String>> {
    let maps = machine.read(format!("/proc/{pid}/numa_maps"))?;
    let huge = (maps.lines()).filter(|line| line.split(' ').any(|word| word == "huge"));
    Ok((huge.flat_map(|line| line.split(' ')))
        .filter_map(|word| word.strip_prefix('N')?.split_once('='))
        .filter(|(node, _)| !node.parse().is_ok_and(|node| near.contains(&node)))
        .map(|(node, pages)| format!("{pages} pages on node {node}"))
        .collect())
}
