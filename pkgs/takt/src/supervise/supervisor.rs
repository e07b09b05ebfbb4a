//! The loop that looks at a running guest, and acts on what the judge finds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{Sender, SyncSender};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use takt_agent::trace::protocol::monotonic_ns;
use takt_channel::health::{Reading, cycles_before};
use takt_channel::memory::Memory;
use takt_model::health::{Condition, IncidentKind, Supervision};
use takt_model::plan::{Guest, Plan};
use takt_sys::qmp::Qmp;
use takt_sys::warning::{warn, warn_on_error};
use takt_sys::{Machine, cpuinfo, nixos, wait};

use super::archive::Draft;
use super::counters::Totals;
use super::incident::Incident;
use super::judge::{Judge, LOOK_EVERY, Trouble};
use super::ring::{self, Ring};
use crate::guest::exit_counts::ExitCounts;
use crate::guest::process::Qemu;
use crate::guest::{health, unit_name};

const PUBLISH_EVERY: Duration = Duration::from_secs(1);
/// Of each kind, and of core dumps. The others are only counted, which spares the disk.
const RECORD_EVERY: Duration = Duration::from_secs(60);
const RECORDED_CYCLES: u32 = 100;
const CYCLES_AFTER_A_MISS: u32 = 10;
/// For QEMU to flush its disks and end, and for its service to note how it ended.
const END_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn read(memory: Option<&Memory>, guest: &Guest) -> Reading {
    let reading = memory.map(|it| Reading::of(it, guest.control_services.len()));
    reading.unwrap_or_default()
}

pub(super) struct Supervisor<'a> {
    pub machine: &'a Machine,
    pub plan: &'a Plan,
    pub name: &'a str,
    pub guest: &'a Guest,
    pub settings: &'a Supervision,
    pub qemu: &'a Qemu,
    pub memory: Option<&'a Memory>,
    pub ring: Option<&'a Ring<'a>>,
    pub watchdog: Option<Qmp>,
    pub judge: Judge<'a>,
    /// The last two, so that the older is from before any incident.
    pub totals: [Totals; 2],
    pub recorded_at: BTreeMap<IncidentKind, Instant>,
    pub known_dumps: u32,
    pub fetched_at: Option<Instant>,
    pub drafts: Sender<Draft>,
    pub dumps: SyncSender<()>,
}

