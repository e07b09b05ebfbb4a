//! One end of the two rings. Nothing here blocks, allocates or makes a system call.
//!
//! The peer may write any word at any time. So each is read once and checked, and the geometry
//! and our own counts are private copies.

use std::fmt;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::layout::{GUEST, Geometry, HOST, Side, WORD_BYTES};

/// Shared memory. The model checker brings its own.
pub trait Words {
    fn load(&self, at: usize, order: Ordering) -> u32;
    fn store(&self, at: usize, value: u32, order: Ordering);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The message was not sent, and nothing was overwritten.
    Full,
    TooLong {
        max_bytes: usize,
    },
    /// The peer broke the layout. What was damaged has been dropped.
    Damaged,
    /// The guest's QEMU is not running.
    Down,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => out.write_str("the ring is full; the guest's program is not reading"),
            Self::TooLong { max_bytes } => write!(
                out,
                "a message holds at most {max_bytes} bytes; raise the guest's channel.maxMessageBytes"
            ),
            Self::Damaged => out.write_str(
                "the guest has damaged the channel's memory; restart its program, or the guest",
            ),
            Self::Down => out.write_str("the guest is not running"),
        }
    }
}

impl std::error::Error for Error {}

pub struct End<W> {
    words: W,
    geometry: Geometry,
    own: Side,
    peer: Side,
    session: u32,
    peer_session: u32,
    sent: u32,
    taken: u32,
    /// Slots that are known to be free. Asking the peer costs a cache miss, so it is done at 0.
    room: u32,
}

impl<W: Words> End<W> {
    /// Goes on where the last program on this side ended, and drops what was sent to that one.
    pub fn open(words: W, geometry: Geometry, own: Side) -> Self {
        let peer = if own == HOST { GUEST } else { HOST };
        let end = Self {
            session: words.load(own.session_at, Acquire).wrapping_add(1).max(1),
            peer_session: words.load(peer.session_at, Acquire),
            sent: words.load(own.sent_at, Acquire),
            taken: words.load(peer.sent_at, Acquire),
            room: 0,
            words,
            geometry,
            own,
            peer,
        };
        end.publish();
        end
    }

    /// Writes all that is ours, which also mends it. The session comes last: what a peer sends
    /// once it has seen that is not dropped.
    fn publish(&self) {
        if self.own == HOST {
            write_header(&self.words, self.geometry);
        }
        self.words.store(self.own.sent_at, self.sent, Release);
        self.words.store(self.own.taken_at, self.taken, Release);
        self.words.store(self.own.session_at, self.session, Release);
    }

    fn damaged(&self) -> Error {
        self.publish();
        Error::Damaged
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Whether a program has ever opened the other end. It may have ended since.
    pub fn has_peer(&self) -> bool {
        self.words.load(self.peer.session_at, Acquire) != 0
    }

    /// True once if a program has opened the other end since the last call, or since `open`.
    pub fn peer_restarted(&mut self) -> bool {
        let session = self.words.load(self.peer.session_at, Acquire);
        std::mem::replace(&mut self.peer_session, session) != session
    }

    /// How many of our messages the peer has yet to take.
    pub fn waiting(&self) -> Result<u32, Error> {
        let waiting = (self.sent).wrapping_sub(self.words.load(self.peer.taken_at, Acquire));
        if waiting > self.geometry.slots() {
            return Err(self.damaged());
        }
        Ok(waiting)
    }

    pub fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        let max_bytes = self.geometry.max_message_bytes();
        if message.len() > max_bytes {
            return Err(Error::TooLong { max_bytes });
        }
        if self.room == 0 {
            self.room = self.geometry.slots() - self.waiting()?;
        }
        self.room = self.room.checked_sub(1).ok_or(Error::Full)?;
        let slot_at = self.geometry.slot_at(self.own, self.sent);
        self.words.store(slot_at, message.len() as u32, Relaxed);
        write_bytes(&self.words, slot_at + 1, message);
        self.sent = self.sent.wrapping_add(1);
        self.words.store(self.own.sent_at, self.sent, Release);
        Ok(())
    }

    /// Copies the next message into `buffer`. One that does not fit there is dropped.
    pub fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> Result<Option<&'a [u8]>, Error> {
        let peer_sent = self.words.load(self.peer.sent_at, Acquire);
        if peer_sent == self.taken {
            return Ok(None);
        }
        if peer_sent.wrapping_sub(self.taken) > self.geometry.slots() {
            self.taken = peer_sent;
            return Err(self.damaged());
        }
        let slot_at = self.geometry.slot_at(self.peer, self.taken);
        self.taken = self.taken.wrapping_add(1);
        let length = self.words.load(slot_at, Relaxed) as usize;
        if length > self.geometry.max_message_bytes() {
            return Err(self.damaged());
        }
        let max_bytes = buffer.len();
        let message = buffer.get_mut(..length).map(|message| {
            read_bytes(&self.words, slot_at + 1, message);
            &*message
        });
        self.words.store(self.own.taken_at, self.taken, Release);
        message.map(Some).ok_or(Error::TooLong { max_bytes })
    }
}

fn write_bytes(words: &impl Words, start: usize, bytes: &[u8]) {
    let (whole, rest) = bytes.as_chunks::<WORD_BYTES>();
    for (at, word) in (start..).zip(whole) {
        words.store(at, u32::from_le_bytes(*word), Relaxed);
    }
    if !rest.is_empty() {
        let mut word = [0; WORD_BYTES];
        word[..rest.len()].copy_from_slice(rest);
        words.store(start + whole.len(), u32::from_le_bytes(word), Relaxed);
    }
}

fn read_bytes(words: &impl Words, start: usize, bytes: &mut [u8]) {
    let (whole, rest) = bytes.as_chunks_mut::<WORD_BYTES>();
    for (at, word) in (start..).zip(&mut *whole) {
        *word = words.load(at, Relaxed).to_le_bytes();
    }
    if !rest.is_empty() {
        let word = words.load(start + whole.len(), Relaxed).to_le_bytes();
        rest.copy_from_slice(&word[..rest.len()]);
    }
}

pub fn write_header(words: &impl Words, geometry: Geometry) {
    // The magic comes last.
    for (at, word) in geometry.header().into_iter().enumerate().rev() {
        words.store(at, word, Release);
    }
}
