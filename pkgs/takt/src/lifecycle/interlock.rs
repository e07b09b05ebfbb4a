//! "May I disturb this machine now?" Every command that can delay a guest asks here.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_model::load::Load;
use takt_model::plan::{Flavor, Guest, Plan};
use takt_model::run::Tool;
use takt_model::trial::Outcome;
use takt_sys::Machine;

use super::signals::stop_on_signals;
use crate::bench::cpu_lock::CpuLock;
use crate::bench::target::Target;
use crate::gate;
use crate::guest::client;
use crate::guest::process::Qemu;

const PAUSE: Duration = Duration::from_secs(2);

pub(crate) enum Work<'a> {
    Benchmark {
        target: &'a Target,
        tool: Tool,
        loads: &'a [Load],
    },
    /// To turn an event on interrupts every CPU, so all guests count, whichever is traced.
    Tracing,
    /// It reboots, so all guests count. Each of its rounds locks its CPUs itself.
    Tour,
}

pub(crate) struct Interlock<'a> {
    machine: &'a Machine,
    /// Those that the work can delay, unless it was forced.
    guests: Vec<(&'a String, &'a Guest)>,
    looked: Cell<Instant>,
    is_stopped: Arc<AtomicBool>,
    _locks: Vec<CpuLock>,
}

pub(crate) fn ensure_no_trial(machine: &Machine, plan: &Plan) -> Result<()> {
    ensure!(
        gate::state_of_boot(machine, plan)? != Outcome::OnTrial,
        "this boot is on trial; wait for the verdict, which 'takt status' shows"
    );
    Ok(())
}

impl<'a> Interlock<'a> {
    /// Fails during a trial, beside another benchmark, and if a guest is controlling or may be.
    /// Except in a tour, a signal then only ends the interlock, so that the work stops in order.
    pub(crate) fn acquire(
        machine: &'a Machine,
        plan: Option<&'a Plan>,
        work: Work,
        is_forced: bool,
    ) -> Result<Self> {
        let (mut guests, mut locks) = (Vec::new(), Vec::new());
        if let Some(plan) = plan {
            ensure_no_trial(machine, plan)?;
            guests = match work {
                _ if is_forced => Vec::new(),
                Work::Benchmark {
                    target,
                    tool,
                    loads,
                } => target.disturbs(plan, tool, loads),
                Work::Tracing | Work::Tour => plan.guests.iter().collect(),
            };
            let lock = |target: &Target, tool| CpuLock::take(machine, plan, target, tool);
            locks = match work {
                Work::Benchmark { target, tool, .. } => vec![lock(target, tool)?],
                Work::Tracing => (guests.iter())
                    .map(|(name, _)| lock(&Target::Guest(name.to_string()), Tool::Cyclictest))
                    .collect::<Result<_>>()?,
                Work::Tour => Vec::new(),
            };
        }
        for (name, guest) in &guests {
            ensure_not_controlling(machine, name, guest)?;
        }
        let is_stopped = match work {
            Work::Tour => Arc::default(),
            _ => stop_on_signals(machine)?,
        };
        Ok(Self {
            machine,
            guests,
            looked: Instant::now().into(),
            is_stopped,
            _locks: locks,
        })
    }

    /// To be asked all through the work: a guest that was stopped or held can be released in the
    /// hours that a run takes.
    pub(crate) fn ensure_holds(&self) -> Result<()> {
        ensure!(
            !self.is_stopped.load(Ordering::Relaxed),
            "stopped by a signal"
        );
        if self.looked.get().elapsed() < PAUSE {
            return Ok(());
        }
        for (name, guest) in &self.guests {
            // A guest that does not answer cannot have been released since.
            if let Ok(Some(application)) = application(self.machine, name, guest) {
                bail!("{name} may have started {application}, which the benchmark would delay");
            }
        }
        self.looked.set(Instant::now());
        Ok(())
    }
}

fn ensure_not_controlling(machine: &Machine, name: &str, guest: &Guest) -> Result<()> {
    const REMEDY: &str = "make the machine safe, then add --force";
    let application = application(machine, name, guest).with_context(|| {
        format!("cannot tell whether {name} is controlling; wait for it, or {REMEDY}")
    })?;
    if let Some(application) = application {
        bail!("{name} may be running {application}, which this benchmark would delay; {REMEDY}");
    }
    Ok(())
}

pub(crate) fn application(machine: &Machine, name: &str, guest: &Guest) -> Result<Option<String>> {
    match may_be_controlling(guest) {
        // Only now, because finding QEMU reads all of /proc.
        Ok(Some(_)) | Err(_) if Qemu::find(machine, name)?.is_none() => Ok(None),
        answer => answer,
    }
}

/// What may be moving outputs in the guest now, if anything.
fn may_be_controlling(guest: &Guest) -> Result<Option<String>> {
    if guest.flavor == Flavor::Image {
        return Ok(Some("a control program that takt cannot see".into()));
    }
    let is_running = !guest.control_services.is_empty() && client::status(guest)?.released;
    Ok(is_running.then(|| guest.control_services.join(", ")))
}
