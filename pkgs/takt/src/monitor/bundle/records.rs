//! Trials and runs, without the words that they quote from checks, tools and guests.

use anyhow::Result;
use serde_json::{Value, json};
use takt_sys::Machine;
use takt_sys::history::History;
use takt_sys::run_order::{self, StoredRun};

use crate::monitor::runs;

const NEWEST_RUNS: usize = 20;
/// The texts of a report that takt chose itself.
const OWN_TEXTS: [&str; 6] = [
    "verdict",
    "tool",
    "guest",
    "started_at",
    "loads",
    "plan_sha256",
];

/// takt begins a reason in its own words, and quotes after a colon or in brackets.
fn gist(reason: &str, finding_ids: &[String]) -> Value {
    let is_named = |id: &&String| reason.contains(&format!("{id}: expected"));
    json!({
        "reason": reason.split([':', '(']).next().unwrap_or_default().trim(),
        "findings": finding_ids.iter().filter(is_named).collect::<Vec<_>>(),
    })
}

pub(super) fn trials(machine: &Machine, finding_ids: &[String]) -> Result<String> {
    let history = History::read(machine);
    let trials = history.trials.iter().map(|trial| {
        let reasons = trial.reasons.iter().map(|it| gist(it, finding_ids));
        json!({
            "number": trial.number,
            "generation": trial.generation,
            "started_at": trial.started_at,
            "verdict": trial.verdict,
            "reasons": reasons.collect::<Vec<_>>(),
            "runs": trial.runs,
            "emulated": trial.emulated,
            "fell_back_to": trial.fell_back_to,
        })
    });
    let all = json!({"trials": trials.collect::<Vec<_>>(), "unreadable": history.damage.len()});
    Ok(format!("{all:#}\n"))
}

/// Whether anything is left.
fn keep_figures(value: &mut Value) -> bool {
    match value {
        Value::String(_) => return false,
        Value::Array(items) => {
            items.retain_mut(keep_figures);
            return !items.is_empty();
        }
        Value::Object(fields) => {
            fields.retain(|key, field| OWN_TEXTS.contains(&key.as_str()) || keep_figures(field));
        }
        _ => {}
    }
    true
}

pub(super) fn runs(machine: &Machine, finding_ids: &[String]) -> Result<String> {
    let stored = run_order::list(machine)?;
    let figures = |item: &StoredRun| -> Result<Value> {
        let run = takt_sys::runs::read(&item.path)?;
        let mut report = serde_json::to_value(runs::judge(&run)?)?;
        keep_figures(&mut report);
        let mut unmet = run.unmet_findings();
        let is_known = |id: &str| finding_ids.iter().any(|it| it == id);
        unmet.retain(|id| is_known(id.trim_start_matches("after.")));
        report["unmet_findings"] = json!(unmet);
        report["interrupted"] = json!(run.interruption.is_some());
        Ok(report)
    };
    let newest: Vec<_> = stored.iter().rev().take(NEWEST_RUNS).map(figures).collect();
    let all = json!({
        "stored": stored.len(),
        "unreadable": newest.iter().filter(|it| it.is_err()).count(),
        "newest": newest.iter().flatten().collect::<Vec<_>>(),
    });
    Ok(format!("{all:#}\n"))
}
