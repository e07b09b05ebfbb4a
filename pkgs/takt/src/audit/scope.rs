//! Whether an audit may ask the questions that make an isolated CPU do something.
//!
//! A guest's agent runs on a vCPU. Intel's drivers read a die's registers by interrupting the
//! first CPU of that die. All else that the audit reads is in the kernel's memory.

use takt_model::cpu_set::CpuSet;
use takt_model::plan::Plan;
use takt_sys::Machine;

pub(crate) const TOPOLOGY: &str = "/sys/devices/system/cpu/cpu";

/// The isolated CPUs that are the first of their die, or might be.
pub(crate) fn isolated_die_leaders(machine: &Machine, plan: &Plan) -> CpuSet {
    let may_lead = |cpu: &u32| {
        let die = machine.read(format!("{TOPOLOGY}{cpu}/topology/die_cpus_list"));
        let die = die.and_then(|list| CpuSet::from_list(&list)).ok();
        die.is_none_or(|die| die.first() == Some(*cpu))
    };
    plan.boot.isolated_cpus.iter().filter(may_lead).collect()
}

#[derive(Clone, Copy)]
pub struct Scope {
    pub asks_agents: bool,
    pub reads_uncore: bool,
}

impl Scope {
    pub(crate) const WHOLE: Self = Self {
        asks_agents: true,
        reads_uncore: true,
    };

    /// Disturbs no isolated CPU, but through the agents if `asks_agents`.
    pub fn quiet(machine: &Machine, plan: &Plan, asks_agents: bool) -> Self {
        let reads_uncore = !plan.live.pin_uncore || isolated_die_leaders(machine, plan).is_empty();
        Self {
            asks_agents,
            reads_uncore,
        }
    }

    /// The ids of the findings that it leaves out.
    pub fn left_out(self, plan: &Plan) -> Vec<String> {
        let unasked = plan.guests.keys().filter(|_| !self.asks_agents);
        let uncore = (!self.reads_uncore).then(|| "uncore".to_owned());
        uncore
            .into_iter()
            .chain(unasked.map(|name| format!("guest.{name}.agent")))
            .collect()
    }
}
