//! Collecting what an agent relays, within bounds that the guest cannot stretch.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_agent::protocol::Reply;
use takt_model::run::{Run, VcpuRun};
use takt_report::logs::live::Live;
use takt_sys::wire::Wire;

use crate::guest::client;

/// As stored. What four vCPUs print in the longest run, and still within what `report` reads.
pub(crate) const MAX_OUTPUT_BYTES: usize = 60 << 20;
/// How long the tools get for their summaries once they are told to stop.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// How much longer they get while those are still arriving: a thousand rows take most of a minute
/// on a serial console, for each vCPU.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// The same once they are told to stop, as somebody waits for that.
const STOP_TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Limits {
    /// The start of the run, which its times count from.
    pub started: Instant,
    /// For the tools to end in.
    pub timeout: Duration,
    /// Between two reports of progress. A guest that hangs keeps its connection open, and would
    /// otherwise be waited for until the end of the run.
    pub silence: Duration,
}

/// Adds to `run` until every tool has exited. `keep_going` is asked a few times a second,
/// and its error stops the tools. After an error, `run` holds all that had arrived.
pub fn collect(
    wire: &mut Wire,
    run: &mut Run,
    limits: Limits,
    mut keep_going: impl FnMut(&mut Run) -> Result<()>,
) -> Result<()> {
    let mut collector = Collector::new(run, limits);
    let (mut stop_reason, mut is_measuring) = (None, true);
    loop {
        // The time that a summary takes to arrive would look like a pause of the guest.
        if is_measuring {
            run.elapsed_s = limits.started.elapsed().as_secs_f64();
        }
        let mut tools = collector.tools.iter().flatten();
        is_measuring = tools.any(|tool| !tool.stdout.has_summary_begun());
        if collector.tools.iter().all(Option::is_none) {
            return stop_reason.map_or(Ok(()), Err);
        }
        if stop_reason.is_none()
            && let Err(reason) = keep_going(run)
        {
            stop_reason = Some(reason);
            wire.hang_up();
            let now = Instant::now();
            collector.deadline = collector.deadline.min(now + STOP_TIMEOUT);
            collector.last_deadline = collector.last_deadline.min(now + STOP_TRANSFER_TIMEOUT);
        }
        if let Err(error) = collector.step(wire, &mut run.vcpus) {
            return Err(stop_reason.unwrap_or(error));
        }
    }
}

/// The length of `text` inside a JSON string.
fn stored_bytes(text: &str) -> usize {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' | b'\x08' | b'\t' | b'\n' | b'\x0c' | b'\r' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    text.bytes().map(escaped).sum()
}

#[derive(Default)]
struct Streams {
    stdout: Live,
    stderr: Live,
    /// Since its last report, if it has made one and still measures. Only time spent listening counts, so that a
    /// busy or stopped takt does not blame the guest.
    silence: Option<Duration>,
}

struct Collector {
    limits: Limits,
    deadline: Instant,
    /// How far a summary that is still arriving can put it off.
    last_deadline: Instant,
    /// Beside the run's vCPUs; `None` where no tool runs.
    tools: Vec<Option<Streams>>,
    output_bytes: usize,
}

impl Collector {
    fn new(run: &mut Run, limits: Limits) -> Self {
        let start = |vcpu: &mut VcpuRun| {
            vcpu.exit_code = None;
            (!vcpu.command.is_empty()).then(Streams::default)
        };
        let tools = run.vcpus.iter_mut().map(start).collect();
        let texts = run.vcpus.iter().flat_map(|it| [&it.stdout, &it.stderr]);
        Self {
            limits,
            deadline: Instant::now() + limits.timeout,
            last_deadline: Instant::now() + limits.timeout + TRANSFER_TIMEOUT,
            tools,
            output_bytes: texts.map(|text| stored_bytes(text)).sum(),
        }
    }

    fn step(&mut self, wire: &mut Wire, vcpus: &mut [VcpuRun]) -> Result<()> {
        ensure!(
            Instant::now() < self.deadline,
            "the tool did not finish in time"
        );
        if let Some(reply) = wire.poll(TICK).context("the guest stopped answering")? {
            return self.take(reply, vcpus);
        }
        let tools = self.tools.iter_mut().flatten();
        for silence in tools.filter_map(|tool| tool.silence.as_mut()) {
            *silence += TICK;
            ensure!(
                *silence < self.limits.silence,
                "the tool has been silent for {} s; does the guest hang?",
                silence.as_secs()
            );
        }
        Ok(())
    }

    fn take(&mut self, reply: Reply, vcpus: &mut [VcpuRun]) -> Result<()> {
        let (Reply::Stdout { vcpu, .. }
        | Reply::Stderr { vcpu, .. }
        | Reply::Worst { vcpu, .. }
        | Reply::Exited { vcpu, .. }) = reply
        else {
            return Err(client::unexpected(&reply));
        };
        let stranger = || format!("the agent spoke of vCPU {vcpu}, where no tool runs");
        let index = vcpus.iter().position(|it| it.vcpu == vcpu);
        let index = index.with_context(stranger)?;
        let streams = self.tools[index].as_mut().with_context(stranger)?;
        let vcpu = &mut vcpus[index];
        let mut append = |kept: &mut String, live: &mut Live, text: String| {
            self.output_bytes += stored_bytes(&text);
            ensure!(
                self.output_bytes <= MAX_OUTPUT_BYTES,
                "the guest sent more than {} MiB",
                MAX_OUTPUT_BYTES >> 20
            );
            kept.push_str(&text);
            Ok(live.feed(&text))
        };
        let worst_us = match reply {
            Reply::Stdout { text, .. } => append(&mut vcpu.stdout, &mut streams.stdout, text)?,
            Reply::Stderr { text, .. } => append(&mut vcpu.stderr, &mut streams.stderr, text)?,
            Reply::Worst { max_us, .. } => Some(max_us as f64),
            Reply::Exited { code, .. } => {
                vcpu.exit_code = code;
                self.tools[index] = None;
                return Ok(());
            }
            other => return Err(client::unexpected(&other)),
        };
        let is_in_summary = streams.stdout.has_summary_begun();
        if is_in_summary {
            let next_row = (Instant::now() + self.limits.silence).min(self.last_deadline);
            self.deadline = self.deadline.max(next_row);
        }
        if let Some(worst_us) = worst_us {
            vcpu.note_worst(self.limits.started.elapsed().as_secs_f64(), worst_us);
        }
        if worst_us.is_some() || is_in_summary {
            let silence = std::mem::replace(
                &mut streams.silence,
                (!is_in_summary).then_some(Duration::ZERO),
            );
            let silences_s = silence.map(|it| it.as_secs_f64()).into_iter();
            vcpu.longest_silence_s = silences_s.chain(vcpu.longest_silence_s).reduce(f64::max);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_character_as_json_stores_it() {
        for text in ('\0'..='\u{2030}').map(String::from) {
            let quoted = serde_json::to_string(&text).unwrap();
            assert_eq!(stored_bytes(&text), quoted.len() - 2, "{quoted}");
        }
    }
}
