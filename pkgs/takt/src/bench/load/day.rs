//! Plays the events of a plant's day, one after the other and over again, and notes their costs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use takt_model::day::{Cost, EventRecord};
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::programs::{self, Running};

use super::events::EVENTS;
use super::gaps::GapTrace;
use crate::guest::process::Qemu;

/// The kernel defers work past an event's end, some of it by a second.
const AFTERMATH: Duration = Duration::from_secs(2);
/// For the measuring tool to start.
const LEAD: Duration = Duration::from_secs(3);
const EVENT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Day {
    /// Beside `EVENTS`.
    pub records: Vec<EventRecord>,
    /// The event that is playing or has just ended.
    current: Option<usize>,
    phase: Phase,
    trace: Option<GapTrace>,
    shell: Shell,
}

enum Phase {
    Playing(Running),
    Pausing { until: Instant },
}

struct Shell {
    scratch: PathBuf,
    stress_ng: PathBuf,
    /// The measured guest's program. Empty in a run on the host.
    qemu: PathBuf,
}

impl Shell {
    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script]).current_dir(&self.scratch);
        command.envs([("STRESS_NG", &self.stress_ng), ("QEMU", &self.qemu)]);
        command
    }
}

impl Day {
    pub(super) fn prepare(
        machine: &Machine,
        plan: &Plan,
        guest: Option<&str>,
        scratch: &Path,
    ) -> Result<Self> {
        let find = |name| Qemu::find(machine, name)?.context("the guest has ended");
        let qemu = guest.map(find).transpose()?;
        let program = |qemu: &Qemu| machine.link_target(format!("/proc/{}/exe", qemu.pid));
        let shell = Shell {
            scratch: scratch.into(),
            stress_ng: plan.programs.stress_ng.clone(),
            qemu: qemu.as_ref().and_then(program).unwrap_or_default(),
        };
        let blank = |event: &super::events::Event| EventRecord {
            name: event.name.into(),
            applies: programs::quietly(&mut shell.command(event.needs)).is_ok(),
            plays: 0,
            cost: qemu.is_some().then(Cost::default),
        };
        let trace = |qemu: &Qemu| {
            GapTrace::start(machine, &Vec::from_iter(qemu.vcpus.iter().map(|it| it.tid)))
        };
        Ok(Self {
            records: EVENTS.iter().map(blank).collect(),
            current: None,
            trace: qemu.as_ref().map(trace).transpose()?,
            phase: Phase::Pausing {
                until: Instant::now() + LEAD,
            },
            shell,
        })
    }

    /// Does not wait.
    pub(super) fn advance(&mut self) -> Result<()> {
        let gaps = self.trace.as_mut().map(GapTrace::gaps).transpose()?;
        let name = self.current.map_or("", |index| EVENTS[index].name);
        let failed = || format!("the day's event '{name}' failed");
        match &mut self.phase {
            Phase::Playing(event) => {
                if event.has_succeeded().with_context(failed)? {
                    let until = Instant::now() + AFTERMATH;
                    self.phase = Phase::Pausing { until };
                }
            }
            Phase::Pausing { until } if Instant::now() < *until => {}
            Phase::Pausing { .. } => {
                let cost = gaps.and_then(|it| it.take());
                if let Some(record) = self.current.map(|index| &mut self.records[index]) {
                    record.plays += 1;
                    record.cost = record.cost.take().zip(cost).map(|(mut sum, cost)| {
                        sum.add(cost);
                        sum
                    });
                }
                let after = self.current.map_or(0, |index| index + 1);
                let mut order = (after..EVENTS.len()).chain(0..after);
                let next = order.find(|index| self.records[*index].applies);
                let next = *self.current.insert(next.context("no event can be played")?);
                let command = &mut self.shell.command(EVENTS[next].script);
                self.phase = Phase::Playing(Running::start(command, EVENT_TIMEOUT)?);
            }
        }
        Ok(())
    }
}

/// An event is not cut off, since it may have something to put back.
impl Drop for Day {
    fn drop(&mut self) {
        if let Phase::Playing(event) = &mut self.phase {
            let _ = event.finish();
        }
    }
}
