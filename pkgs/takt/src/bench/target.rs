//! Where a benchmark measures, and what follows from that.

use anyhow::{Context, Result, ensure};
use takt_model::bus::Bus;
use takt_model::cpu_set::CpuSet;
use takt_model::load::Load;
use takt_model::plan::{Guest, Latency, Plan};
use takt_model::run::{Method, Tool};

/// For host CPUs that belong to no guest.
const THESIS_LATENCY: Latency = Latency {
    max_us: 50.0,
    period_us: 100,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Guest(String),
    Host(CpuSet),
}

impl Target {
    /// By default, the CPUs of all guests.
    pub fn on_host(plan: &Plan, cpus: Option<CpuSet>) -> Result<Self> {
        let of_guests = plan.guests.values().flat_map(|guest| guest.cpus.iter());
        let cpus = cpus.unwrap_or_else(|| of_guests.collect());
        let all = plan.boot.all_cpus();
        ensure!(
            !cpus.is_empty() && cpus.is_subset(&all),
            "cannot measure on CPUs [{cpus}]; give --cpus some of {all}"
        );
        ensure!(
            !plan.boot.housekeeping_cpus.is_subset(&cpus),
            "the tool needs a housekeeping CPU that it does not measure; leave one of {} out of --cpus",
            plan.boot.housekeeping_cpus
        );
        Ok(Self::Host(cpus))
    }

    pub(crate) fn host_cpus<'a>(&'a self, plan: &'a Plan) -> Result<&'a CpuSet> {
        match self {
            Self::Guest(name) => Ok(&plan.guest(name)?.cpus),
            Self::Host(cpus) => Ok(cpus),
        }
    }

    /// The guests whose CPUs are measured.
    pub fn guests<'a>(&self, plan: &'a Plan) -> Vec<(&'a String, &'a Guest)> {
        let is_here = |(name, guest): &(&String, &Guest)| match self {
            Self::Guest(measured) => measured == *name,
            Self::Host(cpus) => cpus.overlaps(&guest.cpus),
        };
        plan.guests.iter().filter(is_here).collect()
    }

    /// The guests that a run here can delay.
    pub fn disturbs<'a>(
        &self,
        plan: &'a Plan,
        tool: Tool,
        loads: &[Load],
    ) -> Vec<(&'a String, &'a Guest)> {
        // A load takes the cache and the memory bus, which all share, and delays QEMU's I/O on
        // the housekeeping CPUs. So does a tool there. Starting a tracer interrupts every CPU.
        let reaches_all = !loads.is_empty()
            || matches!(self, Self::Host(cpus)
                if tool == Tool::Timerlat || cpus.overlaps(&plan.boot.housekeeping_cpus));
        if reaches_all {
            plan.guests.iter().collect()
        } else if tool == Tool::CommandToOutput {
            // It measures the control program itself, which has to run.
            Vec::new()
        } else {
            self.guests(plan)
        }
    }

    /// The strictest that is declared for these CPUs.
    pub fn latency(&self, plan: &Plan) -> Latency {
        let declared = self.guests(plan).into_iter().map(|(_, it)| it.latency);
        let strictest = declared.reduce(|a, b| Latency {
            max_us: a.max_us.min(b.max_us),
            period_us: a.period_us.min(b.period_us),
        });
        strictest.unwrap_or(THESIS_LATENCY)
    }

    pub(crate) fn latency_for(&self, plan: &Plan, tool: Tool) -> Result<Latency> {
        Ok(match (self, tool) {
            (Self::Guest(name), Tool::Ethercat) => bus_of(plan, name).map(|bus| Latency {
                max_us: bus.round_trip_limit_us(),
                period_us: bus.cycle_us,
            })?,
            _ => self.latency(plan),
        })
    }

    /// The thesis' method, as far as the tool and the plan allow.
    pub fn method(&self, plan: &Plan, tool: Option<Tool>, duration_s: u32) -> Result<Method> {
        let tool = match (tool, self) {
            (Some(tool), _) => tool,
            (None, Self::Guest(name)) => plan.guest(name)?.benchmark_tool(),
            (None, Self::Host(_)) => Tool::Cyclictest,
        };
        // oslat never sleeps. On the host it stands in for a vCPU, below the kernel's threads.
        let priority = match (tool, self) {
            (Tool::Oslat, Self::Guest(_)) => 0,
            (Tool::Oslat, Self::Host(cpus)) if cpus.overlaps(&plan.boot.housekeeping_cpus) => 0,
            (Tool::Oslat, Self::Host(_)) => self.vcpu_priority(plan).unwrap_or(1),
            (Tool::Ethercat, Self::Guest(name)) => super::bus_priority(plan.guest(name)?),
            _ => super::THESIS_PRIORITY,
        };
        Ok(Method {
            tool,
            duration_s,
            period_us: self.latency_for(plan, tool)?.period_us,
            priority,
            output: None,
        })
    }

    pub fn vcpu_priority(&self, plan: &Plan) -> Option<u8> {
        let guests = self.guests(plan).into_iter();
        guests.map(|(_, guest)| guest.vcpu_priority).max()
    }
}

pub(super) fn bus_of(plan: &Plan, name: &str) -> Result<Bus> {
    (plan.guest(name)?.ethercat).with_context(|| {
        format!(
            "guest {name} has no bus; set takt.guests.{name}.ethercat.enable on the build machine"
        )
    })
}

pub(crate) fn only_guest(plan: &Plan) -> Result<String> {
    let names: Vec<_> = plan.guests.keys().collect();
    let only = names.first().filter(|_| names.len() == 1);
    let only = only.with_context(|| format!("name the guest to measure: one of {names:?}"))?;
    Ok(only.to_string())
}
