//! Collecting a run on the bus. The guest times it, within bounds that it cannot stretch.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_agent::bus_bench::LINK_TIMEOUT;
use takt_agent::ethercat::batch::Batch;
use takt_agent::protocol::Reply;
use takt_model::run::Run;
use takt_sys::wire::Wire;

use super::collect::{STOP_TIMEOUT, TICK};
use super::{SILENCE, timeout};
use crate::guest::client;

/// Keeps `run` up to date. An error from `keep_going` stops the guest's cycle.
pub fn collect(
    wire: &mut Wire,
    run: &mut Run,
    mut keep_going: impl FnMut(&mut Run) -> Result<()>,
) -> Result<()> {
    let asked = Instant::now();
    match wire.receive(LINK_TIMEOUT + SILENCE)? {
        Reply::Link { is_up: true } => {}
        Reply::Link { is_up: false } => {
            run.bus
                .iter_mut()
                .for_each(|it| it.had_link_at_start = false);
            return Ok(());
        }
        other => return Err(client::unexpected(&other)),
    }
    // The wait for the link is no part of the run, but the moment that its answer took is.
    let started = asked.max(Instant::now() - Duration::from_secs(1));
    let (mut deadline, mut silence) = (started + timeout(run.method.duration_s), Duration::ZERO);
    let mut supervision = Ok(());
    let outcome = loop {
        run.elapsed_s = started.elapsed().as_secs_f64();
        if supervision.is_ok() {
            supervision = keep_going(run);
            if supervision.is_err() {
                wire.hang_up();
                deadline = Instant::now() + STOP_TIMEOUT;
            }
        }
        match step(wire, run, deadline, &mut silence) {
            Ok(true) => {}
            ended => break ended.map(drop),
        }
    };
    supervision.and(outcome)
}

/// Returns whether more will come.
fn step(wire: &mut Wire, run: &mut Run, deadline: Instant, silence: &mut Duration) -> Result<bool> {
    ensure!(Instant::now() < deadline, "the run did not end in time");
    ensure!(*silence < SILENCE, "the guest has been silent for a minute");
    match wire.poll(TICK).context("the guest stopped answering")? {
        None => *silence += TICK,
        Some(Reply::Bus(batch)) => {
            *silence = Duration::ZERO;
            record(run, batch);
        }
        Some(Reply::Exited { .. }) => return Ok(false),
        Some(other) => return Err(client::unexpected(&other)),
    }
    Ok(true)
}

fn record(run: &mut Run, batch: Batch) {
    let frames = run.exchanges.get_or_insert_default();
    for round_trip_ns in batch.round_trips_ns {
        frames.add_answer(Duration::from_nanos(round_trip_ns));
    }
    frames.lost = frames.lost.saturating_add(batch.lost);
    frames.overruns = Some(frames.overruns.unwrap_or(0).saturating_add(batch.missed));
    run.bus.iter_mut().for_each(|it| it.tally.add(batch.tally));
    if let Some((measured, max_us)) = run.vcpus.last_mut().zip(frames.max_us()) {
        measured.note_worst(run.elapsed_s, max_us);
    }
}
