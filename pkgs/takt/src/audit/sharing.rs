//! What a real-time CPU shares with other CPUs.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::paths::CPU;

pub(super) fn threads_of_core(machine: &Machine, cpu: u32) -> Result<CpuSet> {
    CpuSet::from_list(&machine.read(format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"))?)
}

pub(super) fn cores(machine: &Machine, plan: &Plan) -> Finding {
    let answer = || -> Result<Answer> {
        let mut shared = Vec::new();
        for cpu in plan.real_time_cpus().iter() {
            let harmless = plan.idle_cpus().iter().chain([cpu]).collect();
            let others = threads_of_core(machine, cpu)?.without(&harmless);
            if !others.is_empty() {
                shared.push(format!("CPU {cpu} shares its core with CPU {others}"));
            }
        }
        Ok(Answer::none_of(&shared))
    };
    let remedy = "Put the other CPU in takt.machine.idleCpus. Or turn off Hyper-Threading (SMT) \
        in the firmware, and correct takt.machine.cpus.";
    Check::new("cpu.shared-cores", "none", remedy).answer(answer())
}

/// A remark, and no failure: all cores of an Atom share one L2 cache, and the trial measures
/// what that costs.
pub(super) fn caches(machine: &Machine, plan: &Plan) -> Option<Finding> {
    let with_host = |cpu| {
        // On x86 the folder index2 is the cache of that level.
        let users = machine.read(format!("{CPU}/cpu{cpu}/cache/index2/shared_cpu_list"));
        let users = CpuSet::from_list(&users.ok()?).ok()?;
        let hosts = users.within(&plan.boot.all_cpus().without(&plan.boot.isolated_cpus));
        (!hosts.is_empty())
            .then(|| format!("CPU {cpu} shares its L2 cache with the host's CPU {hosts}"))
    };
    let shared: Vec<_> = plan.guest_cpus().iter().filter_map(with_host).collect();
    let Answer::Wrong(shared) = Answer::none_of(&shared) else {
        return None;
    };
    let remark = format!("{shared}; only a benchmark under load shows what that costs");
    Some(Check::new("cpu.shared-caches", "none", "").answer(Ok(Answer::NotApplicable(remark))))
}
