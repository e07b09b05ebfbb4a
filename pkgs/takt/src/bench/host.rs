//! Measuring on the host: the agent's code, at the other end of a socket pair.

use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::{Result, ensure};
use takt_agent::job::{Job, OnHost};
use takt_agent::protocol::{self, Reply};
use takt_agent::server::run_tools;
use takt_model::cpu_set::CpuSet;
use takt_model::plan::Plan;
use takt_model::run::{Method, Tool};
use takt_sys::wire::Wire;
use takt_sys::{Machine, kill_with_parent};

use super::target::Target;
use crate::guest::process::Qemu;
use crate::guest::unit_name;

/// Refuses what cannot run beside the guests that are up.
pub(super) fn job(machine: &Machine, plan: &Plan, cpus: &CpuSet, method: Method) -> Result<Job> {
    protocol::validate(&method)?;
    let target = Target::Host(cpus.clone());
    for (name, guest) in target.guests(plan) {
        if Qemu::find(machine, name)?.is_none() {
            continue;
        }
        ensure!(
            method.tool != Tool::Oslat,
            "oslat never sleeps, so it cannot share a CPU with guest {name}; \
             run 'systemctl stop {}' first",
            unit_name(name)
        );
        ensure!(
            method.priority > guest.vcpu_priority,
            "the vCPUs of guest {name} would starve the tool; give a --priority above {}",
            guest.vcpu_priority
        );
    }
    let vcpu_priority = target.vcpu_priority(plan).unwrap_or(0);
    Ok(Job {
        method,
        cpus: cpus.clone(),
        host: Some(OnHost {
            housekeeping: plan.boot.housekeeping_cpus.without(cpus),
            start_priority: vcpu_priority.saturating_add(1).min(method.priority),
        }),
    })
}

pub(crate) fn ensure_installed(tool: Tool) -> Result<()> {
    let program = tool.name().split(' ').take(1);
    for program in program.chain([kill_with_parent::WORDS[0], "chrt"]) {
        ensure!(
            kill_with_parent::is_on_path(program),
            "{program} is not on the host's PATH; install it, or choose another --tool"
        );
    }
    Ok(())
}

/// Returns only when the tools have ended, whatever `collect` did.
pub(super) fn run(
    machine: &Machine,
    job: &Job,
    collect: impl FnOnce(&mut Wire) -> Result<()>,
) -> Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let (ours, mut theirs) = (Wire::new(ours)?, Wire::new(theirs)?);
    thread::scope(|scope| {
        scope.spawn(move || {
            if let Err(error) = run_tools(machine, &mut theirs, job) {
                let reason = format!("{error:#}");
                // The other end has given up if this fails, and has a reason of its own.
                let _ = theirs.send(&Reply::Refused { reason });
            }
        });
        let mut ours = ours;
        collect(&mut ours)
    })
}
