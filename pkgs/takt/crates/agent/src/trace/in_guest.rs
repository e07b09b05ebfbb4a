//! The agent's part in a trace.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_sys::Machine;
use takt_sys::paths::RUN_FOLDER;
use takt_sys::tracefs::instance::{CPU_EVENTS, Instance};
use takt_sys::tracefs::trace_cmd;
use takt_sys::wire::Wire;

use super::joint;
use super::protocol::{Answer, Recording, TraceCommand, TraceRequest, monotonic_ns};
use super::sampler::Sampler;

/// As often as cyclictest's own main thread looks. The host's buffer must outlast the delay.
const SAMPLER_POLL: Duration = Duration::from_millis(10);
const CHUNK_BYTES: usize = 32 << 10;

/// Leaves nothing running, however it ends.
pub fn serve(machine: &Machine, wire: &mut Wire, watch: &TraceRequest) -> Result<()> {
    watch.validate()?;
    let is_joint = watch.recording == Some(Recording::Joint);
    let is_separate = watch.recording == Some(Recording::Separate);
    let _agent = is_joint.then(|| joint::Agent::start(machine)).transpose()?;
    let recording = is_separate.then(|| record(machine)).transpose()?;
    wire.send(&Answer::Ready)?;

    let mut sampler: Option<Sampler> = None;
    loop {
        let running = sampler.as_mut().filter(|it| it.is_running());
        let timeout = running.as_ref().map(|_| SAMPLER_POLL);
        let order = match wire.poll(timeout.unwrap_or(2 * trace_cmd::TIMEOUT)) {
            Err(_) if wire.peer_hung_up() => return Ok(()),
            order => order?,
        };
        match order {
            Some(TraceCommand::Start {}) => sampler = Some(Sampler::start(machine, watch)?),
            Some(TraceCommand::ReadClock {}) => wire.send(&Answer::Clock {
                now_ns: monotonic_ns(),
            })?,
            Some(TraceCommand::SendRecording { offset_ns }) => {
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
        let hex = hex::encode(chunk);
        wire.send(&Answer::Data { hex })?;
    }
    wire.send(&Answer::Sent)
}
