//! `takt switch`.

use std::path::PathBuf;

use anyhow::Result;
use takt_sys::{Machine, state};

use crate::lifecycle::switch;

/// Applies a new plan's live part, and names what must wait. nixos-rebuild runs this.
#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// switch-to-configuration's action; only `switch` and `test` change anything
    action: String,
}

pub(super) fn run(args: Args) -> Result<bool> {
    switch::before_switch(
        &Machine::live(),
        &state::read_plan(&args.plan)?,
        &args.action,
    )
}
