//! The loads of a measurement, for as long as it runs.

mod day;
mod events;
mod flood;
pub mod gaps;
mod steady;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_agent::protocol::{Reply, Request};
use takt_model::day::EventRecord;
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::wire::Wire;
use tempfile::TempDir;

use crate::guest::client;
use day::Day;
use flood::Flood;
use steady::Program;

#[derive(Default)]
pub(crate) struct Loads {
    programs: Vec<Program>,
    floods: Vec<Flood>,
    /// The agent loads its guest for as long as this is open.
    in_guest: Option<Wire>,
    day: Option<Day>,
    /// Last, so that it goes when all else has ended.
    scratch: Option<TempDir>,
}

impl Loads {
    /// `guest` is the measured one. Nothing that is started outlasts `limit`.
    pub(crate) fn start(
        machine: &Machine,
        plan: &Plan,
        guest: Option<&str>,
        loads: &[Load],
        limit: Duration,
    ) -> Result<Self> {
        let mut started = Self::default();
        if loads.is_empty() {
            return Ok(started);
        }
        // /tmp may be in memory, which would be no disk load.
        let scratch = tempfile::Builder::new()
            .prefix("takt-load-")
            .tempdir_in("/var/tmp")?;
        let scratch = started.scratch.insert(scratch).path();
        for load in loads {
            match *load {
                Load::Day => started.day = Some(Day::prepare(machine, plan, guest, scratch)?),
                Load::Guest => started.in_guest = Some(load_guest(plan, guest)?),
                Load::Nic(peer) => {
                    let (flood, ping) = Flood::start(machine, peer, limit)?;
                    started.floods.push(flood);
                    started.programs.push(ping);
                }
                Load::Cpu | Load::Cache | Load::Memory | Load::Disk | Load::Network => {}
            }
        }
        let stress_ng = Program::stress_ng(plan, loads, scratch, limit)?;
        started.programs.extend(stress_ng);
        Ok(started)
    }

    /// Call it a few times a second. A run that names a load must have had it throughout.
    pub(crate) fn keep_up(&mut self) -> Result<()> {
        (self.programs.iter_mut()).try_for_each(Program::ensure_running)?;
        (self.floods.iter_mut()).try_for_each(Flood::ensure_answered)?;
        if let Some(wire) = &mut self.in_guest {
            let ended = "the load in the guest ended before the benchmark did";
            if let Some(reply) = wire.poll(Duration::from_millis(1)).context(ended)? {
                return Err(client::unexpected(&reply).context(ended));
            }
        }
        self.day.as_mut().map_or(Ok(()), Day::advance)
    }

    pub(crate) fn day(&self) -> &[EventRecord] {
        self.day.as_ref().map_or(&[], |day| &day.records)
    }

    /// Only signals. The drop waits for the programs and removes their files, which is slow.
    pub(crate) fn stop(&mut self) {
        self.programs.iter_mut().for_each(Program::stop);
        self.in_guest = None;
    }
}

fn load_guest(plan: &Plan, name: Option<&str>) -> Result<Wire> {
    const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
    let guest =
        plan.guest(name.context("the load 'guest' is for a run in a guest; leave it out")?)?;
    let remedy = "the load 'guest' needs this version of takt's agent in the guest";
    ensure!(guest.console_login.is_none(), remedy);
    let mut wire = client::call(guest, &Request::Load {})?;
    match wire.receive(ANSWER_TIMEOUT).context(remedy)? {
        Reply::Loading => Ok(wire),
        other => Err(client::unexpected(&other).context(remedy)),
    }
}
