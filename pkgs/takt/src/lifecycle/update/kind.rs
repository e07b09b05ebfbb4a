//! Which kind of update leads from one system to another, and how long it holds the plant.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use takt_model::diff::Diff;
use takt_model::plan::Plan;
use takt_model::text::printable;
use takt_sys::state::{DECLARED_PLAN, plan_of};
use takt_sys::way_back::WayBack;
use takt_sys::{Machine, nixos};

use super::sameness::Sameness;
use crate::bench;

/// The keys of a guest in the plan that a program update may change.
const PROGRAM_KEYS: [&str; 3] = ["runner", "control_services", "health"];

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Update {
    None,
    Program {
        guests: Vec<String>,
        probation_s: u32,
    },
    System {
        /// Why it is no program update.
        reason: String,
        /// Beyond the reboot itself.
        holds_plant_s: u64,
    },
}

/// The guests whose plans differ. An error names a change that is more than a program's.
fn changed_guests(old: &Plan, new: &Plan) -> Result<Vec<String>> {
    let mut guests = Vec::new();
    for change in Diff::between(old, new)?.changes {
        let key = change.key.split('.').nth(2).unwrap_or_default();
        // The trace slows the cycle, so a trial must measure it.
        let is_program = PROGRAM_KEYS.contains(&key) && !change.key.ends_with(".health.traces");
        let guest = (change.guest).filter(|it| is_program && new.guests.contains_key(it));
        guests.push(guest.with_context(|| format!("{} has changed", change.key))?);
    }
    Ok(guests)
}

/// The guests that a program update from `old`, running with `active`, to `new` is about.
pub fn program_guests(
    machine: &Machine,
    old: &Path,
    active: &Plan,
    new: &Path,
) -> Result<Vec<String>> {
    let (old_plan, new_plan) = (plan_of(machine, old)?, plan_of(machine, new)?);
    let mut guests = changed_guests(&old_plan, &new_plan)?;
    guests.extend(changed_guests(active, &new_plan)?);
    guests.sort();
    guests.dedup();
    ensure!(new_plan.gate.is_some(), "takt.gate.enable is off");

    for name in &guests {
        ensure!(
            new_plan.guest(name)?.health.iter().any(|it| it.heartbeat),
            "{name} has no heartbeat, which a probation needs"
        );
    }

    let parts_of = |system: &Path, plan: &Plan| -> Result<Vec<_>> {
        let plan_file = system.join(&DECLARED_PLAN[1..]).canonicalize()?;
        // Each specialisation is a system with a trial of its own.
        let children = nixos::specialisations(machine, system)
            .into_iter()
            .map(|it| it.1);
        let user_space = plan.guests.values().flat_map(|it| it.user_space.clone());
        Ok([plan_file]
            .into_iter()
            .chain(user_space)
            .chain(children)
            .collect())
    };
    let excused = parts_of(old, &old_plan)?
        .into_iter()
        .zip(parts_of(new, &new_plan)?);
    let mut sameness = Sameness::new(new.parent().unwrap_or(new), excused)?;
    for (before, after) in old_plan.guests.values().zip(new_plan.guests.values()) {
        sameness.ensure(&before.runner, &after.runner)?;
    }
    sameness.ensure(old, new)?;
    ensure!(!guests.is_empty(), "no guest has changed");
    Ok(guests)
}

impl Update {
    pub fn between(machine: &Machine, old: &Path, active: &Plan, new: &Path) -> Result<Self> {
        if old == new {
            return Ok(Self::None);
        }
        let plan = plan_of(machine, new)?;
        Ok(match program_guests(machine, old, active, new) {
            Ok(guests) => {
                let health = guests
                    .iter()
                    .filter_map(|it| plan.guests[it].health.as_ref());
                let probation_s = health.map(|it| it.probation.duration_s).max();
                Self::Program {
                    probation_s: probation_s.unwrap_or_default(),
                    guests,
                }
            }
            Err(reason) => {
                let trial =
                    (plan.gate.as_ref()).filter(|it| !WayBack::of(machine, it).is_kept(new));
                Self::System {
                    reason: format!("{reason:#}"),
                    holds_plant_s: trial.map_or(0, |it| {
                        let methods = plan
                            .guests
                            .values()
                            .flat_map(|guest| bench::trial_methods(guest, it.duration_s));
                        methods.map(|method| u64::from(method.duration_s)).sum()
                    }),
                }
            }
        })
    }
}

impl fmt::Display for Update {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Program {
                guests,
                probation_s,
            } => writeln!(
                out,
                "This is a program update. 'takt guest update' holds {} for one restart of the \
                 guest and a copy of its data. The plant runs during the probation of {probation_s} s.",
                guests.join(" and ")
            ),
            Self::System {
                reason,
                holds_plant_s,
            } => {
                let trial = match holds_plant_s {
                    0 => "no trial".into(),
                    _ => format!("a trial of {holds_plant_s} s"),
                };
                writeln!(
                    out,
                    "This is a system update, because {}. It holds the plant for a reboot, with {trial}.",
                    printable(reason)
                )
            }
        }
    }
}
