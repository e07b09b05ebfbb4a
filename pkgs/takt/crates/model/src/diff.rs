//! What differs between two plans, and what it takes to get from one to the other.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::plan::Plan;
use crate::text::printable;
use crate::versioned::Versioned;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TakesEffect {
    Live,
    GuestRestart,
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The place in plan.json, such as `guests.plc.cpus`.
    pub key: String,
    pub old: Value,
    pub new: Value,
    pub takes_effect: TakesEffect,
    pub guest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diff {
    pub changes: Vec<Change>,
    pub needs_reboot: bool,
    /// The guests whose every change a restart would bring.
    pub guests_to_restart: BTreeSet<String>,
}

impl Versioned for Diff {
    const FORMAT: &'static str = "takt-diff";
    const VERSION: u64 = 1;
}

/// What is not known to need less needs a reboot.
fn takes_effect(path: &[&str]) -> TakesEffect {
    match path {
        ["live", ..] | ["guests", _, "latency", ..] => TakesEffect::Live,
        [
            "guests" | "ordinary_guests",
            _,
            "runner"
            | "flavor"
            | "vcpu_priority"
            | "control_services"
            | "core"
            | "console_login"
            | "host_network"
            | "first_start_files"
            | "needed_files"
            | "interfaces"
            | "shutdown"
            | "console_log_mib"
            | "idle"
            | "isolated_vcpus"
            | "channel"
            | "health"
            | "kernel_modules"
            | "ethercat"
            | "usb"
            | "tpm"
            | "screen_password_file"
            | "follows_host_clock"
            | "required_in_trials",
            ..,
        ]
        | ["ordinary_guests", _, "memory_mib"] => TakesEffect::GuestRestart,
        _ => TakesEffect::Reboot,
    }
}

fn compare(path: &[&str], old: &Value, new: &Value, changes: &mut Vec<Change>) {
    match (old, new) {
        _ if old == new => {}
        // The helper programs are no part of how the machine is tuned.
        _ if path == ["programs"] => {}
        // It changes only with the runner.
        _ if matches!(path, [_, _, "user_space"]) => {}
        (Value::Object(old_map), Value::Object(new_map)) => {
            for key in old_map
                .keys()
                .chain(new_map.keys())
                .collect::<BTreeSet<_>>()
            {
                compare(&[path, &[key]].concat(), &old[key], &new[key], changes);
            }
        }
        _ => changes.push(Change {
            key: path.join("."),
            old: old.clone(),
            new: new.clone(),
            takes_effect: takes_effect(path),
            guest: (path.get(1).filter(|_| path[0].ends_with("guests")))
                .map(|name| name.to_string()),
        }),
    }
}

impl Diff {
    pub fn between(old: &Plan, new: &Plan) -> anyhow::Result<Self> {
        let mut changes = Vec::new();
        let (old, new) = (serde_json::to_value(old)?, serde_json::to_value(new)?);
        compare(&[], &old, &new, &mut changes);
        changes.sort_by_key(|change| change.takes_effect);
        let guests_with = |need| -> BTreeSet<String> {
            let needing = changes.iter().filter(|it| it.takes_effect == need);
            needing.filter_map(|it| it.guest.clone()).collect()
        };
        Ok(Self {
            needs_reboot: changes
                .iter()
                .any(|it| it.takes_effect == TakesEffect::Reboot),
            guests_to_restart: &guests_with(TakesEffect::GuestRestart)
                - &guests_with(TakesEffect::Reboot),
            changes,
        })
    }
}

impl Plan {
    /// This plan, with all that `next` changes live.
    pub fn with_live_part_of(&self, next: &Plan) -> Plan {
        let mut merged = self.clone();
        merged.live = next.live.clone();
        for (name, guest) in &mut merged.guests {
            guest.latency = next.guests.get(name).map_or(guest.latency, |it| it.latency);
        }
        merged
    }
}

/// Of two lists of words, only the words that came and went.
fn words_changed(old: &Value, new: &Value) -> Option<String> {
    let (old, new) = (old.as_array()?, new.as_array()?);
    let mut words = Vec::new();
    for (sign, these, others) in [('-', old, new), ('+', new, old)] {
        for word in these.iter().filter(|word| !others.contains(word)) {
            words.push(format!("{sign}{}", word.as_str()?));
        }
    }
    Some(words.join(" ")).filter(|text| !text.is_empty())
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match (&self.old, &self.new) {
            (Value::Null, Value::Object(_)) => "added".into(),
            (Value::Object(_), Value::Null) => "removed".into(),
            (old, new) => words_changed(old, new).unwrap_or_else(|| format!("{old} -> {new}")),
        };
        let need = match self.takes_effect {
            TakesEffect::Live => "live",
            TakesEffect::GuestRestart => "guest restart",
            TakesEffect::Reboot => "reboot",
        };
        write!(
            out,
            "{need:<15}{}",
            printable(&format!("{}: {what}", self.key))
        )
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.changes.is_empty() {
            return writeln!(out, "The plans do not differ.");
        }
        for change in &self.changes {
            writeln!(out, "{change}")?;
        }
        if self.needs_reboot {
            return writeln!(out, "This needs a reboot.");
        }
        for name in &self.guests_to_restart {
            writeln!(out, "This needs a reboot, or 'takt guest restart {name}'.")?;
        }
        Ok(())
    }
}
