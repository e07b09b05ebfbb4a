//! A system is good only if it controls: what its guests must do once they are released.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_model::health::{Condition, Health, ServiceState, Supervision};
use takt_model::plan::Plan;
use takt_sys::Machine;

use super::checks::run_checks;
use crate::guest::health;
use crate::guest::process::Qemu;

const PAUSE: Duration = Duration::from_millis(250);
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// The guests that a trial boot ends with.
pub(crate) fn declared_in(plan: &Plan) -> Vec<String> {
    let guests = plan.guests.iter();
    let declared = guests.filter(|(_, it)| it.health.iter().any(|it| it.probation.is_in_trials));
    declared.map(|(name, _)| name.clone()).collect()
}

/// Passes once each of the guests has worked for its time. Any fault ends it at once.
pub fn watch(machine: &Machine, plan: &Plan, names: &[String]) -> Result<()> {
    let mut candidates = BTreeMap::new();
    for name in names {
        let settings = plan.guest(name)?.health.as_ref();
        let qemu = Qemu::find(machine, name)?;
        let candidate = Candidate {
            settings: settings.with_context(|| format!("{name} is not supervised"))?,
            qemu_pid: qemu.with_context(|| format!("{name} is not running"))?.pid,
            works_since: None,
            checked_at: None,
        };
        candidates.insert(name, candidate);
    }
    let started = Instant::now();
    loop {
        let mut is_over = true;
        for (name, candidate) in &mut candidates {
            is_over &= (candidate.has_passed(machine, name, started))
                .with_context(|| format!("{name} failed its probation"))?;
        }
        if is_over {
            return Ok(());
        }
        sleep(PAUSE);
    }
}

struct Candidate<'a> {
    settings: &'a Supervision,
    qemu_pid: u32,
    works_since: Option<Instant>,
    checked_at: Option<Instant>,
}

impl Candidate<'_> {
    fn has_passed(&mut self, machine: &Machine, name: &str, started: Instant) -> Result<bool> {
        let Supervision {
            probation,
            hang_s,
            start_s,
            ..
        } = self.settings;
        // A hang that begins in the last moment takes its time to show.
        let duration = Duration::from_secs(u64::from(probation.duration_s) + u64::from(*hang_s));
        let is_over = self.works_since.is_some_and(|it| it.elapsed() >= duration);
        let health = health::current(machine, name, self.qemu_pid);
        if let Some(trouble) = health.as_ref().and_then(|it| it.first_trouble.as_ref()) {
            bail!("{trouble}");
        }
        ensure!(
            machine.has(format!("/proc/{}", self.qemu_pid)),
            "the guest ended"
        );

        let works = self.ensure_working(machine, name, health).and_then(|()| {
            if is_over || self.checked_at.is_none_or(|it| it.elapsed() >= CHECK_EVERY) {
                run_checks(&probation.checks)?;
                self.checked_at = Some(Instant::now());
            }
            Ok(())
        });
        match works {
            Ok(()) => drop(self.works_since.get_or_insert_with(Instant::now)),
            Err(error) if self.works_since.is_some() => return Err(error),
            Err(error) if started.elapsed().as_secs() >= u64::from(*start_s) => {
                return Err(error.context(format!("it did not work within {start_s} s")));
            }
            Err(_) => {}
        }
        Ok(is_over)
    }

    fn ensure_working(&self, machine: &Machine, name: &str, health: Option<Health>) -> Result<()> {
        let health = health.context("its supervisor does not run")?;
        let release = health::release(machine, name, self.qemu_pid);
        let release = release.context("it has not answered, and so was not released")?;
        ensure!(
            !release.is_held,
            "the audit holds it: {}",
            release.faults.join("; ")
        );
        // What the host has drifted from is no fault of a new program's.
        if let Some(fault) = release
            .faults
            .iter()
            .find(|it| it.starts_with(&format!("guest.{name}.")))
        {
            bail!("the audit failed: {fault}");
        }
        ensure!(
            !self.settings.heartbeat || health.condition == Condition::Alive,
            "it has no heartbeat"
        );
        for (service, state) in &health.services {
            ensure!(
                *state == ServiceState::Running,
                "its service {service} is {state}"
            );
        }
        ensure!(
            health.cycle.is_none_or(|it| it.is_running),
            "its cycle does not run"
        );
        Ok(())
    }
}
