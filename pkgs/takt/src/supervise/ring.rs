//! A trace of the guest's CPUs that runs all the time, and is frozen at a miss.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use takt_model::health::CycleTimes;
use takt_model::plan::Guest;
use takt_sys::Machine;
use takt_sys::tracefs::instance::{CPU_EVENTS, Instance, KVM_EVENTS};

use crate::guest::process::Qemu;
use crate::trace::blame::Blame;
use crate::trace::diagnosis::Late;
use crate::trace::lines;
use crate::trace::timeline::{Kind, Timeline};

/// The buffer of a busy vCPU is overwritten in some tenths of a second.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Ring<'a> {
    pub instance: Instance,
    guest: &'a Guest,
    qemu: &'a Qemu,
}

impl<'a> Ring<'a> {
    pub(super) fn start(
        machine: &Machine,
        name: &str,
        guest: &'a Guest,
        qemu: &'a Qemu,
    ) -> Result<Self> {
        let instance = Instance::create(machine, &format!("ring-{name}"))?;
        instance.limit_to(&guest.cpus)?;
        instance.enable(KVM_EVENTS)?;
        instance.enable_where_present(CPU_EVENTS)?;
        instance.start()?;
        Ok(Self {
            instance,
            guest,
            qemu,
        })
    }

    /// The missed cycle ended within `seen_ns`, on the host's clock. It does not say where it
    /// ran, so of the isolated vCPUs this takes the one that lost the most.
    pub(super) fn explain(&self, miss: CycleTimes, seen_ns: &Range<u64>) -> Result<Late> {
        let length_ns = u64::from(miss.late_ns) + u64::from(miss.run_ns);
        let span_ns = seen_ns.start.saturating_sub(length_ns)..seen_ns.end;
        let isolated = (self.guest.isolated_vcpus.as_ref()).filter(|it| !it.is_empty());
        let mut candidates = Vec::new();
        for ((thread, cpu), vcpu) in self.qemu.vcpus.iter().zip(self.guest.cpus.iter()).zip(0..) {
            if isolated.is_some_and(|it| !it.contains(vcpu)) {
                continue;
            }
            let is_whole = self.instance.is_whole(cpu);
            let mut timeline = Timeline::new(thread.tid, Some(cpu), is_whole, span_ns.clone());
            lines::for_each(self.instance.text()?, |line| timeline.add(line))?;
            candidates.push(Late {
                vcpu,
                host_cpu: Some(cpu),
                latency_us: length_ns as f64 / 1e3,
                uncertainty_us: (seen_ns.end - seen_ns.start) as f64 / 2e3,
                // No counter is read here, so an SMI can look like the guest's own time.
                blame: Blame::of(timeline, length_ns, |_| None),
            });
        }
        let lost_us = |late: &Late| -> f64 {
            let others = (late.blame.holders.iter()).filter(|it| it.holder.kind != Kind::Guest);
            others.map(|it| it.held_us).sum()
        };
        let worst = (candidates.into_iter()).max_by(|a, b| lost_us(a).total_cmp(&lost_us(b)));
        worst.context("the guest has no vCPU")
    }
}
