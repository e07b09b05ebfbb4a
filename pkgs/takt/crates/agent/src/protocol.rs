//! What host and agent say to each other: one request a connection, one JSON object a line.
//! No request carries a command or a path.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use takt_model::cpu_set::MAX_CPUS;
use takt_model::run::{Method, Tool};

use crate::ethercat::batch::Batch;
use crate::job::Job;
pub use crate::status::{GuestDevice, GuestStatus};

/// Below 1024, so that only root in the guest can listen on it.
pub const PORT: u32 = 824;
/// The ports that only a privileged process can call from.
pub const PRIVILEGED_PORTS: std::ops::Range<u32> = 1..1024;

pub const MAX_DURATION_S: u32 = 48 * 3600;
const PERIODS_US: std::ops::RangeInclusive<u32> = 20..=1_000_000;
/// The kernel's `timerlat_min_period`.
const SHORTEST_TIMERLAT_PERIOD_US: u32 = 100;
/// At less, the cycle and the card's interrupts would leave the agent no time to report.
const SHORTEST_BUS_PERIOD_US: u32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Status {},
    /// Lets the guest's control services start. Answered with the status.
    Release {},
    /// Runs the tool on each of the first `vcpus` vCPUs. Hanging up ends it early.
    Bench {
        method: Method,
        vcpus: u32,
    },
    /// Times the bus on a fieldbus port, from one vCPU. Hanging up ends it early.
    Bus {
        method: Method,
        port: u8,
        vcpu: u32,
    },
    /// Keeps the guest busy until the host hangs up. Answered with `Loading`.
    Load {},
    /// Answered with the newest one's name and size, and then its data.
    CoreDump {},
    /// Samples until one is late. The talk goes on in `trace::protocol`.
    Trace {
        watch: crate::trace::protocol::TraceRequest,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    Status(GuestStatus),
    Stdout {
        vcpu: u32,
        text: String,
    },
    Stderr {
        vcpu: u32,
        text: String,
    },
    /// The worst case so far, of a tool whose output does not show it.
    Worst {
        vcpu: u32,
        max_us: u64,
    },
    Exited {
        vcpu: u32,
        code: Option<i32>,
    },
    Link {
        is_up: bool,
    },
    Bus(Batch),
    Loading,
    CoreDump {
        name: String,
        size_bytes: u64,
    },
    Data {
        hex: String,
    },
    Refused {
        reason: String,
    },
}

/// For a tool that is a program.
pub fn validate(method: &Method) -> Result<()> {
    ensure!(
        !method.tool.times_round_trips(),
        "{} is timed by takt itself, and is no program to run",
        method.tool.name()
    );
    validate_schedule(method)
}

pub fn validate_schedule(method: &Method) -> Result<()> {
    ensure!(
        (2..=MAX_DURATION_S).contains(&method.duration_s),
        "a benchmark lasts from 2 s to {} h, not {} s",
        MAX_DURATION_S / 3600,
        method.duration_s
    );
    validate_pace(method)
}

pub fn validate_pace(method: &Method) -> Result<()> {
    ensure!(
        PERIODS_US.contains(&method.period_us),
        "the period must be from {} to {} µs, not {}",
        PERIODS_US.start(),
        PERIODS_US.end(),
        method.period_us
    );
    ensure!(
        method.tool != Tool::Timerlat || method.period_us >= SHORTEST_TIMERLAT_PERIOD_US,
        "timerlat needs a period of at least {SHORTEST_TIMERLAT_PERIOD_US} µs, not {}",
        method.period_us
    );
    ensure!(
        method.tool != Tool::Ethercat || method.period_us >= SHORTEST_BUS_PERIOD_US,
        "ethercat needs a period of at least {SHORTEST_BUS_PERIOD_US} µs, not {}",
        method.period_us
    );
    ensure!(
        (1..=99).contains(&method.priority)
            || method.priority == 0 && matches!(method.tool, Tool::Oslat | Tool::Ethercat),
        "the priority must be from 1 to 99, not {}",
        method.priority
    );
    Ok(())
}

/// Also refuses what would hang the guest.
pub fn validate_for_guest(method: &Method, vcpus: u32) -> Result<()> {
    ensure!((1..MAX_CPUS).contains(&vcpus), "no guest has {vcpus} vCPUs");
    ensure!(
        method.tool != Tool::Oslat || method.priority == 0,
        "oslat never sleeps, so at a real-time priority on every vCPU it would hang the guest; \
         leave --priority out"
    );
    validate(method)
}

impl Request {
    /// What a request for tools runs, each with the vCPU that its replies name. All words are
    /// free of shell syntax.
    pub fn command_lines(&self) -> Option<Vec<(u32, Vec<String>)>> {
        match self {
            Self::Bench { method, vcpus } => Some(Job::in_guest(*method, *vcpus).command_lines()),
            _ => None,
        }
    }
}

/// The command that measures one vCPU.
pub fn command_line(method: &Method, vcpu: u32) -> Vec<String> {
    Job::in_guest(*method, 0).command_line(&[vcpu].into_iter().collect())
}
