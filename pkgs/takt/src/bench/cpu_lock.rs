//! One benchmark at a time on a CPU.

use std::fs::File;

use anyhow::Result;
use takt_model::plan::Plan;
use takt_model::run::Tool;
use takt_sys::{Machine, cpu_locks};

use super::target::Target;

pub struct CpuLock {
    _locks: Vec<File>,
}

impl CpuLock {
    pub fn take(machine: &Machine, plan: &Plan, target: &Target, tool: Tool) -> Result<Self> {
        let mut locks = Vec::new();
        let is_on_host = matches!(target, Target::Host(_));
        if is_on_host && tool == Tool::Timerlat {
            locks.push(cpu_locks::take(
                machine,
                "timerlat",
                "the host's timerlat tracer",
            )?);
        }
        for cpu in target.host_cpus(plan)?.iter() {
            let (file, what) = (format!("cpu{cpu}"), format!("CPU {cpu}"));
            locks.push(cpu_locks::take(machine, &file, &what)?);
            if is_on_host {
                locks.push(cpu_locks::mark_as_measuring_on_host(machine, cpu)?);
            }
        }
        Ok(Self { _locks: locks })
    }
}
