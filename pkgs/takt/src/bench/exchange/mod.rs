//! Benchmarks in which the host asks and a guest answers. A source does the asking, on a thread
//! of its own, so that progress, checkpoints and the guard cannot delay its clock readings.

pub mod command;
pub mod irq;
mod session;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use takt_agent::protocol;
use takt_model::exchanges::RoundTrips;
use takt_model::plan::Guest;
use takt_model::run::{Method, Run, Tool};
use takt_sys::Machine;

use session::Event;
pub use session::Session;

/// Seconds of answers at the shortest period. Beyond it the next request waits, and none is lost.
const QUEUED_EVENTS: usize = 1 << 17;
const COLLECTING_PAUSE: Duration = Duration::from_millis(50);

/// Makes `session.count` requests, and reports each as answered or lost. It runs at a real-time
/// priority on the housekeeping CPUs, so it must sleep in every period.
pub type Source = fn(&Session) -> Result<()>;

pub(crate) fn source_of(tool: Tool) -> Result<Source> {
    match tool {
        Tool::IrqResponse => Ok(irq::measure),
        Tool::CommandToOutput => Ok(command::measure),
        _ => bail!("{} is not timed by the host", tool.name()),
    }
}

/// The method for `count` requests, whose duration follows from them.
pub fn method(tool: Tool, count: u64, period_us: u32, priority: u8) -> Result<Method> {
    ensure!(count > 0, "give --count at least 1");
    let duration_s = count.saturating_mul(period_us.into()).div_ceil(1_000_000);
    let method = Method {
        tool,
        duration_s: duration_s.try_into().unwrap_or(u32::MAX),
        period_us,
        priority,
        output: None,
    };
    protocol::validate_pace(&method)?;
    ensure!(
        method.duration_s <= protocol::MAX_DURATION_S,
        "{count} {} every {period_us} µs take more than {} h; lower --count",
        tool.requests(),
        protocol::MAX_DURATION_S / 3600
    );
    Ok(method)
}

/// Runs `source`, and keeps `run` up to date. An error from `keep_going` stops it.
pub fn collect(
    machine: &Machine,
    guest: &Guest,
    source: impl FnOnce(&Session) -> Result<()> + Send,
    run: &mut Run,
    mut keep_going: impl FnMut(&mut Run) -> Result<()>,
) -> Result<()> {
    let (events, received) = sync_channel(QUEUED_EVENTS);
    let (name, is_stopped) = (run.guest.clone(), AtomicBool::new(false));
    let session = Session {
        machine,
        name: &name,
        guest,
        count: run.exchanges.as_ref().context("no count is set")?.planned,
        period: Duration::from_micros(run.method.period_us.into()),
        events,
        stop: &is_stopped,
    };
    let started = Instant::now();
    thread::scope(|scope| {
        let asking = scope.spawn(move || source(&session));
        let mut supervision = Ok(());
        loop {
            let has_ended = asking.is_finished();
            run.elapsed_s = started.elapsed().as_secs_f64();
            record(run, received.try_iter().take(QUEUED_EVENTS));
            if has_ended {
                break;
            }
            supervision = supervision.and_then(|()| keep_going(run));
            is_stopped.store(supervision.is_err(), Ordering::Relaxed);
            thread::sleep(COLLECTING_PAUSE);
        }
        let asked = asking.join();
        supervision.and(asked.unwrap_or_else(|_| Err(anyhow!("the measuring thread panicked"))))
    })
}

fn record(run: &mut Run, events: impl Iterator<Item = Event>) {
    let exchanges: &mut RoundTrips = run.exchanges.get_or_insert_default();
    for event in events {
        match event {
            Event::Answered(latency) => exchanges.add_answer(latency),
            Event::Lost => exchanges.lost += 1,
            Event::Faults(overruns, mode_switches) => {
                (exchanges.overruns, exchanges.mode_switches) = (overruns, mode_switches);
            }
            Event::Note(text) => exchanges.notes.push(text),
        }
    }
    // The host cannot tell which vCPU answered, so the first one keeps the record.
    if let Some((first, max_us)) = run.vcpus.first_mut().zip(exchanges.max_us()) {
        first.note_worst(run.elapsed_s, max_us);
    }
}
