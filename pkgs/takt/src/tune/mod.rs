//! The host's tunings. Each is observed, compared and set by one piece of code,
//! so that `apply` and `audit` cannot drift apart.

mod fair_server;
mod link_power;
mod live;
pub mod placement;
pub(crate) mod power;
mod resctrl;
pub(crate) mod setting;
mod starvation;
pub mod watch_loop;

use std::io;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use takt_model::finding::Finding;
use takt_model::plan::Plan;
use takt_model::versioned::Versioned;
use takt_sys::Machine;
use takt_sys::state::RunState;

use setting::{Knob, Setting};

/// What each knob held before takt first set it in this boot.
#[derive(Default, Serialize, Deserialize)]
struct Originals {
    values: Vec<(Knob, String)>,
}

impl Versioned for Originals {
    const FORMAT: &'static str = "takt-originals";
    const VERSION: u64 = 1;
}

const ORIGINALS_FILE: &str = "originals.json";

/// The findings on all that `apply` sets.
pub fn observe(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let wanted_settings = live::wanted_settings(machine, plan);
    let mut findings: Vec<_> = wanted_settings
        .settings
        .iter()
        .map(|it| it.observe(machine))
        .collect();
    findings.extend(wanted_settings.findings);
    findings.extend(fair_server::observe_workers(machine, plan));
    findings.push(placement::observe_irqs(machine, plan));
    findings.push(placement::observe_threads(machine, plan));
    findings
}

pub struct Applied {
    pub findings: Vec<Finding>,
    /// Why the kernel refused a write. The findings say whether it matters.
    pub refusals: Vec<anyhow::Error>,
    /// Knobs that an earlier plan set, and that did not take their original value back.
    pub unrestored: Vec<anyhow::Error>,
}

/// Sets all that the plan asks for, and gives back what only an earlier plan had set.
/// One refused knob does not keep the others from being set.
pub fn apply(machine: &Machine, plan: &Plan) -> Result<Applied> {
    let mut applied = set_knobs(machine, plan)?;
    applied
        .refusals
        .extend(fair_server::give_budgets(machine, plan));
    applied
        .refusals
        .extend(placement::clear_isolated_cpus(machine, plan));
    applied.findings = observe(machine, plan);
    Ok(applied)
}

/// Reads nothing back.
fn set_knobs(machine: &Machine, plan: &Plan) -> Result<Applied> {
    let state = RunState::of(machine);
    let mut refusals = Vec::from_iter(resctrl::mount_if_needed(machine, plan).err());
    let wanted = live::wanted_settings(machine, plan);
    let settings: Vec<_> = wanted.settings.iter().chain(&wanted.means).collect();
    let mut originals: Originals = state.load(ORIGINALS_FILE)?.unwrap_or_default();

    let mut unrestored = Vec::new();
    originals.values.retain(|(knob, value)| {
        settings.iter().any(|setting| setting.knob == *knob)
            || (knob.restore(machine, value))
                .map_err(|error| unrestored.push(error))
                .is_err()
    });
    for setting in &settings {
        let is_recorded = originals
            .values
            .iter()
            .any(|(knob, _)| *knob == setting.knob);
        if !is_recorded && let Ok(Some(value)) = setting.knob.read(machine) {
            originals.values.push((setting.knob.clone(), value));
        }
    }
    // Stored first, so that an apply that dies halfway can still be undone.
    state.store(ORIGINALS_FILE, &originals)?;

    let set = |setting: &Setting| setting.set(machine).err();
    refusals.extend(wanted.settings.iter().filter_map(set));
    // A means that the firmware forbids is no fault, since another may do.
    let is_forbidden = |error: &anyhow::Error| {
        (error.downcast_ref::<io::Error>())
            .is_some_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
    };
    refusals.extend((wanted.means.iter().filter_map(set)).filter(|it| !is_forbidden(it)));
    Ok(Applied {
        findings: Vec::new(),
        refusals,
        unrestored,
    })
}
