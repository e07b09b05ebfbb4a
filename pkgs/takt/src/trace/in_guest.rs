//! The agent's part in a trace.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::instance::{CPU_EVENTS, Instance};
use super::protocol::{Answer, Order, Recording, Watch, monotonic_ns};
use super::sampler::Sampler;
use super::{joint, trace_cmd};
use crate::sys::wire::Wire;
use crate::sys::{Machine, RUN_FOLDER};

/// As often as cyclictest's own main thread looks. The host's buffer must outlast the delay.
const SAMPLER_POLL: Duration = Duration::from_millis(10);
const CHUNK_BYTES: usize = 32 << 10;

/// Leaves nothing running, however it ends.
pub fn serve(machine: &Machine, wire: &mut Wire, watch: &Watch) -> Result<()> {
    watch.validate()?;
    let is_joint = watch.recording == Some(Recording::Joint);
    let is_separate = watch.recording == Some(Recording::Separate);
    let _agent = is_joint.then(|| joint::Agent::start(machine)).transpose()?;
    let recording = is_separate.then(|| record(machine)).transpose()?;
    wire.send(&Answer::Ready)?;

    let mut sampler: Option<Sampler> = None;
    loop {
        let running = sampler.as_mut().filter(|it| it.is_running());
        let patience = running.as_ref().map(|_| SAMPLER_POLL);
        let order = match wire.poll(patience.unwrap_or(2 * trace_cmd::PATIENCE)) {
            Err(_) if wire.peer_hung_up() => return Ok(()),
            order => order?,
        };
        match order {
            Some(Order::Start {}) => sampler = Some(Sampler::start(machine, watch)?),
            Some(Order::ReadClock {}) => wire.send(&Answer::Clock {
                now_ns: monotonic_ns(),
            })?,
            Some(Order::SendRecording { offset_ns }) => {
                let recording = recording.as_ref().context("nothing was recorded")?;
                send(machine, wire, recording, offset_ns)?;
            }
            None => {
                let running = running.context("the host fell silent")?;
                if let Some(outcome) = running.outcome()? {
                    recording.as_ref().map_or(Ok(()), Instance::stop)?;
                    wire.send(&outcome)?;
                    running.stop();
                }
            }
        }
    }
}

fn record(machine: &Machine) -> Result<Instance> {
    trace_cmd::version()?;
    let instance = Instance::create(machine, "guest")?;
    instance.enable_where_present(CPU_EVENTS)?;
    instance.enable_where_present(&["cobalt_core"])?;
    instance.start()?;
    Ok(instance)
}

fn send(machine: &Machine, wire: &Wire, recording: &Instance, offset_ns: i64) -> Result<()> {
    let scratch = tempfile::tempdir_in(machine.path(RUN_FOLDER))?;
    let file = scratch.path().join("guest.dat");
    trace_cmd::extract(recording, &file, offset_ns)?.finish(|| {
        ensure!(!wire.peer_hung_up(), "the host hung up");
        Ok(())
    })?;
    for chunk in fs::read(file)?.chunks(CHUNK_BYTES) {
        let mut hex = String::new();
        chunk
            .iter()
            .try_for_each(|byte| write!(hex, "{byte:02x}"))?;
        wire.send(&Answer::Data { hex })?;
    }
    wire.send(&Answer::Sent)
}
