//! The tunings that need a running program: `takt watch` makes a pass each second.

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::Plan;
use takt_model::versioned::{self, Versioned};
use takt_sys::sched::{self, Attributes, Policy};
use takt_sys::state::RunState;
use takt_sys::{Machine, files, kvm, paths, threads};

use super::fair_server;
use super::starvation::StarvationRescue;

/// A worker that has not had to wait yet is found this often.
const PASSES_PER_SEARCH: u32 = 5;
const RECORD_PERIOD_S: u64 = 5;
/// Far longer than a pass takes on a host under full load.
const HUNG_AFTER_S: u64 = 60;

/// What the audit can know of `takt watch`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Record {
    pid: u32,
    holds_timestamps: bool,
    /// The uptime at a recent pass. An older takt states none, and ignores it.
    passed_at_s: Option<u64>,
}

impl Versioned for Record {
    const FORMAT: &'static str = "takt-upkeep";
    const VERSION: u64 = 1;
}

#[derive(Default)]
pub struct WatchLoop {
    rescue: StarvationRescue,
    passes_until_search: u32,
    /// The kernel's count of device events when the knobs were last set.
    device_events: Option<String>,
    timestamping_socket: Option<OwnedFd>,
    idle_vcpu: Option<OwnedFd>,
    recorded: Option<Record>,
}

impl WatchLoop {
    /// Returns what went wrong. The caller must not hold the state's lock.
    pub fn pass(&mut self, machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        if let Some(budget) = fair_server::budget(plan).filter(|_| machine.is_live()) {
            self.passes_until_search = self.passes_until_search.saturating_sub(1);
            if self.passes_until_search == 0
                || self.rescue.has_boosts()
                || may_be_waiting(machine, plan)
            {
                self.passes_until_search = PASSES_PER_SEARCH;
                let rescue_threads = || errors.extend(self.rescue.pass(machine, plan, budget));
                let outcome = above_the_vcpus(machine, plan, rescue_threads);
                errors.extend(outcome.err());
            }
        }
        errors.extend(self.hold_timestamps(plan).err());
        if self.idle_vcpu.is_none() && machine.is_live() && !plan.guests.is_empty() {
            self.idle_vcpu = kvm::idle_vcpu(machine).map_err(|it| errors.push(it)).ok();
        }
        errors.extend(self.record(machine).err());
        errors.extend(
            self.tune_late_devices(machine)
                .unwrap_or_else(|error| vec![error]),
        );
        errors
    }

    fn hold_timestamps(&mut self, plan: &Plan) -> Result<()> {
        if plan.live.hold_timestamps != self.timestamping_socket.is_some() {
            let socket = plan.live.hold_timestamps.then(sched::timestamping_socket);
            self.timestamping_socket = socket.transpose()?;
        }
        Ok(())
    }

    fn record(&mut self, machine: &Machine) -> Result<()> {
        let record = Record {
            pid: std::process::id(),
            holds_timestamps: self.timestamping_socket.is_some(),
            passed_at_s: Some(
                threads::uptime_s(machine)? as u64 / RECORD_PERIOD_S * RECORD_PERIOD_S,
            ),
        };
        if self.recorded != Some(record) {
            RunState::of(machine).store(paths::in_run_folder(paths::WATCH_RECORD), &record)?;
            self.recorded = Some(record);
        }
        Ok(())
    }

    /// A module or a device that comes after boot brings knobs with their defaults.
    fn tune_late_devices(&mut self, machine: &Machine) -> Result<Vec<anyhow::Error>> {
        let events = Some(machine.read("/sys/kernel/uevent_seqnum")?);
        if events == self.device_events {
            return Ok(Vec::new());
        }
        // Whoever has the lock may be waiting for a thread that only the next pass frees.
        let lock =
            File::open(machine.path(paths::STATE_LOCK)).context("'takt apply' has not run")?;
        let Some(_lock) = files::try_lock_open(lock)? else {
            return Ok(Vec::new());
        };
        self.device_events = events;
        let plan = RunState::of(machine).require_active_plan()?;
        Ok(super::set_knobs(machine, &plan)?.refusals)
    }
}

/// Even a worker's `status` takes a lock that a starving thread can hold. At this priority
/// the holder inherits enough to let go. `work` is done in any case.
fn above_the_vcpus(machine: &Machine, plan: &Plan, work: impl FnOnce()) -> Result<()> {
    let tid = rustix::thread::gettid()
        .as_raw_nonzero()
        .get()
        .cast_unsigned();
    let raised = Attributes::of(machine, tid).and_then(|own| {
        let priority = plan.highest_vcpu_priority().saturating_add(1).min(99);
        sched::set_policy(machine, tid, Policy::Fifo(priority)).map(|()| own)
    });
    work();
    raised?.give_to(machine, tid)
}

/// Whether more threads want to run than the vCPUs and this one.
fn may_be_waiting(machine: &Machine, plan: &Plan) -> bool {
    let load = machine.read("/proc/loadavg").unwrap_or_default();
    let runnable = (load.split([' ', '/']).nth(3)).and_then(|it| it.parse::<usize>().ok());
    runnable.is_none_or(|runnable| runnable > plan.guest_cpus().len() + 1)
}

/// `None` when the program that wrote it has ended.
fn current_record(machine: &Machine) -> Result<Option<Record>> {
    machine.list(paths::RUN_FOLDER)?;
    let Some(text) = machine.read_if_present(paths::WATCH_RECORD)? else {
        return Ok(None);
    };
    let record: Record = versioned::from_json(&text)?;
    let name = machine.read_if_present(&format!("/proc/{}/comm", record.pid))?;
    Ok(name.is_some_and(|name| name == "takt").then_some(record))
}

pub fn observe(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let check = |name: &str, expected: &str, holds: fn(Record) -> bool| {
        let answer = || -> Result<Answer> {
            let Some(record) = current_record(machine)? else {
                return Ok(Answer::Wrong("takt watch is not running".into()));
            };
            if let Some(passed_at_s) = record.passed_at_s
                && threads::uptime_s(machine)? as u64 > passed_at_s.saturating_add(HUNG_AFTER_S)
            {
                let found = format!("takt watch has made no pass in {HUNG_AFTER_S} s");
                return Ok(Answer::Wrong(found));
            }
            Ok(match holds(record) {
                true => Answer::Right(expected.into()),
                false => Answer::Wrong("none".into()),
            })
        };
        let remedy = "Run 'systemctl restart takt-watch', and see its journal.";
        Check::new(format!("upkeep.{name}"), expected, remedy).answer(answer())
    };
    let mut findings = Vec::new();
    if fair_server::budget(plan).is_some() {
        findings.push(check("starvation", "watched", |_| true));
    }
    if plan.live.hold_timestamps {
        findings.push(check("timestamps", "an open socket", |it| {
            it.holds_timestamps
        }));
    }
    findings
}
