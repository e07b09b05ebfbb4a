//! The measured cycle: one broadcast read in each period, and what becomes of it.

use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use socket2::Socket;

use super::ETHER_TYPE;

/// Ethernet's shortest, without its checksum.
const FRAME_BYTES: usize = 60;
const AT_SOURCE: usize = 6;
const AT_TYPE: usize = 12;
const AT_INDEX: usize = 17;
const AT_WORKING_COUNTER: usize = 27;
/// From the EtherType to the index: 13 bytes of datagrams, and the command BRD.
const HEAD: [u8; 5] = [ETHER_TYPE.to_be_bytes()[0], ETHER_TYPE as u8, 13, 0x10, 7];
/// Register 0, a slave's type, is a constant. Reading it acknowledges no event.
const AT_REGISTER: usize = 20;
const REGISTER_AND_LENGTH: [u8; 4] = [0, 0, 1, 0];
/// In the length's upper byte. A slave whose first port is closed sets it.
const CIRCULATING: u8 = 0x40;

/// After the last cycle, for the frames that are still out.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// For a first slave to answer.
const FIRST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// With the cycles that had passed unused before it.
    Sent {
        jitter: Duration,
        missed: u64,
    },
    Answered {
        round_trip: Duration,
        slaves: u16,
        is_late: bool,
    },
    Lost,
}

#[derive(Clone, Copy)]
struct Pending {
    sent: Instant,
    deadline: Instant,
}

/// Fills a frame in, if one has come. It does not wait.
pub type TakeFrame<'a> = Box<dyn FnMut(&mut [u8]) -> bool + 'a>;

pub struct Cycle<'a, Report> {
    /// With this it spins, and so sets no timer.
    pub polls: Option<TakeFrame<'a>>,
    socket: &'a Socket,
    frame: [u8; FRAME_BYTES],
    /// By a datagram's index. A frame that is still out when its index is needed again is lost.
    pending: [Option<Pending>; 256],
    has_slaves: bool,
    report: Report,
}

impl<'a, Report: FnMut(Event) -> Result<()>> Cycle<'a, Report> {
    /// An error from `report` ends the run.
    pub fn new(socket: &'a Socket, source: [u8; 6], report: Report) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let mut frame = [0; FRAME_BYTES];
        frame[..AT_SOURCE].fill(0xff);
        frame[AT_SOURCE..AT_TYPE].copy_from_slice(&source);
        frame[AT_TYPE..AT_INDEX].copy_from_slice(&HEAD);
        frame[AT_REGISTER..][..4].copy_from_slice(&REGISTER_AND_LENGTH);
        Ok(Self {
            polls: None,
            socket,
            frame,
            pending: [None; 256],
            has_slaves: false,
            report,
        })
    }

    /// Each of `count` cycles is sent or missed, unless it is stopped or no slave answers.
    pub fn run(
        mut self,
        period: Duration,
        count: u64,
        is_stopped: impl Fn() -> bool,
    ) -> Result<()> {
        let started = Instant::now();
        let (mut due, mut left) = (started + period, count);
        while left > 0 && !is_stopped() && (self.has_slaves || due <= started + period + FIRST_WAIT)
        {
            while self.receive(due)? {}
            let sent = Instant::now();
            let jitter = sent - due;
            let missed = ((jitter.as_nanos() / period.as_nanos()) as u64).min(left - 1);
            due += period.saturating_mul(u32::try_from(missed + 1)?);
            left -= missed + 1;
            self.send(Pending {
                sent,
                deadline: due,
            })?;
            (self.report)(Event::Sent { jitter, missed })?;
        }
        while self.pending.iter().any(Option::is_some) && self.receive(due + LAST_WAIT)? {}
        (self.pending.iter().flatten()).try_for_each(|_| (self.report)(Event::Lost))
    }

    fn send(&mut self, pending: Pending) -> Result<()> {
        let index = self.frame[AT_INDEX].wrapping_add(1);
        self.frame[AT_INDEX] = index;
        match self.socket.send(&self.frame) {
            // Without a link, the frame is lost like any other.
            Err(error) if !is_passing(&error) => return Err(error).context("cannot send a frame"),
            _ => {}
        }
        let unanswered = self.pending[usize::from(index)].replace(pending);
        unanswered.map_or(Ok(()), |_| (self.report)(Event::Lost))
    }

    /// Waits for one frame, and returns whether there is time for another.
    fn receive(&mut self, until: Instant) -> Result<bool> {
        let mut frame = [0; FRAME_BYTES];
        if let Some(has_taken) = &mut self.polls {
            let (has_come, now) = (has_taken(&mut frame), Instant::now());
            if has_come {
                self.take(&frame, now)?;
            }
            return Ok(now < until);
        }
        let timeout = until.saturating_duration_since(Instant::now()).try_into()?;
        match poll(
            &mut [PollFd::new(self.socket, PollFlags::IN)],
            Some(&timeout),
        ) {
            Ok(0) => return Ok(false),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let outcome = self.socket.read(&mut frame);
        let now = Instant::now();
        match outcome {
            Ok(_) => self.take(&frame, now)?,
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error).context("cannot receive a frame"),
        }
        Ok(now < until)
    }

    fn take(&mut self, frame: &[u8; FRAME_BYTES], now: Instant) -> Result<()> {
        ensure!(
            frame[AT_REGISTER + 3] & CIRCULATING == 0,
            "a slave's IN port has no link; plug each cable from an OUT port into an IN port"
        );
        ensure!(
            frame[AT_TYPE..AT_INDEX] == HEAD && frame[AT_REGISTER..][..4] == REGISTER_AND_LENGTH,
            "another master sends on this bus; stop it, since a bus takes only one"
        );
        let Some(pending) = self.pending[usize::from(frame[AT_INDEX])].take() else {
            return Ok(());
        };
        let slaves = u16::from_le_bytes([frame[AT_WORKING_COUNTER], frame[AT_WORKING_COUNTER + 1]]);
        self.has_slaves |= slaves > 0;
        (self.report)(Event::Answered {
            round_trip: now - pending.sent,
            slaves,
            is_late: now > pending.deadline,
        })
    }
}

fn is_passing(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NetworkDown)
        || error.raw_os_error() == Some(libc::ENOBUFS)
}
