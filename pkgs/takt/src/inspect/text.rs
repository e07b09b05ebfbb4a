//! An inspection, for a terminal.

use std::fmt;

use takt_model::cpu_set::CpuSet;
use takt_model::text::{EMULATED, printable};
use takt_report::table::{Style, Table, or_unknown};
use takt_sys::pci::IO_PORTS;

use super::Inspection;
use super::firmware::State;

fn cpus(cpus: Option<&CpuSet>) -> String {
    or_unknown(cpus.map(|it| {
        if it.is_empty() {
            "none".into()
        } else {
            it.to_string()
        }
    }))
}

fn known_parts(parts: [&Option<String>; 2], separator: &str) -> String {
    let parts: Vec<_> = parts.into_iter().filter_map(Option::as_deref).collect();
    or_unknown((!parts.is_empty()).then(|| parts.join(separator)))
}

fn mib(size_mib: Option<u64>) -> String {
    or_unknown(size_mib.map(|it| format!("{it} MiB")))
}

impl Inspection {
    fn summary(&self) -> Table {
        let (board, processor, topology) = (&self.board, &self.processor, &self.topology);
        let yes_or_no =
            |fact: Option<bool>| or_unknown(fact.map(|it| if it { "yes" } else { "NO" }));
        let posting = (self.posting_obstacle.as_ref())
            .map_or(yes_or_no(self.posts_interrupts), |why| format!("no: {why}"));
        let mut table = Table::untitled();
        for (name, value) in [
            ("Board", known_parts([&board.vendor, &board.product], " ")),
            (
                "Firmware",
                known_parts([&board.firmware_version, &board.firmware_date], ", "),
            ),
            ("Processor", or_unknown(processor.model.as_ref())),
            ("Microcode", or_unknown(processor.microcode.as_ref())),
            ("1 GiB pages", yes_or_no(processor.pages_1gib)),
            ("Invariant TSC", yes_or_no(processor.invariant_tsc)),
            ("Posted interrupts", posting),
            ("Kernel", or_unknown(self.kernel.as_ref())),
            ("Usable memory", mib(self.memory_mib)),
            ("Sockets", or_unknown(topology.sockets)),
            ("Cores", or_unknown(topology.cores.as_ref().map(Vec::len))),
            ("Online CPUs", cpus(topology.online.as_ref())),
            ("Offline CPUs", cpus(topology.offline.as_ref())),
            ("Isolated CPUs", cpus(topology.isolated.as_ref())),
        ] {
            table.add([name, &value]);
        }
        if let (Some(slow), Some(source)) = (&topology.efficiency_cpus, topology.core_kinds_from) {
            let slow = cpus(Some(slow));
            table.add(["Efficiency CPUs", &format!("{slow}, going by {source}")]);
        }
        table
    }

    /// A shared cache has a number, by which the cores that share it show.
    fn cores(&self) -> Option<Table> {
        let topology = &self.topology;
        let mut table =
            Table::of_words("", &["Core's CPUs", "Kind", "Node", "L1 data", "L2", "L3"]);
        for core in topology.cores.as_ref()? {
            let kind = topology
                .efficiency_cpus
                .as_ref()
                .map(|slow| match slow.overlaps(core) {
                    true => "efficiency",
                    false => "performance",
                });
            let mut nodes = topology.nodes.iter().flatten();
            let node = nodes.find(|it| it.cpus.as_ref().is_some_and(|cpus| cpus.overlaps(core)));
            let cache = |level: u8| {
                let caches = topology.caches.iter().flatten();
                let mut caches = caches
                    .filter(|it| it.level == level && it.kind.as_deref() != Some("Instruction"))
                    .enumerate();
                let Some((number, cache)) = caches.find(|(_, it)| it.cpus.overlaps(core)) else {
                    return "-".to_owned();
                };
                let size = or_unknown(cache.size_kib.map(|it| format!("{it} KiB")));
                match cache.cpus == *core {
                    true => size,
                    false => format!("{size}, shared (#{number})"),
                }
            };
            let place = [
                core.to_string(),
                or_unknown(kind),
                or_unknown(node.map(|it| it.id)),
            ];
            table.add(place.into_iter().chain([1, 2, 3].map(cache)));
        }
        Some(table)
    }

