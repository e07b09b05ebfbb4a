//! CPUs, cores, caches and memory nodes, from whichever files a kernel of any age offers.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use takt_model::cpu_set::{CpuSet, MAX_CPUS};
use takt_sys::paths::CPU;
use takt_sys::threads::field;
use takt_sys::{Machine, meminfo};

use super::core_kinds;
use super::cpu_files::{Cache, cpu_list};

const NODE: &str = "/sys/devices/system/node";

#[derive(Debug, Default, Serialize)]
pub struct Topology {
    pub online: Option<CpuSet>,
    /// Present, but not in use.
    pub offline: Option<CpuSet>,
    pub isolated: Option<CpuSet>,
    /// The online CPUs of each physical core.
    pub cores: Option<Vec<CpuSet>>,
    pub sockets: Option<usize>,
    /// All CPUs, where there is only one kind of core.
    pub performance_cpus: Option<CpuSet>,
    pub efficiency_cpus: Option<CpuSet>,
    /// What told the two kinds apart.
    pub core_kinds_from: Option<&'static str>,
    pub caches: Option<Vec<Cache>>,
    pub nodes: Option<Vec<Node>>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub id: u32,
    pub cpus: Option<CpuSet>,
    pub memory_mib: Option<u64>,
}

impl Topology {
    pub fn of(machine: &Machine) -> Self {
        let processors = processors(machine);
        let Some(online) = online(machine, &processors) else {
            return Self::default();
        };
        let place = Places {
            machine,
            processors,
        };
        let cores = place.cores(&online);
        let caches = caches(machine, &online);
        let kinds = core_kinds::efficiency_cpus(machine, &online, cores.as_deref(), &caches);
        let packages: Option<BTreeSet<_>> = online.iter().map(|cpu| place.package(cpu)).collect();
        Self {
            offline: cpu_list(machine, &format!("{CPU}/present")).map(|it| it.without(&online)),
            isolated: isolated(machine, &online),
            cores,
            sockets: packages.map(|packages| packages.len()),
            performance_cpus: kinds.as_ref().map(|(slow, _)| online.without(slow)),
            core_kinds_from: kinds.as_ref().map(|(_, source)| *source),
            efficiency_cpus: kinds.map(|(slow, _)| slow),
            caches: (!caches.is_empty()).then_some(caches),
            nodes: nodes(machine, &online),
            online: Some(online),
        }
    }

    /// The CPUs that share each cache of that level.
    pub(crate) fn cache_groups(&self, level: u8) -> impl Iterator<Item = &CpuSet> {
        let caches = self.caches.iter().flatten();
        caches
            .filter(move |it| it.level == level)
            .map(|it| &it.cpus)
    }
}

/// Old kernels have only the mask.
fn list_or_mask(machine: &Machine, folder: &str, list: &str, mask: &str) -> Option<CpuSet> {
    cpu_list(machine, &format!("{folder}/{list}"))
        .or_else(|| CpuSet::from_mask(&machine.read(format!("{folder}/{mask}")).ok()?).ok())
}

/// The numbers of a folder's entries such as `cpu3` or `node1`, in rising order.
pub(crate) fn numbered(machine: &Machine, folder: &str, prefix: &str) -> Vec<u32> {
    let names = machine.list(folder).unwrap_or_default();
    let numbers = (names.iter()).filter_map(|name| name.strip_prefix(prefix)?.parse().ok());
    numbers.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Each CPU's paragraph of /proc/cpuinfo.
fn processors(machine: &Machine) -> BTreeMap<u32, String> {
    let text = machine.read("/proc/cpuinfo").unwrap_or_default();
    let number = |paragraph: &str| field(paragraph, "processor")?.parse().ok();
    (text.replace('\r', "").split("\n\n"))
        .filter_map(|paragraph| Some((number(paragraph)?, paragraph.to_owned())))
        .collect()
}

fn online(machine: &Machine, processors: &BTreeMap<u32, String>) -> Option<CpuSet> {
    // The boot CPU has no `online` file, and an offline one no topology.
    let is_online = |cpu: &u32| match machine.read(format!("{CPU}/cpu{cpu}/online")) {
        Ok(state) => state == "1",
        Err(_) => processors.contains_key(cpu) || machine.has(format!("{CPU}/cpu{cpu}/topology")),
    };
    let usable = |cpus: &CpuSet| cpus.last().is_some_and(|last| last < MAX_CPUS);
    (cpu_list(machine, &format!("{CPU}/online")).filter(usable)).or_else(|| {
        let named = numbered(machine, CPU, "cpu").into_iter();
        Some(
            named
                .chain(processors.keys().copied())
                .filter(is_online)
                .collect(),
        )
        .filter(usable)
    })
}

/// Kept free of the scheduler's balancing, or of its tick.
fn isolated(machine: &Machine, online: &CpuSet) -> Option<CpuSet> {
    let files = ["isolated", "nohz_full"].map(|name| cpu_list(machine, &format!("{CPU}/{name}")));
    let lists: Vec<_> = match files {
        [None, None] => {
            let possible = cpu_list(machine, &format!("{CPU}/possible"));
            let last_cpu = possible.as_ref().unwrap_or(online).last();
            let line = machine.read("/proc/cmdline").ok()?;
            let values = line.split_whitespace().filter_map(|word| {
                (word.strip_prefix("isolcpus=")).or_else(|| word.strip_prefix("nohz_full="))
            });
            let parse = |value: &str| {
                let is_flag = |word: &&str| ["domain", "managed_irq", "nohz"].contains(word);
                let spans: Vec<_> = value.split(',').skip_while(is_flag).collect();
                CpuSet::parse(&spans.join(","), last_cpu).ok()
            };
            values.map(parse).collect::<Option<_>>()?
        }
        files => files.into_iter().flatten().collect(),
    };
    Some(
        lists
            .iter()
            .flat_map(CpuSet::iter)
            .collect::<CpuSet>()
            .within(online),
    )
}

/// Where each CPU sits.
struct Places<'a> {
    machine: &'a Machine,
    processors: BTreeMap<u32, String>,
}

