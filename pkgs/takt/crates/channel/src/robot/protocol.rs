//! The controller's messages, as pkgs/takt-robot/protocol.h lays them out.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use takt_model::text::printable;

pub const JOINTS: usize = 6;
/// Thousandths of a degree.
pub type Angles = [i32; JOINTS];

const COMMAND_MAGIC: u32 = u32::from_le_bytes(*b"TKRC");
const STATUS_MAGIC: u32 = u32::from_le_bytes(*b"TKRS");
const VERSION: u32 = 1;
const STATUS_BYTES: usize = 172;
const NAME_BYTES: usize = 16;
const NOT_COUNTED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Enable(Angles),
    Move { to: Angles, speed_deg_s: u32 },
    KeepMoving,
    Hold,
    Off,
    Probe,
}

impl Command {
    /// `seen` is the newest status, by which the controller knows that the command is recent.
    pub fn to_bytes(self, sequence: u32, seen: &Status) -> Vec<u8> {
        let (kind, speed_deg_s, targets) = match self {
            Self::Enable(at) => (1, 0, at),
            Self::Move { to, speed_deg_s } => (2, speed_deg_s, to),
            Self::KeepMoving => (3, 0, Angles::default()),
            Self::Hold => (4, 0, Angles::default()),
            Self::Off => (5, 0, Angles::default()),
            Self::Probe => (6, 0, Angles::default()),
        };
        let head = [COMMAND_MAGIC, VERSION, kind, sequence];
        let words = head
            .into_iter()
            .chain([seen.start_id, seen.now_ms, speed_deg_s]);
        let words = words.chain(targets.map(i32::cast_unsigned));
        words.flat_map(u32::to_le_bytes).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Off,
    Holding,
    Moving,
    Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Started,
    Commanded,
    Arrived,
    CommandsStopped,
    BadCommand,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Done,
    Malformed,
    Stale,
    BeyondLimits,
    WrongState,
}

/// A guest wrote it, so its numbers can be anything.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub start_id: u32,
    pub now_ms: u32,
    pub sequence: u32,
    pub answer: Answer,
    pub state: State,
    pub cause: Cause,
    pub driver_errno: i32,
    pub cycle_us: u32,
    pub priority: u32,
    pub overruns: u32,
    pub mode_switches: Option<u32>,
    pub position: Angles,
    pub pulses_ns: [u32; JOINTS],
    pub speed_deg_s: u32,
    pub hold_after_ms: u32,
    pub min: Angles,
    pub max: Angles,
    /// Safe to print.
    pub driver: String,
}

impl Status {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        use {Answer::*, Cause::*, State::*};
        let (words, _) = bytes.as_chunks();
        let mut words = words.iter().copied().map(u32::from_le_bytes);
        let mut next = || words.next().unwrap_or(0);
        ensure!(
            next() == STATUS_MAGIC,
            "the program on the channel is not takt-robot"
        );
        ensure!(
            next() == VERSION && bytes.len() == STATUS_BYTES,
            "the controller speaks another version than {VERSION}; use the takt that it was built with"
        );
        let name = bytes[STATUS_BYTES - NAME_BYTES..]
            .split(|&byte| byte == 0)
            .next();
        Ok(Self {
            start_id: next(),
            now_ms: next(),
            sequence: next(),
            answer: nth(next(), &[Done, Malformed, Stale, BeyondLimits, WrongState])?,
            state: nth(next(), &[Off, Holding, Moving, Fault])?,
            cause: nth(
                next(),
                &[Started, Commanded, Arrived, CommandsStopped, BadCommand],
            )?,
            driver_errno: next().cast_signed(),
            cycle_us: next(),
            priority: next(),
            overruns: next(),
            mode_switches: Some(next()).filter(|&count| count != NOT_COUNTED),
            position: std::array::from_fn(|_| next().cast_signed()),
            pulses_ns: std::array::from_fn(|_| next()),
            speed_deg_s: next(),
            hold_after_ms: next(),
            min: std::array::from_fn(|_| next().cast_signed()),
            max: std::array::from_fn(|_| next().cast_signed()),
            driver: printable(&String::from_utf8_lossy(name.unwrap_or_default())),
        })
    }
}

fn nth<T: Copy>(code: u32, meanings: &[T]) -> Result<T> {
    let meaning = meanings.get(code as usize).copied();
    meaning.with_context(|| format!("the controller's status is damaged: it has the code {code}"))
}
