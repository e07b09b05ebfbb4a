//! The host's side of the talk with an agent. All that comes back is untrusted.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_agent::trace::protocol::{Answer, LateSample, TraceCommand, TraceRequest, monotonic_ns};
use takt_model::text::printable;
use takt_sys::tracefs::trace_cmd;
use takt_sys::wire::Wire;

const TICK: Duration = Duration::from_millis(20);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const CLOCK_READINGS: usize = 16;
/// NTP slews each of the two clocks by at most one part in 2000.
const DRIFT_ONE_IN: u64 = 1000;
/// The tools and the trace both cut times to microseconds.
const ROUNDING_NS: u64 = 2000;

/// When a late sample woke, by the host's clock.
#[derive(Clone, Copy, Debug)]
pub struct SampleTime {
    pub woke_ns: u64,
    /// To either side.
    pub uncertainty_ns: u64,
    /// The host's clock less the guest's.
    pub offset_ns: i64,
}

/// Each wait asks `keep_going` many times a second, and ends with its error.
pub struct Call {
    wire: Wire,
}

fn unexpected<T>() -> Result<T> {
    bail!("the agent answered something that was not asked")
}

impl Call {
    /// `wire` has carried the request.
    pub fn await_ready(wire: Wire, keep_going: impl FnMut() -> Result<()>) -> Result<Self> {
        let mut call = Self { wire };
        match call.answer(Instant::now() + ANSWER_TIMEOUT, keep_going)? {
            Answer::Ready => Ok(call),
            _ => unexpected(),
        }
    }

    fn answer(
        &mut self,
        deadline: Instant,
        mut keep_going: impl FnMut() -> Result<()>,
    ) -> Result<Answer> {
        loop {
            keep_going()?;
            ensure!(
                Instant::now() < deadline,
                "the guest did not answer in time"
            );
            match self
                .wire
                .poll(TICK)
                .context("the guest stopped answering")?
            {
                Some(Answer::Refused { reason }) => {
                    let reason: String = reason.chars().take(1000).collect();
                    bail!("the agent refused: {}", printable(&reason));
                }
                Some(answer) => return Ok(answer),
                None => {}
            }
        }
    }

    /// Starts the tools. `None` if they end with every sample on time.
    pub fn await_late_sample(
        &mut self,
        watch: &TraceRequest,
        keep_going: impl FnMut() -> Result<()>,
    ) -> Result<Option<LateSample>> {
        self.wire.send(&TraceCommand::Start {})?;
        let (started, duration) = (Instant::now(), Duration::from_secs(watch.duration_s.into()));
        match self.answer(
            started + duration + duration / 20 + ANSWER_TIMEOUT,
            keep_going,
        )? {
            Answer::Late(sample) if sample.vcpu < watch.vcpus => Ok(Some(sample)),
            Answer::OnTime => {
                // The tools end well on a signal too.
                ensure!(
                    started.elapsed() >= duration - duration / 100,
                    "the latency tool in the guest ended early"
                );
                Ok(None)
            }
            _ => unexpected(),
        }
    }

    /// The guest reads its clock between the question and the answer, so the quickest pair binds it best.
    pub fn locate(
        &mut self,
        sample: &LateSample,
        mut keep_going: impl FnMut() -> Result<()>,
    ) -> Result<SampleTime> {
        let mut moments = Vec::new();
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        for _ in 0..CLOCK_READINGS {
            let asked_ns = monotonic_ns();
            self.wire.send(&TraceCommand::ReadClock {})?;
            let Answer::Clock { now_ns } = self.answer(deadline, &mut keep_going)? else {
                return unexpected();
            };
            let half_trip_ns = (monotonic_ns() - asked_ns).div_ceil(2);
            let host_ns = asked_ns + half_trip_ns;
            let age_ns = now_ns
                .checked_sub(sample.woke_ns)
                .filter(|it| *it < host_ns);
            let age_ns = age_ns.context("the guest's clock does not agree with its sample")?;
            moments.push(SampleTime {
                woke_ns: host_ns - age_ns,
                uncertainty_ns: half_trip_ns + age_ns / DRIFT_ONE_IN + ROUNDING_NS,
                offset_ns: host_ns.wrapping_sub(now_ns).cast_signed(),
            });
        }
        let best = moments.into_iter().min_by_key(|it| it.uncertainty_ns);
        best.context("the guest's clock was not read")
    }

    pub fn fetch_recording(
        &mut self,
        offset_ns: i64,
        max_mib: usize,
        mut keep_going: impl FnMut() -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.wire.send(&TraceCommand::SendRecording { offset_ns })?;
        let deadline = Instant::now() + trace_cmd::TIMEOUT + ANSWER_TIMEOUT;
        let mut file = Vec::new();
        loop {
            let hex = match self.answer(deadline, &mut keep_going)? {
                Answer::Data { hex } => hex,
                Answer::Sent if file.starts_with(trace_cmd::FILE_MAGIC) => return Ok(file),
                _ => return unexpected(),
            };
            ensure!(
                file.len() + hex.len() / 2 <= max_mib << 20,
                "the guest sent more than {max_mib} MiB"
            );
            file.extend(hex::decode(hex).context("the guest's recording is damaged")?);
        }
    }

    /// Waits a little for the agent to clear up, so that it is free for the next call.
    pub fn hang_up(mut self) {
        self.wire.hang_up();
        let _ = self.wire.poll::<Answer>(Duration::from_secs(5));
    }
}
