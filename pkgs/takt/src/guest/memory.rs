//! The huge pages that the guests live in.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use takt_model::finding::{Answer, Check, Finding};
use takt_model::guest::{GIB_PAGE_KIB, ORDINARY_PAGE_KIB};
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;
use takt_sys::threads::field;

/// The pages of one size, on one node or on all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    page_kib: u64,
    node: Option<u32>,
}

impl Pool {
    /// With the number of its pages that the guest takes.
    fn of(guest: &Guest) -> Option<(Self, u64)> {
        let pool = Self {
            page_kib: guest.page_kib,
            node: guest.numa_node,
        };
        let memory_kib = guest.memory_mib.saturating_mul(1024);
        (pool.page_kib > ORDINARY_PAGE_KIB).then(|| (pool, memory_kib.div_ceil(pool.page_kib)))
    }

    fn count(self, machine: &Machine, file: &str) -> Result<u64> {
        let folder = match self.node {
            None => "/sys/kernel/mm".into(),
            Some(node) => format!("/sys/devices/system/node/node{node}"),
        };
        let path = format!("{folder}/hugepages/hugepages-{}kB/{file}", self.page_kib);
        Ok(machine.read(path)?.parse()?)
    }

    fn page_name(self) -> String {
        match self.page_kib {
            GIB_PAGE_KIB => "1 GiB".into(),
            kib => format!("{} MiB", kib >> 10),
        }
    }

    fn place(self) -> String {
        (self.node).map_or(String::new(), |node| format!(" on node {node}"))
    }

    fn finding_id(self) -> String {
        let size = (self.page_kib != GIB_PAGE_KIB).then(|| format!(".{}m", self.page_kib >> 10));
        let node = self.node.map(|node| format!(".node{node}"));
        let suffix: String = size.into_iter().chain(node).collect();
        format!("memory.huge-pages{suffix}")
    }
}

pub(crate) fn observe_pools(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let mut pools = BTreeMap::<Pool, u64>::new();
    for (pool, pages) in plan.guests.values().filter_map(Pool::of) {
        *pools.entry(pool).or_default() += pages;
    }
    let remedy = "Boot the system that this plan belongs to. If the count stays short, lower the \
        guests' memoryMiB or use pageSize = \"2M\"; 1 GiB pages need the CPU flag pdpe1gb.";
    let observe = |(pool, wanted): (Pool, u64)| {
        let found = pool.count(machine, "nr_hugepages");
        Check::new(pool.finding_id(), wanted, remedy)
            .answer(found.map(|found| Answer::of(found == wanted, found)))
    };
    pools.into_iter().map(observe).collect()
}

pub(crate) fn ensure_free(machine: &Machine, guest: &Guest) -> Result<()> {
    let Some((pool, needed)) = Pool::of(guest) else {
        return Ok(());
    };
    let (size, place) = (pool.page_name(), pool.place());
    let free = pool.count(machine, "free_hugepages").with_context(|| {
        format!("this machine has no {size} pages{place}; correct the guest's pageSize or numaNode")
    })?;
    ensure!(
        free >= needed,
        "the guest needs {needed} pages of {size}{place} and {free} are free; \
         reboot, or lower its memoryMiB"
    );
    Ok(())
}

/// The findings on the memory of the guest's QEMU, whose process is `pid`.
pub fn observe(machine: &Machine, name: &str, guest: &Guest, pid: u32) -> Vec<Finding> {
    let Some((pool, _)) = Pool::of(guest) else {
        let answer = Answer::NotApplicable("this stage uses ordinary pages".into());
        return vec![super::check(name, "memory", "ordinary pages").answer(Ok(answer))];
    };
    let wanted = format!(
        "{} MiB in {} pages, locked",
        guest.memory_mib,
        pool.page_name()
    );
    let found = backing(machine, pool, pid).map(|found| Answer::of(found == wanted, found));
    let mut findings = vec![super::check(name, "memory", &wanted).answer(found)];
    findings.extend(super::numa::observe(machine, name, guest, Some(pid)));
    findings
}

fn kib(value: &str) -> Result<u64> {
    Ok(value.trim().trim_end_matches("kB").trim().parse()?)
}

fn backing(machine: &Machine, pool: Pool, pid: u32) -> Result<String> {
    let status = machine.read(format!("/proc/{pid}/status"))?;
    let is_locked = kib(field(&status, "VmLck").context("no VmLck in the process status")?)? > 0;
    let (mut mapping_kib, mut huge_kib) = (0, 0u64);
    for line in machine.read(format!("/proc/{pid}/smaps"))?.lines() {
        match line.split_once(':') {
            Some(("Size", size)) => mapping_kib = kib(size)?,
            Some(("KernelPageSize", size)) if kib(size)? == pool.page_kib => {
                huge_kib = huge_kib.saturating_add(mapping_kib);
            }
            _ => {}
        }
    }
    let lock = if is_locked { "locked" } else { "not locked" };
    Ok(format!(
        "{} MiB in {} pages, {lock}",
        huge_kib >> 10,
        pool.page_name()
    ))
}
