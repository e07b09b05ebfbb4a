//! stress-ng on the housekeeping CPUs, for as long as a benchmark runs.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_sys::kill_with_parent;
use tempfile::TempDir;

pub(crate) struct Stress {
    child: Child,
    _scratch: TempDir,
}

fn arguments(load: Load, cpu_count: usize) -> String {
    match load {
        Load::Cpu => format!("--cpu {cpu_count} --switch 1"),
        Load::Cache => format!("--cache {cpu_count} --cache-no-affinity"),
        Load::Memory => "--vm 1 --vm-bytes 128M".into(),
        // Small writes give the most interrupts for the wear that 12 hours put on a flash disk.
        Load::Disk => "--hdd 1 --hdd-bytes 64M --hdd-write-size 4K --hdd-opts fsync".into(),
        // A Unix socket would not reach the network stack; this stays on loopback.
        Load::Network => "--sock 1 --sock-if lo".into(),
    }
}

impl Stress {
    /// `limit` ends the load even if takt is killed and the load is not killed with it.
    pub(crate) fn start(plan: &Plan, loads: &[Load], limit: Duration) -> Result<Self> {
        let cpus = &plan.boot.housekeeping_cpus;
        // /tmp may be in memory, which would be no disk load.
        let scratch = tempfile::Builder::new()
            .prefix("takt-load-")
            .tempdir_in("/var/tmp")?;
        // The same load in the stages where every CPU does housekeeping.
        let cpu_count = cpus.without(&plan.guest_cpus()).len().max(1);
        let stressors: Vec<_> = loads
            .iter()
            .map(|load| arguments(*load, cpu_count))
            .collect();
        let program = &plan.programs.stress_ng;
        let child = kill_with_parent::command(program)
            .args(["--quiet", "--abort", "--taskset", &cpus.to_string()])
            .args(["--timeout", &limit.as_secs().to_string()])
            .args(stressors.iter().flat_map(|words| words.split(' ')))
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start the load with {}", program.display()))?;
        Ok(Self {
            child,
            _scratch: scratch,
        })
    }

    /// A run that names a load must have had it throughout.
    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            None => Ok(()),
            Some(status) => bail!("the load ended before the benchmark did ({status})"),
        }
    }

    /// Only signals. The drop reaps it and removes its files, which is slow.
    pub(crate) fn stop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
    }
}

impl Drop for Stress {
    fn drop(&mut self) {
        self.stop();
        let _ = self.child.wait();
    }
}
