//! Version 1 of the shared memory. Places are counted in little-endian 32-bit words.

use anyhow::{Result, ensure};

pub const MAGIC: u32 = u32::from_le_bytes(*b"TKCH");
pub const VERSION: u32 = 1;
pub const WORD_BYTES: usize = 4;

/// modules/host/guests/assertions/channel.nix has the same limits.
const MAX_SLOTS: u32 = 1 << 16;
const MAX_MESSAGE_BYTES: u32 = 1 << 16;
const MAX_RING_BYTES: usize = 16 << 20;

const CACHE_LINE_BYTES: usize = 64;
const PAGE_BYTES: usize = 4096;
const RINGS_AT: usize = 256;

/// The words that one side writes. Each has a pair of cache lines, since CPUs fetch them in pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// How often a program has opened this end; 0 if none has.
    pub session_at: usize,
    /// Counts of messages, which wrap.
    pub sent_at: usize,
    pub taken_at: usize,
    /// The ring that this side fills.
    ring: usize,
}

pub const HOST: Side = Side {
    session_at: 32,
    sent_at: 96,
    taken_at: 192,
    ring: 0,
};
pub const GUEST: Side = Side {
    session_at: 64,
    sent_at: 160,
    taken_at: 128,
    ring: 1,
};

/// The size of each of the two rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    slots: u32,
    max_message_bytes: u32,
}

impl Geometry {
    pub fn new(slots: u32, max_message_bytes: u32) -> Result<Self> {
        ensure!(
            slots.is_power_of_two() && slots <= MAX_SLOTS,
            "a ring's slots must be a power of two up to {MAX_SLOTS}, not {slots}"
        );
        ensure!(
            (1..=MAX_MESSAGE_BYTES).contains(&max_message_bytes),
            "the longest message must be from 1 to {MAX_MESSAGE_BYTES} bytes, not {max_message_bytes}"
        );
        ensure!(
            slots as usize * max_message_bytes as usize <= MAX_RING_BYTES,
            "{slots} messages of {max_message_bytes} bytes are more than a ring's {} MiB",
            MAX_RING_BYTES >> 20
        );
        Ok(Self {
            slots,
            max_message_bytes,
        })
    }

    pub fn slots(self) -> u32 {
        self.slots
    }

    pub fn max_message_bytes(self) -> usize {
        self.max_message_bytes as usize
    }

    /// The first words of the memory.
    pub fn header(self) -> [u32; 4] {
        [MAGIC, VERSION, self.slots, self.max_message_bytes]
    }

    /// A slot is the message's length, then the message.
    fn slot_words(self) -> usize {
        (WORD_BYTES + self.max_message_bytes()).next_multiple_of(CACHE_LINE_BYTES) / WORD_BYTES
    }

    /// Inside the memory for every `count`.
    pub fn slot_at(self, sender: Side, count: u32) -> usize {
        let slot = sender.ring * self.slots as usize + (count & (self.slots - 1)) as usize;
        RINGS_AT + slot * self.slot_words()
    }

    pub fn used_words(self) -> usize {
        RINGS_AT + 2 * self.slots as usize * self.slot_words()
    }

    /// A PCI device's memory is a power of two.
    pub fn memory_bytes(self) -> usize {
        (self.used_words() * WORD_BYTES)
            .next_power_of_two()
            .max(PAGE_BYTES)
    }
}
