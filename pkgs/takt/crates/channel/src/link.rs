//! The host's end of a guest's channel, across restarts of the guest.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use takt_model::guest::Guest;
use takt_sys::Machine;
use takt_sys::state::RunState;

use crate::layout::{self, Geometry, HOST};
use crate::memory::Memory;
use crate::passing::{self, Lease, socket_of};
use crate::ring::{End, Error};

/// How often it asks the kernel whether the guest is still, or again, there.
const LOOK_EVERY: Duration = Duration::from_millis(10);
const SPIN: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

struct Connection {
    lease: Lease,
    end: End<Memory>,
}

impl Connection {
    fn to(socket: &Path) -> Result<Self> {
        let lease = Lease::take(socket, layout::VERSION)?;
        let geometry = Geometry::new(lease.slots, lease.max_message_bytes)?;
        let memory = Memory::map(&lease.memory, geometry.memory_bytes())?;
        let end = End::open(memory, geometry, HOST);
        Ok(Self { lease, end })
    }
}

/// One program at a time has it. While the guest is down, calls give [`Error::Down`]; once it is
/// back, they work again.
pub struct Link {
    socket: PathBuf,
    connection: Option<Connection>,
    looked: Instant,
    /// The guest has restarted, and its first program has not been reported yet.
    awaits_peer: bool,
    buffer: Vec<u8>,
}

impl Link {
    /// The channel of a guest of this machine.
    pub fn to_guest(name: &str) -> Result<Self> {
        let plan = RunState::of(&Machine::live()).require_active_plan()?;
        Self::open(name, plan.guest(name)?)
    }

    pub fn open(name: &str, guest: &Guest) -> Result<Self> {
        let folder = &crate::declared(name, guest)?.folder;
        Self::connect(&socket_of(folder, passing::RINGS))
    }

    /// Drops what the guest has sent so far.
    pub fn connect(socket: &Path) -> Result<Self> {
        let connection = Connection::to(socket)?;
        Ok(Self {
            socket: socket.to_owned(),
            buffer: vec![0; connection.end.geometry().max_message_bytes()],
            connection: Some(connection),
            looked: Instant::now(),
            awaits_peer: false,
        })
    }

    fn end(&mut self) -> Result<&mut End<Memory>, Error> {
        if self.looked.elapsed() >= LOOK_EVERY {
            self.look();
        }
        Ok(&mut self.connection.as_mut().ok_or(Error::Down)?.end)
    }

    fn look(&mut self) {
        self.connection.take_if(|it| it.lease.has_ended());
        if self.connection.is_none()
            && let Ok(connection) = Connection::to(&self.socket)
        {
            (self.buffer).resize(connection.end.geometry().max_message_bytes(), 0);
            self.connection = Some(connection);
            self.awaits_peer = true;
        }
        self.looked = Instant::now();
    }

    pub fn max_message_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Whether a program in the running guest has opened the channel; it may have ended since.
    /// What is sent before that is dropped.
    pub fn has_peer(&mut self) -> bool {
        self.end().is_ok_and(|end| end.has_peer())
    }

    /// True once for each program that opens the guest's end from now on. That program has
    /// dropped what its predecessor left unread.
    pub fn peer_restarted(&mut self) -> bool {
        let Ok(end) = self.end() else { return false };
        // In this order, a peer that comes between the two is reported only once.
        let (has_peer, has_restarted) = (end.has_peer(), end.peer_restarted());
        let is_new = has_restarted || (has_peer && self.awaits_peer);
        self.awaits_peer &= !is_new;
        is_new
    }

    /// How many messages the guest has yet to take.
    pub fn waiting(&mut self) -> Result<u32, Error> {
        self.end()?.waiting()
    }

    pub fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        self.end()?.send(message)
    }

    /// The next message, if there is one.
    pub fn receive(&mut self) -> Result<Option<&[u8]>, Error> {
        Ok(self.fill_buffer()?.map(|length| &self.buffer[..length]))
    }

    /// Spins at first, and then sleeps between looks, for at most a millisecond each time.
    pub fn receive_within(&mut self, patience: Duration) -> Result<Option<&[u8]>, Error> {
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            match self.fill_buffer()? {
                Some(length) => return Ok(Some(&self.buffer[..length])),
                None if waited >= patience => return Ok(None),
                None if waited < SPIN => std::hint::spin_loop(),
                None => std::thread::sleep((waited / 8).clamp(NAP, LONGEST_NAP)),
            }
        }
    }

    /// The ring comes first, so that a guest's last words are read before it counts as down.
    fn fill_buffer(&mut self) -> Result<Option<usize>, Error> {
        if let Some(connection) = &mut self.connection
            && let Some(message) = connection.end.receive(&mut self.buffer)?
        {
            return Ok(Some(message.len()));
        }
        self.end().map(|_| None)
    }
}
