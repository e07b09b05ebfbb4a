//! The tree of a tuned plant PC whose guest is running, as fixtures/plan-v1.json declares it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use assert_cmd::Command;
use serde_json::Value;
use takt::model::plan::Plan;
use takt_sys::Machine;
use tempfile::TempDir;

pub(crate) const PLAN: &str = include_str!("../fixtures/plan-v1.json");
pub(crate) const CARD: &str = "sys/bus/pci/devices/0000:03:00.0";
pub(crate) const USER: u32 = 0;
pub(crate) const MOVABLE_KERNEL: u32 = 0x0020_0000;
pub(crate) const BOUND_KERNEL: u32 = 0x0420_0000;

const FILES: &str = "\
etc/takt/plan.json
proc/cpuinfo vendor_id\t: GenuineIntel\\nflags\t\t: fpu nonstop_tsc
proc/interrupts CPU0 CPU1 CPU2 CPU3 CPU4 CPU5\\n 30: 9 0 0 0 0 0 PCI-MSI 0-edge eth0\\n 41: 0 0 0 0 0 0 PCI-MSI 5-edge nvme0q5\\nLOC: 1 1 1 1 1 1 Local timer interrupts
proc/irq/30/effective_affinity_list 0
proc/irq/30/smp_affinity_list 0-3,5
proc/irq/41/effective_affinity_list 4
proc/irq/41/smp_affinity_list 4
proc/irq/default_smp_affinity 2f
proc/sys/kernel/nmi_watchdog 0
proc/sys/kernel/sched_rt_runtime_us -1
proc/sys/kernel/soft_watchdog 0
proc/sys/kernel/timer_migration 0
proc/sys/kernel/version #1-NixOS SMP PREEMPT_RT Thu Jan  1 00:00:00 UTC 1980
proc/sys/vm/stat_interval 10
proc/sys/vm/swappiness 60
proc/900/cgroup 0::/system.slice/system-microvm.slice/microvm@plc.service
proc/900/smaps Size: 4194304 kB\\nKernelPageSize: 1048576 kB\\nSize: 8192 kB\\nKernelPageSize: 4 kB
proc/900/status Uid:\t990\t990\t990\t990\\nVmLck:\t 400000 kB\\nCapPrm:\t0000000000000000
sys/bus/pci/devices/0000:03:00.0/device 0x2200
sys/bus/pci/devices/0000:03:00.0/vendor 0x5112
sys/class/iommu/dmar0/uevent
sys/class/misc/kvm/dev 10:232
sys/class/watchdog/watchdog0/identity iTCO_wdt
sys/class/watchdog/watchdog0/options 0x8180
sys/devices/system/clocksource/clocksource0/current_clocksource tsc
sys/devices/system/cpu/cpu4/topology/thread_siblings_list 4
sys/devices/system/cpu/isolated 4
sys/devices/system/cpu/nohz_full 4
sys/devices/system/cpu/online 0-5
sys/devices/system/machinecheck/machinecheck0/check_interval 0
sys/devices/system/machinecheck/machinecheck0/ignore_ce 1
sys/devices/virtual/workqueue/cpumask 2f
sys/devices/virtual/workqueue/writeback/cpumask 00000000,0000002f
sys/kernel/iommu_groups/12/devices/0000:03:00.0
sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages 4
sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages 4
sys/kernel/mm/ksm/run 0
sys/module/intel_idle/parameters/max_cstate 0
sys/module/kvm/parameters/kvmclock_periodic_sync N
sys/module/kvm_intel/parameters/ple_gap 0
sys/module/processor/parameters/max_cstate 1
sys/module/rcutree/parameters/nohz_full_patience_delay 1000";

pub(crate) struct Plant {
    folder: TempDir,
    pub plan: Plan,
}

impl Plant {
    pub(crate) fn tuned() -> Self {
        let plant = Self {
            folder: tempfile::tempdir().unwrap(),
            plan: Plan::from_json(PLAN).unwrap(),
        };
        for line in FILES.lines() {
            let (path, content) = line.split_once(' ').unwrap_or((line, ""));
            plant.write(path, &content.replace("\\n", "\n"));
        }
        plant.write("etc/takt/plan.json", PLAN);
        plant.write("proc/cmdline", &plant.plan.boot.kernel_parameters.join(" "));
        for cpu in 0..6 {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}");
            plant.write(&format!("{folder}/cpufreq/scaling_governor"), "performance");
            plant.write(&format!("{folder}/cpufreq/scaling_driver"), "acpi-cpufreq");
            let tolerance = if cpu == 4 { "n/a" } else { "0" };
            plant.write(
                &format!("{folder}/power/pm_qos_resume_latency_us"),
                tolerance,
            );
        }
        let managed_irq = plant.path("proc/irq/41/smp_affinity_list");
        fs::set_permissions(managed_irq, fs::Permissions::from_mode(0o444)).unwrap();
        plant.link(&format!("{CARD}/driver"), "../../drivers/vfio-pci");
        plant.link(
            &format!("{CARD}/iommu_group"),
            "../../../../kernel/iommu_groups/12",
        );
        plant.link("proc/1/fd/12", "/dev/watchdog0");
        plant.link("proc/900/fd/17", "/dev/vfio/12");

        plant.thread((1, 1), "systemd", USER, "0-3,5", 0);
        plant.thread((2, 2), "kthreadd", MOVABLE_KERNEL, "0-3,5", 0);
        plant.thread((40, 40), "rcuc/4", BOUND_KERNEL, "4", 4);
        plant.thread((41, 41), "ksoftirqd/4", BOUND_KERNEL, "4", 2);
        plant.thread((42, 42), "irq_work/4", BOUND_KERNEL, "4", 2);
        plant.thread((900, 900), "qemu-system-x86", USER, "0-3,5", 0);
        plant.thread((900, 905), "CPU 0/KVM", USER, "4", 1);
        plant
    }

    pub(crate) fn machine(&self) -> Machine {
        Machine::at(self.folder.path()).unwrap()
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn path_in_new_folder(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        fs::write(self.path_in_new_folder(path), format!("{content}\n")).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        self.machine().read(path).unwrap()
    }

    pub(crate) fn link(&self, path: &str, target: &str) {
        let _ = fs::remove_file(self.path(path));
        symlink(target, self.path_in_new_folder(path)).unwrap();
    }

    /// A FIFO priority of 0 means the normal policy.
    pub(crate) fn thread(
        &self,
        (pid, tid): (u32, u32),
        name: &str,
        flags: u32,
        cpus: &str,
        fifo: u32,
    ) {
        let mut fields = [0; 53];
        (fields[9], fields[40], fields[41]) = (flags, fifo, fifo.min(1));
        let numbers: Vec<_> = fields[4..].iter().map(u32::to_string).collect();
        let folder = format!("proc/{pid}/task/{tid}");
        self.write(
            &format!("{folder}/stat"),
            &format!("{tid} ({name}) S {}", numbers.join(" ")),
        );
        self.write(
            &format!("{folder}/status"),
            &format!("Cpus_allowed_list:\t{cpus}"),
        );
    }

    pub(crate) fn audit_command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_takt"));
        command.args(["audit", "--root"]).arg(self.folder.path());
        command
    }

    /// The findings that are neither `pass` nor `not_applicable`, but for the
    /// agent's, which no tree can show.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        let output = self.audit_command().arg("--json").assert().code(1);
        let audit: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
        let mut findings = audit["findings"].as_array().unwrap().clone();
        findings.retain(|it| {
            it["status"] != "pass"
                && it["status"] != "not_applicable"
                && it["id"] != "guest.plc.agent"
        });
        findings
    }
}
