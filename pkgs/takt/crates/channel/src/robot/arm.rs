//! Commanding the controller, one command at a time. Nothing is ever sent again after a restart
//! or a hold: whether the arm may go on is for a person to say.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::angles::{Targets, degrees};
use super::protocol::{Angles, Answer, Cause, Command, JOINTS, State, Status};
use crate::Link;

/// The controller reports every 10 ms; systemd restarts it after 1 s.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// A guest can write faster than this reads.
const MAX_BACKLOG: usize = 1 << 16;

pub struct Arm<'a> {
    link: Link,
    status: Status,
    sequence: u32,
    stop: &'a AtomicBool,
}

impl<'a> Arm<'a> {
    /// Only listens, so that a program that is not the controller gets nothing.
    pub fn connect(mut link: Link, stop: &'a AtomicBool) -> Result<Self> {
        let first = link.receive_within(PATIENCE)?.context(
            "no controller answers; it starts only once 'takt status' shows its guest as released, \
             and 'journalctl -u takt-robot' in the guest says why it ended",
        )?;
        let status = Status::from_bytes(first)?;
        // Unlike those of a predecessor, whose last command may still be on its way.
        let sequence = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u32;
        Ok(Self {
            link,
            status,
            sequence,
            stop,
        })
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Takes in the next status, if one comes in time.
    pub fn listen(&mut self, patience: Duration) -> Result<bool> {
        let message = self.link.receive_within(patience);
        let Some(bytes) = message.context("the arm's state is unknown")? else {
            return Ok(false);
        };
        let status = Status::from_bytes(bytes)?;
        let before = std::mem::replace(&mut self.status, status);
        ensure!(
            self.status.start_id == before.start_id,
            "the controller has restarted, and goes on with no move"
        );
        if self.status.state == State::Fault {
            match self.status.driver_errno {
                libc::ESTALE => bail!("the output hardware was reset, so its pulses are off"),
                errno => bail!("the output failed: {}", io::Error::from_raw_os_error(errno)),
            }
        }
        Ok(true)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        for _ in 0..MAX_BACKLOG {
            if !self.listen(Duration::ZERO)? {
                break;
            }
        }
        Ok(())
    }

    /// Waits for a status that is newer than all that lie in the ring.
    fn refresh(&mut self) -> Result<()> {
        self.catch_up()?;
        self.hear()
    }

    fn hear(&mut self) -> Result<()> {
        ensure!(self.listen(PATIENCE)?, "the controller has gone silent");
        Ok(())
    }

    /// The next command, ready to send.
    pub fn draft(&mut self, command: Command) -> Vec<u8> {
        self.sequence = self.sequence.wrapping_add(1);
        command.to_bytes(self.sequence, &self.status)
    }

    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        self.link.send(message).context("cannot send a command")
    }

    /// Whether the last command has been carried out. An error if it was refused.
    pub fn is_answered(&self) -> Result<bool> {
        if self.status.sequence != self.sequence {
            return Ok(false);
        }
        let cause = match self.status.answer {
            Answer::Done => return Ok(true),
            Answer::Malformed => "it does not know it",
            Answer::Stale => "it came too late to be trusted",
            Answer::BeyondLimits => "it is beyond a limit",
            Answer::WrongState => "the arm is not in the state for it",
        };
        bail!("the controller refused the command, as {cause}")
    }

    fn ask(&mut self, command: Command) -> Result<()> {
        self.refresh()?;
        ensure!(
            command == Command::Hold || !self.is_stopped(),
            "stopped by a signal"
        );
        let (message, sent) = (self.draft(command), Instant::now());
        self.send(&message)?;
        // What has arrived counts even if this program was itself held up.
        while !self.is_answered()? {
            self.hear()?;
            self.catch_up()?;
            let is_in_time = sent.elapsed() < PATIENCE || self.is_answered()?;
            ensure!(is_in_time, "the controller does not answer");
        }
        Ok(())
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Ends a move, also one that a program before this one left.
    pub fn hold(&mut self) -> Result<()> {
        self.ask(Command::Hold)
    }

    pub fn switch_off(&mut self) -> Result<()> {
        self.ask(Command::Off)
    }

    pub fn check_enable(&self, at: Angles) -> Result<()> {
        ensure!(
            self.status.state == State::Off,
            "the pulses are on already; use 'takt robot move', which keeps to the speed limit"
        );
        self.check_limits(at.map(Some))
    }

    pub fn enable(&mut self, at: Angles) -> Result<()> {
        self.ask(Command::Enable(at))
    }

    pub fn check_enabled(&self) -> Result<()> {
        ensure!(
            self.status.state != State::Off,
            "the pulses are off, so the arm's position is unknown; give its six angles to \
             'takt robot enable' first"
        );
        Ok(())
    }

    /// The controller decides; this tells before anything has moved, and says which limit.
    pub fn check_move(&self, targets: Targets, speed_deg_s: Option<u32>) -> Result<()> {
        let most = self.status.speed_deg_s;
        if let Some(speed) = speed_deg_s.filter(|speed| !(1..=most).contains(speed)) {
            bail!("a speed of {speed}°/s is beyond the controller's limit; give 1 to {most}");
        }
        self.check_limits(targets)
    }

    fn check_limits(&self, targets: Targets) -> Result<()> {
        for (joint, target) in targets.into_iter().enumerate() {
            let (min, max) = (self.status.min[joint], self.status.max[joint]);
            if let Some(target) = target.filter(|it| !(min..=max).contains(it)) {
                let [target, min, max] = [target, min, max].map(degrees);
                let joint = joint + 1;
                bail!("{target}° is beyond the limits of joint {joint}; give {min}° to {max}°");
            }
        }
        Ok(())
    }

    /// Returns when the outputs have the targets. By default at the speed limit.
    pub fn move_to(&mut self, targets: Targets, speed_deg_s: Option<u32>) -> Result<()> {
        if self.status.state == State::Moving {
            self.hold()?;
        }
        let to: [i32; JOINTS] =
            std::array::from_fn(|joint| targets[joint].unwrap_or(self.status.position[joint]));
        let speed_deg_s = speed_deg_s.unwrap_or(self.status.speed_deg_s);
        self.ask(Command::Move { to, speed_deg_s })?;
        let mut kept_alive_ms = None;
        while self.status.state == State::Moving {
            if self.is_stopped() {
                self.hold()?;
                bail!("stopped by a signal; the arm holds");
            }
            // Paced by the controller's clock, so that a stalled guest's ring never fills.
            let now_ms = self.status.now_ms;
            if kept_alive_ms.is_none_or(|then_ms| now_ms.wrapping_sub(then_ms) >= 5) {
                kept_alive_ms = Some(now_ms);
                self.send(&Command::KeepMoving.to_bytes(self.sequence, &self.status))?;
            }
            self.hear()?;
            self.catch_up()?;
        }
        ensure!(
            self.status.cause != Cause::CommandsStopped,
            "the arm holds, as no command reached it for {} ms",
            self.status.hold_after_ms
        );
        ensure!(
            self.status.cause == Cause::Arrived && self.status.position == to,
            "the arm stopped short of its target"
        );
        Ok(())
    }

    /// Stays, and watches the controller meanwhile.
    pub fn wait(&mut self, time: Duration) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < time {
            ensure!(!self.is_stopped(), "stopped by a signal; the arm holds");
            self.hear()?;
        }
        Ok(())
    }
}
