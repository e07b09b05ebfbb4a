//! Finding a guest's threads from /proc alone, so that nothing recorded can go stale.

use anyhow::Result;
use takt_sys::Machine;
use takt_sys::threads::{self, Thread};

use super::unit_name;

pub struct Qemu {
    pub pid: u32,
    /// In the order of their indices.
    pub vcpus: Vec<Thread>,
    /// QEMU's other threads, vhost and KVM workers among them, and KVM's timer thread.
    pub helpers: Vec<Thread>,
}

impl Qemu {
    /// `None` when the guest does not run under KVM.
    pub fn find(machine: &Machine, guest_name: &str) -> Result<Option<Self>> {
        Self::among(machine, &threads::all(machine)?, guest_name)
    }

    pub fn among(machine: &Machine, all: &[Thread], guest_name: &str) -> Result<Option<Self>> {
        // Anyone can name a thread or a user unit; only root fills these slices.
        let is_guests = |line: &str| {
            line.rsplit_once('/').is_some_and(|(slice, unit)| {
                let is_known = slice == "0::/system.slice/system-microvm.slice"
                    || slice.starts_with("0::/takt_ordinary_");
                is_known && unit == unit_name(guest_name)
            })
        };
        for vcpu in all
            .iter()
            .filter(|thread| threads::vcpu_index(&thread.name) == Some(0))
        {
            let cgroups = machine.read(format!("/proc/{}/cgroup", vcpu.pid));
            let cgroups = threads::unless_ended(machine, cgroups)?.unwrap_or_default();
            if cgroups.lines().any(is_guests) {
                return Ok(Some(Self::of_process(all, vcpu.pid)));
            }
        }
        Ok(None)
    }

    fn of_process(all: &[Thread], pid: u32) -> Self {
        let timer_name = format!("kvm-pit/{pid}");
        let is_timer = |thread: &Thread| thread.is_kernel_thread() && thread.name == timer_name;
        let (mut vcpus, helpers): (Vec<_>, Vec<_>) = (all.iter())
            .filter(|thread| thread.pid == pid || is_timer(thread))
            .cloned()
            .partition(|thread| threads::vcpu_index(&thread.name).is_some());
        // A thread that a vCPU starts bears the vCPU's name until it has first run.
        vcpus.sort_by_key(|thread| {
            (
                threads::vcpu_index(&thread.name),
                thread.guest_ticks == 0,
                thread.tid,
            )
        });
        let mut qemu = Self {
            pid,
            vcpus: Vec::new(),
            helpers,
        };
        for thread in vcpus {
            if qemu
                .vcpus
                .last()
                .is_some_and(|last| last.name == thread.name)
            {
                qemu.helpers.push(thread);
            } else {
                qemu.vcpus.push(thread);
            }
        }
        qemu
    }
}
