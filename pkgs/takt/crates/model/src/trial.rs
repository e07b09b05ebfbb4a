//! A trial boot and its outcome.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::is_default;
use crate::text::printable;
use crate::versioned::Versioned;

/// A NixOS system, with its number in the system profile if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    pub number: Option<u32>,
    pub system: PathBuf,
}

impl fmt::Display for Generation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            Some(number) => write!(out, "generation {number}"),
            None => write!(out, "{}", self.system.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    OnTrial,
    Kept,
    Rejected,
    /// The boot ended before the gate could decide.
    Interrupted,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::OnTrial => "on trial",
            Self::Kept => "kept",
            Self::Rejected => "rejected",
            Self::Interrupted => "interrupted",
        })
    }
}

/// A PC's board, firmware and processor.
pub type Identity = BTreeMap<String, String>;

/// An older takt reads it after a rollback. It skips new keys, but knows no new verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub number: u32,
    pub generation: Generation,
    /// `None`, like `started_at`, when the boot never reached the gate.
    pub boot_id: Option<String>,
    pub started_at: Option<String>,
    pub verdict: Outcome,
    pub reasons: Vec<String>,
    pub runs: Vec<PathBuf>,
    /// The host was itself a virtual machine.
    pub emulated: Option<bool>,
    pub fell_back_to: Option<Generation>,
    /// The PC that the verdict holds for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine: Option<Identity>,
    /// The system was kept before, on another PC, so this was no update.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_repeat: bool,
    /// Of a program update, which has a probation and no boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updated_guests: Vec<String>,
}

impl Versioned for Trial {
    const FORMAT: &'static str = "takt-trial";
    const VERSION: u64 = 1;
}

/// Where the gate stands in this boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateState {
    pub state: Outcome,
    pub detail: String,
    /// The trial's last part, in which the control services run.
    #[serde(default)]
    pub probation: bool,
    /// The system of a program update that is under way.
    #[serde(default)]
    pub update: Option<PathBuf>,
    /// How this PC differs from the one that kept the system, which runs here untried.
    #[serde(default)]
    pub other_machine: Option<String>,
}

impl GateState {
    pub fn new(state: Outcome, detail: &str) -> Self {
        Self {
            state,
            detail: printable(detail),
            probation: false,
            update: None,
            other_machine: None,
        }
    }
}

impl Versioned for GateState {
    const FORMAT: &'static str = "takt-gate-state";
    const VERSION: u64 = 1;
}