    fn nodes(&self) -> Option<Table> {
        let mut table = Table::of_words("", &["Node", "Memory", "CPUs"]);
        for node in self.topology.nodes.as_ref()? {
            table.add([
                node.id.to_string(),
                mib(node.memory_mib),
                cpus(node.cpus.as_ref()),
            ]);
        }
        Some(table)
    }

    fn devices(&self) -> Option<Table> {
        let or_dash = |value: Option<u32>| value.map_or("-".into(), |it| it.to_string());
        let mut table = Table::of_words(
            "",
            &[
                "PCI address",
                "Id",
                "IOMMU group",
                "Node",
                "Driver",
                "Device",
            ],
        );
        for device in self.pci.as_ref()? {
            let mut users = Vec::from_iter(device.driver.as_deref().or(Some("-")));
            users.extend(device.interfaces.iter().map(String::as_str));
            table.add([
                device.address.clone(),
                or_unknown(device.id.as_ref()),
                or_dash(device.iommu_group),
                or_dash(device.numa_node),
                users.join(" "),
                device.description(),
            ]);
        }
        Some(table)
    }

    fn settings(&self) -> Table {
        let mut table = Table::of_words(
            "",
            &[
                "Firmware setting",
                "Is",
                "Wanted",
                "Intel's menu",
                "AMD's menu",
                "Seen as",
            ],
        );
        for setting in &self.firmware {
            table.add([
                setting.id,
                setting.state.map_or("unknown", State::word),
                setting.wanted.word(),
                setting.intel_menu,
                setting.amd_menu,
                setting.evidence.as_deref().unwrap_or("-"),
            ]);
        }
        table
    }

    pub(crate) fn obstacle_advice(&self) -> impl Iterator<Item = String> {
        self.obstacles.iter().map(|it| {
            let remedy = printable(it.remedy.as_deref().unwrap_or_default());
            format!("The first trial would fail on {it}. {remedy}")
        })
    }

    /// A line for each setting that is not known to be right.
    pub(crate) fn firmware_advice(&self) -> impl Iterator<Item = String> {
        self.firmware.iter().filter_map(|setting| {
            let label = match setting.state {
                None => "Check, as Linux cannot see it",
                _ if !setting.needs_change() => return None,
                _ if setting.required => "Required",
                _ => "Advised",
            };
            Some(format!(
                "{label}. {}",
                setting.instruction(self.processor.vendor)
            ))
        })
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().write(out, Style::Terminal)?;
        for (title, table) in [
            ("Cores and caches", self.cores()),
            ("NUMA nodes", self.nodes()),
            ("PCI devices", self.devices()),
            ("Firmware", Some(self.settings())),
        ] {
            writeln!(out)?;
            match table {
                Some(table) => table.write(out, Style::Terminal)?,
                None => writeln!(out, "{title}: unknown")?,
            }
        }
        writeln!(out)?;
        for advice in self.firmware_advice().chain(self.obstacle_advice()) {
            writeln!(out, "{advice}")?;
        }
        let cards = self.pci.iter().flatten();
        let addresses = cards
            .filter(|it| it.has_io_ports == Some(true))
            .map(|it| &*it.address);
        if let addresses @ [_, ..] = &Vec::from_iter(addresses)[..] {
            let addresses = printable(&addresses.join(", "));
            writeln!(
                out,
                "Before you pass one on: each of {addresses} {IO_PORTS}."
            )?;
        }
        if self.emulated == Some(true) {
            writeln!(out, "{EMULATED}")?;
        }
        Ok(())
    }
}
