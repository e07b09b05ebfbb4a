//! `takt diff`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use takt_model::diff::Diff;
use takt_model::plan::Plan;
use takt_model::versioned::Versioned;
use takt_sys::state::{self, RunState, plan_of};
use takt_sys::{Machine, nixos};

use super::output::Output;
use crate::lifecycle::status::next_system;
use crate::lifecycle::update::kind::Update;

/// Shows what differs between two plans, which kind of update that is, and how long it holds the plant.
#[derive(clap::Args)]
pub(super) struct Args {
    /// OLD and NEW, each a plan.json or a system such as ./result. Without OLD, the active
    /// plan; without NEW, the system that boots next
    #[arg(value_name = "PLAN", num_args = 0..=2)]
    plans: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Comparison {
    #[serde(flatten)]
    plans: Diff,
    /// `None` for a bare plan, which does not show all of its system.
    update: Option<Update>,
}

impl Versioned for Comparison {
    const FORMAT: &'static str = Diff::FORMAT;
    const VERSION: u64 = Diff::VERSION;
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.update {
            // The plans' own advice is a reboot, or a restart with no probation.
            Some(update @ Update::Program { .. }) => {
                (self.plans.changes.iter()).try_for_each(|change| writeln!(out, "{change}"))?;
                update.fmt(out)
            }
            Some(update) => write!(out, "{}{update}", self.plans),
            None => self.plans.fmt(out),
        }
    }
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
    let (old, old_plan) = match args.plans.as_slice() {
        [old, _] => (old.clone(), read(old)?),
        _ => {
            let active = RunState::of(&machine).require_active_plan()?;
            (nixos::in_service(&machine)?.system, active)
        }
    };
    let new = match args.plans.last() {
        Some(new) => new.clone(),
        None => next_system(&machine, &old_plan)?.system,
    };
    let plans = Diff::between(&old_plan, &read(&new)?)?;
    let of_systems = || {
        Update::between(
            &machine,
            &old.canonicalize()?,
            &old_plan,
            &new.canonicalize()?,
        )
    };
    let update = (old.is_dir() && new.is_dir())
        .then(of_systems)
        .transpose()?;
    args.output.print(&Comparison { plans, update })?;
    Ok(true)
}