impl Places<'_> {
    fn id(&self, cpu: u32, file: &str, cpuinfo_key: &str) -> Option<u32> {
        let stated = self.machine.read(format!("{CPU}/cpu{cpu}/topology/{file}"));
        (stated.ok().and_then(|text| text.parse().ok()))
            .or_else(|| field(self.processors.get(&cpu)?, cpuinfo_key)?.parse().ok())
    }

    fn package(&self, cpu: u32) -> Option<u32> {
        self.id(cpu, "physical_package_id", "physical id")
    }

    fn cores(&self, online: &CpuSet) -> Option<Vec<CpuSet>> {
        let siblings = |cpu| {
            let folder = format!("{CPU}/cpu{cpu}/topology");
            let found = list_or_mask(
                self.machine,
                &folder,
                "thread_siblings_list",
                "thread_siblings",
            )
            .or_else(|| list_or_mask(self.machine, &folder, "core_cpus_list", "core_cpus"));
            Some(found?.within(online)).filter(|core| core.contains(cpu))
        };
        let stated: BTreeSet<CpuSet> = online.iter().filter_map(siblings).collect();
        let covered: CpuSet = stated.iter().flat_map(CpuSet::iter).collect();
        if stated.iter().map(CpuSet::len).sum::<usize>() != covered.len() {
            // Two cores claim one CPU.
            return None;
        }
        if covered == *online {
            return Some(stated.into_iter().collect());
        }
        let mut by_id: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for cpu in online.iter() {
            let id = (self.package(cpu)?, self.id(cpu, "core_id", "core id")?);
            by_id.entry(id).or_default().push(cpu);
        }
        let cores: BTreeSet<_> = by_id.into_values().map(CpuSet::from_iter).collect();
        Some(cores.into_iter().collect())
    }
}

fn caches(machine: &Machine, online: &CpuSet) -> Vec<Cache> {
    let mut caches = BTreeSet::new();
    for cpu in online.iter() {
        let parent = format!("{CPU}/cpu{cpu}/cache");
        let describe = |index| {
            let folder = format!("{parent}/index{index}");
            let read = |name| machine.read(format!("{folder}/{name}")).ok();
            let cpus = list_or_mask(machine, &folder, "shared_cpu_list", "shared_cpu_map");
            Some(Cache {
                level: read("level")?.parse().ok()?,
                kind: read("type"),
                cpus: cpus.filter(|cpus| cpus.contains(cpu))?.within(online),
                size_kib: read("size").and_then(|size| size.strip_suffix('K')?.parse().ok()),
            })
        };
        caches.extend(
            numbered(machine, &parent, "index")
                .into_iter()
                .filter_map(describe),
        );
    }
    caches.into_iter().collect()
}

fn nodes(machine: &Machine, online: &CpuSet) -> Option<Vec<Node>> {
    let describe = |id| {
        let folder = format!("{NODE}/node{id}");
        Node {
            id,
            cpus: list_or_mask(machine, &folder, "cpulist", "cpumap").map(|it| it.within(online)),
            memory_mib: meminfo::total_mib(machine, &format!("{folder}/meminfo")).ok(),
        }
    };
    let nodes: Vec<_> = numbered(machine, NODE, "node")
        .into_iter()
        .map(describe)
        .collect();
    (!nodes.is_empty()).then_some(nodes)
}
