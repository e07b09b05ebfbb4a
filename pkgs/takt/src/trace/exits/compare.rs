//! Two counts side by side. Traces differ in length, so it is rates that are compared.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use takt_model::versioned::Versioned;

use super::{Exits, per_second};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub total: Change,
    pub reasons: Vec<Change>,
    /// Events by the name of their task, as ids differ from run to run.
    pub tasks: Vec<Change>,
    pub before: Exits,
    pub after: Exits,
}

impl Versioned for Comparison {
    const FORMAT: &'static str = "takt-exits-comparison";
    const VERSION: u64 = 1;
}

/// Each pair is before and after.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub name: String,
    pub count: [u64; 2],
    pub per_second: [Option<f64>; 2],
    /// Of the rate. `None` for what did not happen before.
    pub change_percent: Option<f64>,
}

impl Comparison {
    pub fn between(before: Exits, after: Exits) -> Self {
        let sides = [&before, &after];
        let change = |(name, count): (&str, [u64; 2])| {
            let rates = [0, 1].map(|side| per_second(count[side], sides[side].duration_s));
            let known = rates[0].filter(|before| *before > 0.0).zip(rates[1]);
            Change {
                name: name.to_owned(),
                count,
                per_second: rates,
                change_percent: known.map(|(before, after)| (after / before - 1.0) * 100.0),
            }
        };
        let changes = |counts_of: fn(&Exits) -> Vec<(&str, u64)>| {
            let mut by_name = BTreeMap::<&str, [u64; 2]>::new();
            for (side, exits) in sides.into_iter().enumerate() {
                for (name, count) in counts_of(exits) {
                    by_name.entry(name).or_default()[side] += count;
                }
            }
            let mut changes: Vec<_> = by_name.into_iter().map(change).collect();
            changes.sort_by_key(|it| Reverse(it.count[0].max(it.count[1])));
            changes
        };
        Self {
            total: change(("all", [before.total, after.total])),
            reasons: changes(|it| it.details.iter().map(|it| (&*it.name, it.count)).collect()),
            tasks: changes(|it| it.tasks.iter().map(|it| (&*it.name, it.events)).collect()),
            before,
            after,
        }
    }
}
