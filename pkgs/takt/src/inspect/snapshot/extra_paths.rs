//! What a snapshot reads beyond its own plan's needs, so that another plan can be held against it.

use takt_sys::{Machine, pci, threads};

use super::privacy;

/// A name that ends in `*` stands for all that begin so, and `a|b` for either. No file here
/// interrupts a CPU when it is read, as those that show its present frequency do.
const FILES: &[&str] = &[
    "/proc/cmdline|cpuinfo|interrupts|meminfo|swaps|uptime",
    "/proc/irq/default_smp_affinity",
    "/proc/irq/*/smp_affinity_list|effective_affinity_list",
    "/proc/sys/kernel|vm/*",
    "/proc/sys/net/core/*",
    "/run/takt/ends-*|upkeep.json",
    "/sys/bus/pci/devices/*/vendor|device|class|irq|numa_node|driver_override|msi_irqs|resource",
    "/sys/bus/pci/devices/*/iommu_group/devices",
    "/sys/bus/pci/devices/*/link/*",
    "/sys/bus/pci/devices/*/power/control",
    "/sys/bus/pci/drivers",
    "/sys/class/iommu|misc",
    "/sys/class/iommu/*/intel-iommu|amd-iommu/cap|features",
    "/sys/class/watchdog/*/identity|options",
    "/sys/devices/system/clocksource/*/current_clocksource",
    "/sys/devices/system/cpu/online|offline|possible|present|isolated|nohz_full",
    "/sys/devices/system/cpu/smt|cpuidle|intel_pstate|amd_pstate|vulnerabilities/*",
    "/sys/devices/system/cpu/cpufreq/boost",
    "/sys/devices/system/cpu/cpu*/cache/*/id",
    "/sys/devices/system/cpu/cpu*/cpufreq/scaling_driver|scaling_governor|scaling_m*|cpuinfo_m*|base_frequency|energy_*|boost",
    "/sys/devices/system/cpu/cpu*/cpuidle/*/name|latency|disable",
    "/sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us",
    "/sys/devices/system/cpu/cpu*/topology/thread_siblings_list",
    "/sys/devices/system/cpu/intel_uncore_frequency/*/min_*|max_*|initial_*",
    "/sys/devices/system/machinecheck/machinecheck0/check_interval|ignore_ce",
    "/sys/devices/system/node/node*/distance",
    "/sys/devices/system/node/node*/hugepages/*/nr_hugepages|free_hugepages",
    "/sys/devices/virtual/workqueue/cpumask",
    "/sys/devices/virtual/workqueue/*/cpumask",
    "/sys/fs/resctrl/schemata|cpus_list|mode",
    "/sys/fs/resctrl/*/schemata|cpus_list|mode",
    "/sys/fs/resctrl/info/*/*",
    "/sys/kernel/debug/sched/features",
    "/sys/kernel/debug/sched/fair_server/*/runtime|period",
    "/sys/kernel/mm/hugepages/*/nr_hugepages|free_hugepages",
    "/sys/kernel/mm/ksm|transparent_hugepage/run|enabled|defrag",
    "/sys/module/kvm*|vfio*|rcu*|intel_idle|processor|pcie_aspm|workqueue/parameters/*",
];

fn fits(pattern: &str, name: &str) -> bool {
    pattern
        .split('|')
        .any(|choice| match choice.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == choice,
        })
}

/// Each folder on the way is listed, which is how a replay knows what did not exist.
fn read_below(machine: &Machine, path: &str, pattern: &[&str]) {
    // Reading this one makes every CPU do work.
    if privacy::is_withheld(path) || path == "/proc/sys/vm/stat_refresh" {
        return;
    }
    match (machine.list(path), pattern.split_first()) {
        (Ok(names), Some((next, rest))) => {
            for name in names.iter().filter(|name| fits(next, name)) {
                read_below(machine, &format!("{path}/{name}"), rest);
            }
        }
        (Err(_), None) => drop((machine.read(path), machine.is_writable(path))),
        _ => {}
    }
}

pub(super) fn read_all(machine: &Machine) {
    let read = |pattern: &str| {
        let names: Vec<_> = pattern.split('/').skip(1).collect();
        read_below(machine, &format!("/{}", names[0]), &names[1..]);
    };
    FILES.iter().copied().for_each(read);
    for address in machine.list(pci::DEVICES).unwrap_or_default() {
        pci::Device::at(machine, &address).with_bridges_above();
    }
    let threads = threads::all(machine).unwrap_or_default();
    for own in threads.iter().filter(|it| it.name == "takt") {
        read(&format!("/proc/{}/comm", own.pid));
    }
    let vcpus = threads
        .iter()
        .filter(|it| threads::vcpu_index(&it.name) == Some(0));
    for pid in vcpus.map(|vcpu| vcpu.pid).chain([1]) {
        read(&format!("/proc/{pid}/cgroup|status"));
        let _ = machine.open_files(pid);
        if pid != 1 {
            read(&format!("/proc/{pid}/smaps|numa_maps"));
        }
    }
}
