//! Runs a bus' measured cycle on a real-time thread, and tells the host what it finds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustix::mm::{MlockAllFlags, mlockall, munlockall};
use takt_model::run::Method;
use takt_sys::port::Port;
use takt_sys::sched::{self, Policy};
use takt_sys::wire::Wire;
use takt_sys::{Machine, wait};

use crate::ethercat::batch::Batch;
use crate::ethercat::cycle::{Cycle, Event};
use crate::ethercat::ring::Ring;
use crate::ethercat::{ETHER_TYPE, port};
use crate::protocol::Reply;

/// Half a minute at 1 ms.
const QUEUED_EVENTS: usize = 1 << 16;
/// So that a message fits the wire's limit.
const MAX_ANSWERS: usize = 10_000;
/// Seldom, because each look wakes the guest that is being measured.
const POLL: Duration = Duration::from_secs(1);
/// Tuning a port makes it negotiate its link anew, which takes seconds.
pub const LINK_TIMEOUT: Duration = Duration::from_secs(15);

/// Answers with `Link`, and if there is one, with batches and then `Exited`.
pub(crate) fn serve(
    machine: &Machine,
    wire: &Wire,
    method: &Method,
    name: &str,
    vcpu: u32,
) -> Result<()> {
    port::ensure_free(machine, name)?;
    let link = || {
        port::has_link(machine, name)
            .then_some(())
            .context("no link")
    };
    let is_up = wait::retry(LINK_TIMEOUT, POLL / 5, link).is_ok();
    wire.send(&Reply::Link { is_up })?;
    if !is_up {
        return Ok(());
    }
    let mut source = [0; 6];
    let address = port::read(machine, name, "address")?;
    hex::decode_to_slice(address.replace(':', ""), &mut source)?;
    let (socket, is_stopped) = (Port(name).open(ETHER_TYPE)?, AtomicBool::new(false));
    let (events, received) = sync_channel(QUEUED_EVENTS);
    let measure = || {
        let tid = rustix::thread::gettid().as_raw_nonzero().get().try_into()?;
        sched::set_cpus(machine, tid, &[vcpu].into_iter().collect())?;
        mlockall(MlockAllFlags::CURRENT).context("cannot lock the agent's memory")?;
        // At a real-time priority, a thread that never sleeps would starve the kernel's.
        let polls = method.priority == 0;
        if !polls {
            sched::set_policy(machine, tid, Policy::Fifo(method.priority))?;
        }
        // The receiver never waits on the queue, so a sender makes no system call.
        let report = |event| {
            events
                .try_send(event)
                .context("the guest is too busy to report")
        };
        let period = Duration::from_micros(method.period_us.into());
        let mut cycle = Cycle::new(&socket, source, report)?;
        if polls {
            let mut ring = Ring::of(&socket)?;
            cycle.polls = Some(Box::new(move |frame| ring.take(frame)));
        }
        cycle.run(period, method.cycles(), || {
            is_stopped.load(Ordering::Relaxed)
        })
    };
    let link_losses = || Ok(port::read(machine, name, "carrier_down_count")?.parse()?);
    let outcome = thread::scope(|scope| {
        let relay = Relay::new(wire, method, &link_losses)?;
        let cycle = scope.spawn(measure);
        let relayed = relay.run(&received, || cycle.is_finished(), &is_stopped);
        is_stopped.store(true, Ordering::Relaxed);
        let measured = cycle.join().map_err(|_| anyhow!("the cycle panicked"))?;
        relayed.and(measured)
    });
    munlockall()?;
    outcome?;
    wire.send(&Reply::Exited {
        vcpu,
        code: Some(0),
    })
}

struct Relay<'a> {
    wire: &'a Wire,
    report_every: Duration,
    link_losses: &'a dyn Fn() -> Result<u64>,
    told_link_losses: u64,
    batch: Batch,
}

impl<'a> Relay<'a> {
    fn new(
        wire: &'a Wire,
        method: &Method,
        link_losses: &'a dyn Fn() -> Result<u64>,
    ) -> Result<Self> {
        Ok(Self {
            wire,
            report_every: Duration::from_secs(method.report_every_s().into()),
            link_losses,
            told_link_losses: link_losses()?,
            batch: Batch::default(),
        })
    }

    fn run(
        mut self,
        events: &Receiver<Event>,
        has_ended: impl Fn() -> bool,
        is_stopped: &AtomicBool,
    ) -> Result<()> {
        let mut reported = Instant::now();
        loop {
            thread::sleep(POLL);
            let is_last = has_ended();
            for event in events.try_iter() {
                self.batch.add(event);
                if self.batch.round_trips_ns.len() == MAX_ANSWERS {
                    self.send()?;
                }
            }
            if is_last {
                return self.send();
            }
            if reported.elapsed() >= self.report_every {
                reported = Instant::now();
                self.send()?;
            }
            is_stopped.store(self.wire.peer_hung_up(), Ordering::Relaxed);
        }
    }

    fn send(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.told_link_losses, (self.link_losses)()?);
        self.batch.tally.link_losses = self.told_link_losses.saturating_sub(before);
        self.wire.send(&Reply::Bus(std::mem::take(&mut self.batch)))
    }
}
