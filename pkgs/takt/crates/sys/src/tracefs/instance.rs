//! A trace buffer of takt's own, so that nobody else's tracing is touched.
//!
//! It keeps the size that the kernel gives it. Resizing waits, past all signals, for a worker
//! on each CPU, and a spinning vCPU may never let that worker run.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::mount::MountFlags;
use takt_model::cpu_set::CpuSet;

use crate::paths::{RUN_FOLDER, TRACEFS};
use crate::threads::field;
use crate::warning::warn_on_error;
use crate::{Machine, files, wait};

/// A new instance inherits the top one's options, which anybody may have changed.
const OPTIONS_ON: &[&str] = &["context-info", "overwrite", "record-cmd"];
const OPTIONS_OFF: &[&str] = &[
    "bin",
    "fields",
    "hex",
    "latency-format",
    "raw",
    "stacktrace",
    "userstacktrace",
];

pub const KVM_EVENTS: &[&str] = &["kvm/kvm_entry", "kvm/kvm_exit"];
/// What takes a CPU, on the host or in a guest. Not every kernel has them all.
pub const CPU_EVENTS: &[&str] = &[
    "sched/sched_switch",
    "sched/sched_waking",
    "sched/sched_wakeup",
    "irq/irq_handler_entry",
    "irq/irq_handler_exit",
    "irq/softirq_entry",
    "irq/softirq_exit",
    "irq_vectors",
    "nmi",
    "timer/hrtimer_expire_entry",
    "workqueue/workqueue_execute_start",
    "workqueue/workqueue_execute_end",
];

/// Removed when dropped.
pub struct Instance {
    machine: Machine,
    name: String,
    _lock: File,
}

pub fn mount(machine: &Machine) -> Result<()> {
    if !machine.has(format!("{TRACEFS}/instances")) {
        let target = machine.path(TRACEFS);
        rustix::mount::mount("tracefs", target, "tracefs", MountFlags::empty(), None)
            .context("cannot mount tracefs; run as root, on a kernel with CONFIG_FTRACE")?;
    }
    Ok(())
}

impl Instance {
    /// It is stopped, and stamps events with `CLOCK_MONOTONIC`.
    pub fn create(machine: &Machine, purpose: &str) -> Result<Self> {
        let name = format!("takt-{purpose}");
        let lock_path = machine.path(RUN_FOLDER).join(format!("{name}.lock"));
        let lock = (files::try_lock(&lock_path).context("only root may trace")?)
            .with_context(|| format!("another takt is tracing ({name}); wait for it to end"))?;
        mount(machine)?;
        let instance = Self {
            machine: machine.clone(),
            name,
            _lock: lock,
        };
        // With the lock free, one of this name is what a killed takt left.
        instance.remove()?;
        fs::create_dir(instance.path("")).context("cannot create a trace buffer")?;
        instance.stop()?;
        instance.set("trace_clock", "mono")?;
        for (options, value) in [(OPTIONS_ON, "1"), (OPTIONS_OFF, "0")] {
            let files = options.iter().map(|option| format!("options/{option}"));
            for file in files.filter(|file| instance.path(file).exists()) {
                instance.set(&file, value)?;
            }
        }
        Ok(instance)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn file(&self, file: &str) -> String {
        format!("{TRACEFS}/instances/{}/{file}", self.name)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.machine.path(self.file(file))
    }

    pub fn set(&self, file: &str, value: &str) -> Result<()> {
        self.machine.write(self.file(file), value)
    }

    fn has_event(&self, event: &str) -> bool {
        self.path(&format!("events/{event}")).exists()
    }

    pub fn enable(&self, events: &[&str]) -> Result<()> {
        for event in events {
            ensure!(
                self.has_event(event),
                "this kernel has no trace event {event}; is its module loaded?"
            );
            self.set(&format!("events/{event}/enable"), "1")?;
        }
        Ok(())
    }

    pub fn enable_where_present(&self, events: &[&str]) -> Result<()> {
        let mut present = events.iter().filter(|event| self.has_event(event));
        present.try_for_each(|event| self.enable(&[event]))
    }

    pub fn filter(&self, event: &str, condition: &str) -> Result<()> {
        self.set(&format!("events/{event}/filter"), condition)
    }

    pub fn limit_to(&self, cpus: &CpuSet) -> Result<()> {
        self.set("tracing_cpumask", &cpus.to_mask())
    }

    pub fn start(&self) -> Result<()> {
        self.set("tracing_on", "1")
    }

    pub fn stop(&self) -> Result<()> {
        self.set("tracing_on", "0")
    }

    /// Whether the CPU's buffer still holds its first event.
    pub fn is_whole(&self, cpu: u32) -> bool {
        self.statistic(cpu, "overrun") == Some(0)
    }

    /// How many events the CPU has recorded, if none was taken out.
    pub fn written_on(&self, cpu: u32) -> Option<u64> {
        Some(self.statistic(cpu, "entries")? + self.statistic(cpu, "overrun")?)
    }

    fn statistic(&self, cpu: u32, name: &str) -> Option<u64> {
        let stats = self.file(&format!("per_cpu/cpu{cpu}/stats"));
        field(&self.machine.read(stats).ok()?, name)?.parse().ok()
    }

    /// All that it holds, as text. Reading takes nothing out.
    pub fn text(&self) -> Result<File> {
        File::open(self.path("trace")).context("cannot read the trace buffer")
    }

    /// Takes events out as text. It never waits: to wake a reader, the kernel would
    /// interrupt the CPU that is being traced.
    pub fn pipe(&self) -> Result<File> {
        let mut options = File::options();
        let options = options.read(true).custom_flags(libc::O_NONBLOCK);
        (options.open(self.path("trace_pipe"))).context("cannot read the trace buffer")
    }

    fn remove(&self) -> Result<()> {
        let folder = self.path("");
        // It is busy for as long as anybody has one of its files open.
        wait::retry(
            Duration::from_secs(2),
            Duration::from_millis(100),
            || match fs::remove_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome.with_context(|| format!("cannot remove {}", folder.display())),
            },
        )
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Should it not go, it must at least cost nothing.
        let _ = self.stop();
        let _ = self.set("events/enable", "0");
        warn_on_error(self.remove());
    }
}
