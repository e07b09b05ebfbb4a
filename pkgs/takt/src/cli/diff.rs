//! `takt diff`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use takt_model::diff::Diff;
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::state::{self, RunState};

use super::output::Output;
use crate::lifecycle::status::{next_system, plan_of};

/// Shows what differs between two plans, and whether it needs a reboot or a guest restart.
#[derive(clap::Args)]
pub(super) struct Args {
    /// OLD and NEW, each a plan.json or a system such as ./result. Without OLD, the active
    /// plan; without NEW, the system that boots next
    #[arg(value_name = "PLAN", num_args = 0..=2)]
    plans: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let machine = Machine::live();
    let read = |path: &Path| -> Result<Plan> {
        if path.is_dir() {
            plan_of(&machine, &path.canonicalize()?)
        } else {
            state::read_plan(path)
        }
    };
    let old = match args.plans.as_slice() {
        [old, _] => read(old)?,
        _ => RunState::of(&machine).require_active_plan()?,
    };
    let new = match args.plans.last() {
        Some(new) => read(new)?,
        None => read(&next_system(&machine, &old)?.system)?,
    };
    args.output.print(&Diff::between(&old, &new)?)?;
    Ok(true)
}
