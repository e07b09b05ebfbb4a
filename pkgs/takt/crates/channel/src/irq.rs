//! Interrupt response: the host rings the doorbell, and times the guest's answer on its own clock.
//! pkgs/takt-doorbell/responder.c answers.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_model::guest::Guest;

use crate::memory::Memory;
use crate::passing::{self, Lease, socket_of};
use crate::ring::Words;

pub const VERSION: u32 = 1;
pub const MEMORY_BYTES: usize = 4096;
const MAGIC: u32 = u32::from_le_bytes(*b"TKDB");

/// The number of the last interrupt. The guest copies it to `ANSWERED_AT`.
pub const RAISED_AT: usize = 32;
pub const ANSWERED_AT: usize = 64;
pub const PATH_AT: usize = 96;
pub const MODE_SWITCHES_AT: usize = 97;

/// Longer spinning at a real-time priority could starve what the answer depends on.
const SPIN: Duration = Duration::from_micros(500);
const NAP: Duration = Duration::from_micros(50);
/// After this long with no answer, the guest counts as gone.
const SILENCE: Duration = Duration::from_secs(5);
/// A guest that is always behind would keep the thread from ever sleeping.
const MAX_PERIODS_BEHIND: u32 = 100;
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) fn write_header(words: &impl Words) {
    words.store(1, VERSION, Release);
    words.store(0, MAGIC, Release);
}

/// How the interrupt reaches the thread that answers it, by the guest's own account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IrqPath {
    Vfio,
    Rtdm,
}

impl IrqPath {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Vfio => {
                "Answered through Linux: vfio-pci's interrupt handler woke a SCHED_FIFO thread."
            }
            Self::Rtdm => {
                "Answered in the real-time domain: an RTDM interrupt handler woke a Cobalt thread."
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub period: Duration,
    pub count: u64,
}

/// What became of one interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Answered(Duration),
    /// It got no answer of its own: it merged with an earlier one that was still waiting.
    Lost,
}

pub struct Doorbell {
    lease: Lease,
    memory: Memory,
    path: IrqPath,
    raised: u32,
    raised_late: u64,
    /// When each interrupt that waits for an answer was raised, the oldest first.
    pending: VecDeque<Instant>,
}

impl Doorbell {
    pub fn open(name: &str, guest: &Guest) -> Result<Self> {
        let channel = crate::declared(name, guest)?;
        ensure!(
            channel.doorbell,
            "guest {name} has no doorbell; set takt.guests.{name}.channel.doorbell, \
             which takes a build machine; then switch, and run 'takt guest restart {name}'"
        );
        Self::connect(&channel.folder)
    }

    pub fn connect(folder: &Path) -> Result<Self> {
        let lease = Lease::take(&socket_of(folder, passing::DOORBELL), VERSION)?;
        let memory = Memory::map(&lease.memory, MEMORY_BYTES)?;
        let path = match memory.load(PATH_AT, Acquire) {
            1 => IrqPath::Vfio,
            2 => IrqPath::Rtdm,
            _ => bail!(
                "nothing in the guest answers the doorbell; wait for it to boot, \
                 or read 'journalctl -u takt-doorbell' there"
            ),
        };
        Ok(Self {
            // No answer that is already there can then be taken for a new one.
            raised: memory.load(ANSWERED_AT, Acquire).wrapping_add(1 << 30),
            raised_late: 0,
            lease,
            memory,
            path,
            pending: VecDeque::with_capacity(1024),
        })
    }

    pub fn path(&self) -> IrqPath {
        self.path
    }

    /// How often the answering Cobalt thread has left primary mode. It wraps.
    pub fn mode_switches(&self) -> Option<u32> {
        (self.path == IrqPath::Rtdm).then(|| self.memory.load(MODE_SWITCHES_AT, Acquire))
    }

    /// How often the host itself stretched a period.
    pub fn raised_late(&self) -> u64 {
        self.raised_late
    }

    /// Raises the interrupts on the calling thread, answered or not, and reports each once.
    pub fn measure(
        &mut self,
        schedule: Schedule,
        is_stopped: impl Fn() -> bool,
        mut report: impl FnMut(Event),
    ) -> Result<()> {
        // One that does not count shows that the path works, and brings it into memory.
        self.raise()?;
        self.settle(&mut |_| {})?;

        let mut due = Instant::now();
        let mut looked = due;
        let mut periods_behind = 0;
        let mut raise_all = || {
            for _ in 0..schedule.count {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                if is_stopped() {
                    break;
                }
                let raised_at = self.raise()?;
                // When the host itself is late, it does not catch up at the guest's expense.
                if raised_at > due + schedule.period / 4 {
                    due = raised_at;
                    self.raised_late += 1;
                }
                due += schedule.period;
                self.await_answers(due, &mut report);
                periods_behind = if self.pending.is_empty() {
                    0
                } else {
                    periods_behind + 1
                };
                if periods_behind == MAX_PERIODS_BEHIND {
                    periods_behind = 0;
                    self.settle(&mut report)?;
                    std::thread::sleep(schedule.period);
                }
                if raised_at - looked >= LOOK_EVERY {
                    looked = raised_at;
                    self.check_guest()?;
                }
            }
            self.settle(&mut report)
        };
        let outcome = raise_all();
        self.pending.drain(..).for_each(|_| report(Event::Lost));
        outcome
    }

    fn raise(&mut self) -> Result<Instant> {
        self.raised = self.raised.wrapping_add(1);
        let now = Instant::now();
        self.memory.store(RAISED_AT, self.raised, Release);
        rustix::io::write(&self.lease.bell, &1u64.to_ne_bytes())
            .context("cannot ring the doorbell")?;
        self.pending.push_back(now);
        Ok(now)
    }

    /// Until nothing is pending, or until `deadline`.
    fn await_answers(&mut self, deadline: Instant, report: &mut impl FnMut(Event)) {
        while let Some(&oldest) = self.pending.front() {
            let answered = self.memory.load(ANSWERED_AT, Acquire);
            let now = Instant::now();
            // An answer can cross the newest interrupts, which then go on waiting.
            let later = self.raised.wrapping_sub(answered) as usize;
            if later < self.pending.len() {
                // The answer goes to the oldest, so that a stall shows at its full length.
                report(Event::Answered(now - oldest));
                let settled = self.pending.drain(..self.pending.len() - later);
                settled.skip(1).for_each(|_| report(Event::Lost));
            } else if now >= deadline {
                return;
            } else if now - oldest < SPIN {
                std::hint::spin_loop();
            } else {
                std::thread::sleep(NAP);
            }
        }
    }

    fn settle(&mut self, report: &mut impl FnMut(Event)) -> Result<()> {
        while !self.pending.is_empty() {
            self.check_guest()?;
            self.await_answers(Instant::now() + LOOK_EVERY, report);
        }
        Ok(())
    }

    fn check_guest(&self) -> Result<()> {
        ensure!(!self.lease.has_ended(), "the guest has stopped");
        ensure!(
            (self.pending.front()).is_none_or(|it| it.elapsed() < SILENCE),
            "the guest has not answered the doorbell for {} s; \
             read 'journalctl -u takt-doorbell' there",
            SILENCE.as_secs()
        );
        Ok(())
    }
}
