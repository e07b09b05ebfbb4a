//! Receiving without a system call. A thread that spins in `recv` keeps taking the lock under which
//! a frame is queued, and on PREEMPT_RT then goes to sleep on it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::Result;
use socket2::Socket;
use takt_channel::memory::Memory;
use takt_channel::ring::Words;
use takt_sys::port;

/// One for each frame that can be out.
const SLOTS: usize = 256;
const SLOT_WORDS: usize = 64;
/// In a slot's `tpacket_hdr`. The status is 0 while the slot is the kernel's.
const STATUS_AT: usize = 0;
const FRAME_OFFSET_AT: usize = 4;

pub(crate) struct Ring {
    memory: Memory,
    next: usize,
}

impl Ring {
    pub(crate) fn of(socket: &Socket) -> Result<Self> {
        port::receive_into_ring(socket, SLOTS as u32, 4 * SLOT_WORDS as u32)?;
        let memory = Memory::map_ring(socket, 4 * SLOT_WORDS * SLOTS)?;
        Ok(Self { memory, next: 0 })
    }

    /// Fills `frame` with the beginning of the next one, if that has come.
    pub(crate) fn take(&mut self, frame: &mut [u8]) -> bool {
        let slot = self.next * SLOT_WORDS;
        if self.memory.load(slot + STATUS_AT, Acquire) == 0 {
            return false;
        }
        let offset = self.memory.load(slot + FRAME_OFFSET_AT, Relaxed) as u16;
        for (at, byte) in (usize::from(offset)..).zip(frame) {
            *byte = self.memory.load(slot + at / 4, Relaxed).to_le_bytes()[at % 4];
        }
        self.memory.store(slot + STATUS_AT, 0, Release);
        self.next = (self.next + 1) % SLOTS;
        true
    }
}
