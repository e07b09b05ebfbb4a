//! A program that is a load, such as stress-ng on the housekeeping CPUs.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_sys::kill_with_parent;

pub(super) struct Program(Child);

fn stressor(load: Load, cpu_count: usize) -> Option<String> {
    Some(match load {
        Load::Cpu => format!("--cpu {cpu_count} --switch 1"),
        Load::Cache => format!("--cache {cpu_count} --cache-no-affinity"),
        Load::Memory => "--vm 1 --vm-bytes 128M".into(),
        // Small writes give the most interrupts for the wear that 12 hours put on a flash disk.
        Load::Disk => "--hdd 1 --hdd-bytes 64M --hdd-write-size 4K --hdd-opts fsync".into(),
        // A Unix socket would not reach the network stack; this stays on loopback.
        Load::Network => "--sock 1 --sock-if lo".into(),
        Load::Guest | Load::Day | Load::Nic(_) => return None,
    })
}

impl Program {
    /// `None` if none of the loads is stress-ng's. `limit` ends it even if takt is killed and it is
    /// not killed with it.
    pub(super) fn stress_ng(
        plan: &Plan,
        loads: &[Load],
        scratch: &Path,
        limit: Duration,
    ) -> Result<Option<Self>> {
        let cpus = &plan.boot.housekeeping_cpus;
        // The same load in the stages where every CPU does housekeeping.
        let cpu_count = cpus.without(&plan.guest_cpus()).len().max(1);
        let stressors = Vec::from_iter(loads.iter().filter_map(|it| stressor(*it, cpu_count)));
        let mut command = kill_with_parent::command(&plan.programs.stress_ng);
        command
            .args(["--quiet", "--abort", "--taskset", &cpus.to_string()])
            .args(["--timeout", &limit.as_secs().to_string()])
            .args(stressors.iter().flat_map(|words| words.split(' ')))
            .current_dir(scratch);
        let start = || Self::start(&mut command, &plan.programs.stress_ng);
        (!stressors.is_empty()).then(start).transpose()
    }

    pub(super) fn start(command: &mut Command, program: &Path) -> Result<Self> {
        let command = command.stdin(Stdio::null()).stdout(Stdio::null());
        (command.process_group(0).spawn().map(Self))
            .with_context(|| format!("cannot start the load with {}", program.display()))
    }

    pub(super) fn ensure_running(&mut self) -> Result<()> {
        match self.0.try_wait()? {
            None => Ok(()),
            Some(status) => bail!("the load ended before the benchmark did ({status})"),
        }
    }

    pub(super) fn stop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.stop();
        let _ = self.0.wait();
    }
}
