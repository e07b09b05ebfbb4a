//! Version 1 of the memory in which a guest shows that it works. Only the guest writes it: the
//! program through include/takt_health.h, and `takt heartbeat`. Places count 32-bit words.
//! That header has the whole layout, in bytes.

pub mod journal;

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use takt_model::health::{CycleTimes, LATENESS_BUCKETS, ServiceState};

use crate::memory::Memory;
use crate::passing::{HEALTH, Lease, socket_of};
use crate::ring::Words;

pub const VERSION: u32 = 1;
pub const MEMORY_BYTES: usize = 512 << 10;
const MAGIC: u32 = u32::from_le_bytes(*b"TKHL");

/// Odd while the program means to cycle.
pub const SESSION_AT: usize = 32;
pub const PID_AT: usize = 33;
pub const CYCLES_AT: usize = 34;
const OVERRUNS_AT: usize = 35;
const MAX_LATE_NS_AT: usize = 36;
const MAX_RUN_NS_AT: usize = 37;
const LATE_SUM_NS_AT: usize = 38;
const MISS_AT: usize = 39;
const BUCKETS_AT: usize = 48;
const RECENT_AT: usize = 2048;
const RECENT_CYCLES: u32 = 2048;

// The heartbeat has pages of its own, as it maps them uncached and the program does not.
pub const BEATS_AT: usize = 1024;
/// A session whose program has ended with its service.
pub const ENDED_SESSION_AT: usize = 1025;
pub const CORE_DUMPS_AT: usize = 1026;
/// The bits of an f32, inverted, so that fresh memory holds no number.
const CLOCK_OFFSET_AT: usize = 1040;
const SERVICES_AT: usize = 1536;
const MAX_SERVICES: usize = 512;
/// By their numbers in the memory.
const SERVICE_STATES: [ServiceState; 6] = [
    ServiceState::Unknown,
    ServiceState::Stopped,
    ServiceState::Starting,
    ServiceState::Running,
    ServiceState::Stopping,
    ServiceState::Failed,
];

pub fn write_header(words: &impl Words) {
    words.store(1, VERSION, Release);
    words.store(0, MAGIC, Release);
}

pub fn has_header(words: &impl Words) -> bool {
    [0, 1].map(|at| words.load(at, Acquire)) == [MAGIC, VERSION]
}

/// How far the guest's clock is ahead of the host's, if the guest says.
pub fn clock_offset_s(words: &impl Words) -> Option<f32> {
    Some(f32::from_bits(!words.load(CLOCK_OFFSET_AT, Acquire))).filter(|it| it.is_finite())
}

pub fn write_clock_offset(words: &impl Words, offset_s: Option<f32>) {
    words.store(
        CLOCK_OFFSET_AT,
        offset_s.map_or(0, |it| !it.to_bits()),
        Release,
    );
}

/// The memory stays readable after QEMU's end.
pub fn connect(folder: &Path) -> Result<Memory> {
    let lease = Lease::take(&socket_of(folder, HEALTH), VERSION)?;
    Memory::map(&lease.memory, MEMORY_BYTES)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub state: ServiceState,
    pub crashes: u16,
}

impl Service {
    /// `index` is its place among the guest's control services.
    pub fn read(words: &impl Words, index: usize) -> Self {
        let word = (index < MAX_SERVICES).then(|| words.load(SERVICES_AT + index, Acquire));
        let word = word.unwrap_or_default();
        let state = SERVICE_STATES.get(usize::from(word as u16));
        Self {
            state: state.copied().unwrap_or_default(),
            crashes: (word >> 16) as u16,
        }
    }

    pub fn write(self, words: &impl Words, index: usize) {
        let state = SERVICE_STATES.iter().position(|it| *it == self.state);
        let word = u32::from(self.crashes) << 16 | state.unwrap_or_default() as u32;
        if index < MAX_SERVICES {
            words.store(SERVICES_AT + index, word, Release);
        }
    }
}

/// Each word as it was read once. All counts wrap, and any value may be a lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub is_damaged: bool,
    pub beats: u32,
    pub core_dumps: u32,
    pub services: Vec<Service>,
    /// A program has begun to cycle, and has neither paused nor ended with its service.
    pub is_cycling: bool,
    pub overruns: u32,
    pub last_miss: CycleTimes,
    pub cycles: u32,
    pub max_late_ns: u32,
    pub max_run_ns: u32,
    pub late_sum_ns: u32,
    pub buckets: [u32; LATENESS_BUCKETS],
}

impl Reading {
    /// In the reverse of the order in which the program writes, so that no count is ahead of
    /// what it stands for.
    pub fn of(words: &impl Words, services: usize) -> Self {
        let word = |at| words.load(at, Acquire);
        let session = word(SESSION_AT);
        Self {
            beats: word(BEATS_AT),
            core_dumps: word(CORE_DUMPS_AT),
            services: (0..services).map(|it| Service::read(words, it)).collect(),
            is_cycling: session % 2 == 1 && session != word(ENDED_SESSION_AT),
            overruns: word(OVERRUNS_AT),
            last_miss: CycleTimes {
                number: word(MISS_AT),
                late_ns: word(MISS_AT + 1),
                run_ns: word(MISS_AT + 2),
            },
            cycles: word(CYCLES_AT),
            max_late_ns: word(MAX_LATE_NS_AT),
            max_run_ns: word(MAX_RUN_NS_AT),
            late_sum_ns: word(LATE_SUM_NS_AT),
            buckets: std::array::from_fn(|index| word(BUCKETS_AT + index)),
            is_damaged: !has_header(words),
        }
    }
}

/// Up to `count` cycles before the one numbered `end`, less those that are overwritten.
pub fn cycles_before(words: &impl Words, end: u32, count: u32) -> Vec<CycleTimes> {
    let read = |age| {
        let number = end.wrapping_sub(age);
        let at = RECENT_AT + 2 * (number % RECENT_CYCLES) as usize;
        CycleTimes {
            number,
            late_ns: words.load(at, Acquire),
            run_ns: words.load(at + 1, Acquire),
        }
    };
    let mut cycles: Vec<_> = (1..=count.min(end)).rev().map(read).collect();
    let next = words.load(CYCLES_AT, Acquire);
    cycles.retain(|it| (1..RECENT_CYCLES).contains(&next.wrapping_sub(it.number)));
    cycles
}