impl Supervisor<'_> {
    pub(super) fn run(mut self, is_stopped: &dyn Fn() -> bool) {
        let ends_before = ExitCounts::of(self.machine, self.name).unasked;
        let pause = self.ring.map_or(LOOK_EVERY, |_| ring::LOOK_EVERY);
        let (mut looked_ns, mut published_at) = (monotonic_ns(), None::<Instant>);
        // Once the guest is being stopped, nothing that it does is an incident.
        let mut is_ending = false;
        while self.has_qemu() {
            if is_stopped() {
                return;
            }
            let before_ns = std::mem::replace(&mut looked_ns, monotonic_ns());
            if !is_ending {
                is_ending = self.look(before_ns, looked_ns);
            }
            if published_at.is_none_or(|it| it.elapsed() >= PUBLISH_EVERY) {
                published_at = Some(Instant::now());
                self.publish();
            }
            if self.totals[1].read_at.elapsed() >= RECORD_EVERY {
                self.totals.swap(0, 1);
                self.totals[1] = Totals::read(self.machine, self.plan, self.qemu);
            }
            sleep(pause);
        }
        if !is_ending && let Some(how) = self.unasked_end(ends_before, is_stopped) {
            let (kind, summary) = (IncidentKind::End, format!("the guest ended: {how}"));
            self.record(
                Trouble { kind, summary },
                &read(self.memory, self.guest),
                0..0,
            );
            self.publish();
        }
    }

    fn has_qemu(&self) -> bool {
        self.machine.has(format!("/proc/{}", self.qemu.pid))
    }

    fn publish(&mut self) {
        warn_on_error(health::publish(
            self.machine,
            self.name,
            &mut self.judge.health,
        ));
    }

    /// Returns whether the guest is being stopped.
    fn look(&mut self, before_ns: u64, now_ns: u64) -> bool {
        let reading = read(self.memory, self.guest);
        let seen_ns = before_ns..monotonic_ns();
        // It fails once QEMU has ended.
        if (self.watchdog.as_mut()).is_some_and(|it| it.has_announced("WATCHDOG").unwrap_or(false))
        {
            self.judge.note_watchdog();
        }
        let condition = self.judge.health.condition;
        let troubles = (self.judge).observe(&reading, Duration::from_nanos(now_ns - before_ns));
        self.ask_for_dump(&reading);
        if troubles.is_empty() {
            return false;
        }
        if ExitCounts::of(self.machine, self.name).is_stopping {
            self.judge.health.condition = condition;
            return true;
        }
        let has_hung = troubles.iter().any(|it| it.kind == IncidentKind::Hang);
        for trouble in troubles {
            self.record(trouble, &reading, seen_ns.clone());
        }
        self.publish();
        has_hung && self.settings.restarts_on_hang && self.restart().map_err(warn).is_ok()
    }

    fn ask_for_dump(&mut self, reading: &Reading) {
        if reading.core_dumps != self.known_dumps
            && !reading.is_damaged
            && self.settings.core_dumps_mib > 0
            && self
                .fetched_at
                .is_none_or(|it| it.elapsed() >= RECORD_EVERY)
            && self.dumps.try_send(()).is_ok()
        {
            (self.known_dumps, self.fetched_at) = (reading.core_dumps, Some(Instant::now()));
        }
    }

    fn record(&mut self, trouble: Trouble, reading: &Reading, seen_ns: Range<u64>) {
        self.judge.count(&trouble);
        let Trouble { kind, summary } = trouble;
        if (self.recorded_at.get(&kind)).is_some_and(|it| it.elapsed() < RECORD_EVERY) {
            return;
        }
        self.recorded_at.insert(kind, Instant::now());
        let is_miss = kind == IncidentKind::Miss;
        let ring = self.ring.filter(|_| is_miss);
        let is_frozen = ring.is_some_and(|it| it.instance.stop().map_err(warn).is_ok());
        eprintln!("takt: {}: {summary}", self.name);

        let since_miss = reading.cycles.wrapping_sub(reading.last_miss.number);
        let left_out = since_miss.saturating_sub(CYCLES_AFTER_A_MISS) * u32::from(is_miss);
        let end = reading.cycles.wrapping_sub(left_out);
        let memory = self.memory.filter(|_| !reading.is_damaged);
        let totals = Totals::read(self.machine, self.plan, self.qemu);
        let incident = Incident {
            guest: self.name.into(),
            kind,
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            summary,
            emulated: cpuinfo::is_emulated(self.machine).ok(),
            cycles: memory.map_or(Vec::new(), |it| cycles_before(it, end, RECORDED_CYCLES)),
            host: totals.since(&self.totals[0], self.guest),
            cause: None,
            journal: Vec::new(),
            console: Vec::new(),
            notes: Vec::new(),
        };
        let frozen_at = is_frozen.then_some((reading.last_miss, seen_ns));
        // Only a panic ends the archive first, and the scope passes that on.
        let _ = self.drafts.send(Draft {
            incident,
            frozen_at,
        });
    }

    /// Either way systemd starts the guest again, within its limits.
    fn restart(&self) -> Result<()> {
        eprintln!("takt: restarting {}, as health.onHang says", self.name);
        let unit = unit_name(self.name);
        if self.judge.health.condition != Condition::Frozen {
            return nixos::systemctl(&["restart", "--no-block", &unit]);
        }
        let kill = |signal| nixos::systemctl(&["kill", "--kill-whom=main", signal, &unit]);
        kill("--signal=TERM")?;
        let has_ended = || -> Result<()> {
            ensure!(!self.has_qemu());
            Ok(())
        };
        wait::retry(END_TIMEOUT, LOOK_EVERY, has_ended).or_else(|_| kill("--signal=KILL"))
    }

    /// After an end that was asked for, systemd stops the supervisor.
    fn unasked_end(&self, ends_before: u64, is_stopped: &dyn Fn() -> bool) -> Option<String> {
        loop {
            let was_stopped = is_stopped();
            let ends = ExitCounts::of(self.machine, self.name);
            if ends.unasked > ends_before {
                return ends.last_unasked;
            }
            if was_stopped {
                return None;
            }
            sleep(LOOK_EVERY);
        }
    }
}
