//! What the host does to the guest's vCPUs and CPUs within a part of a run.

use std::time::Instant;

use anyhow::Result;
use takt_model::plan::Guest;
use takt_model::run::{Run, VcpuRun};
use takt_model::tour::Counts;
use takt_sys::Machine;
use takt_sys::threads::Thread;

use crate::bench::counters::Counters;
use crate::bench::target::Target;
use crate::guest::process::Qemu;

/// The rows of /proc/interrupts that one CPU raises on another. `CAL` includes `TLB`.
const IPI_ROWS: [&str; 3] = ["RES", "CAL", "IWI"];

pub(super) struct Window<'a> {
    machine: &'a Machine,
    vcpu_threads: Vec<Thread>,
    state: State<'a>,
}

enum State<'a> {
    Before,
    Open(Counters<'a>, Instant),
    Closed(Vec<VcpuRun>, f64),
}

impl<'a> Window<'a> {
    pub(super) fn new(machine: &'a Machine, target: &Target) -> Result<Self> {
        let qemu = match target {
            Target::Guest(name) => Qemu::find(machine, name)?,
            Target::Host(_) => None,
        };
        Ok(Self {
            machine,
            vcpu_threads: qemu.map(|it| it.vcpus).unwrap_or_default(),
            state: State::Before,
        })
    }

    /// It opens and closes once.
    pub(super) fn follow(&mut self, run: &Run, is_wanted: bool) {
        match &mut self.state {
            State::Before if is_wanted => {
                let counters = Counters::start(self.machine, &self.vcpu_threads);
                self.state = State::Open(counters, Instant::now());
            }
            State::Open(counters, since) if !is_wanted => {
                let blank = |it: &VcpuRun| VcpuRun {
                    host_cpu: it.host_cpu,
                    ..VcpuRun::default()
                };
                let mut vcpus: Vec<_> = run.vcpus.iter().map(blank).collect();
                let duration_s = since.elapsed().as_secs_f64();
                counters.update_threads(&mut vcpus);
                counters.update_interrupts(&mut vcpus);
                self.state = State::Closed(vcpus, duration_s);
            }
            _ => {}
        }
    }

    pub(super) fn counts(&self, guest: &Guest) -> Option<Counts> {
        let State::Closed(vcpus, duration_s) = &self.state else {
            return None;
        };
        let total = |count: &dyn Fn(&VcpuRun) -> Option<u64>| vcpus.iter().map(count).sum();
        let interrupts = |is_counted: &dyn Fn(&str) -> bool| {
            total(&|vcpu| {
                let rows = vcpu.interrupts.as_ref()?.iter();
                Some(rows.filter(|row| is_counted(row.0)).map(|row| row.1).sum())
            })
        };
        // A device's row has its number first. The guest's own cards are not the host's devices.
        let is_of_host_device = |row: &str| {
            row.starts_with(|it: char| it.is_ascii_digit())
                && !guest.pci.iter().any(|card| row.contains(&card.address))
        };
        Some(Counts {
            duration_s: *duration_s,
            involuntary_switches: total(&|it| it.disturbances.involuntary_switches),
            run_queue_wait_ns: total(&|it| it.disturbances.run_queue_wait_ns),
            migrations: total(&|it| it.disturbances.migrations),
            device_interrupts: interrupts(&is_of_host_device),
            ipis: interrupts(&|row| IPI_ROWS.contains(&row)),
        })
    }
}
