//! The page that is handed over with a machine.

use anyhow::Result;
use askama::Template;
use serde_json::Value;
use takt_model::finding::Status;
use takt_model::run::Run;

use super::plot::Plot;
use super::{VERSION, charts, tables, without_hints};
use crate::acceptance::{Acceptance, guests_in, subject_of};
use crate::table::{Table, Tone};

/// Of a run's environment, what tells one machine from another.
const FACTS: [&str; 8] = [
    "Host name",
    "System",
    "Installation",
    "Computer",
    "Firmware",
    "Processor",
    "Host kernel",
    "takt",
];

#[derive(Template)]
#[template(path = "acceptance.html", config = "src/html/askama.toml")]
struct Page<'a> {
    acceptance: &'a Acceptance,
    is_emulated: bool,
    reasons: Vec<String>,
    identity: Table,
    results: Table,
    guests: Table,
    system: Table,
    parts: Vec<Part>,
}

/// One run.
struct Part {
    title: String,
    method: String,
    criteria: Table,
    unmet: Table,
    histogram: Option<Plot>,
    notes: Vec<String>,
}

pub fn of_acceptance(acceptance: &Acceptance) -> Result<String> {
    let mut identity = Table::of_words("identity", &[""; 0]);
    for (label, value) in acceptance.identity.labelled() {
        identity.add([label, value.map_or("", String::as_str)]);
    }
    let runs = acceptance.runs.iter().zip(&acceptance.records);
    let parts = runs.map(|(run, record)| {
        let mut unmet = tables::audit(Some(record));
        (unmet.rows).retain(|it| matches!(it.tone, Tone::Bad | Tone::Doubtful));
        Part {
            title: subject_of(record),
            method: takt_model::text::printable(&format!(
                "{} · {} · started {} · {}, SHA-256 {}",
                run.report.method(),
                super::loads_of(record),
                record.started_at,
                run.source.file_name(),
                run.source.sha256
            )),
            criteria: tables::criteria(&run.report, Some(record)),
            unmet,
            histogram: charts::histogram(&run.report),
            notes: without_hints(&run.report.notes),
        }
    });
    let page = Page {
        acceptance,
        is_emulated: acceptance.is_emulated(),
        reasons: without_hints(&acceptance.reasons),
        identity,
        results: acceptance.results(),
        guests: guests(&acceptance.records),
        system: system(&acceptance.records),
        parts: parts.collect(),
    };
    Ok(page.render()?)
}

fn guests(runs: &[Run]) -> Table {
    let columns = ["Guest", "Kind", "Kernel", "CPUs", "Memory", "Cards"];
    let mut table = Table::of_words("guests", &columns);
    let words = |list: &Value, word: fn(&Value) -> String| {
        Vec::from_iter(list.as_array().into_iter().flatten().map(word)).join(", ")
    };
    for (key, role) in [("guests", "real-time"), ("ordinary_guests", "not measured")] {
        for (name, guest) in guests_in(&runs[0], key) {
            let own = runs.iter().find(|it| it.guest == *name);
            let kernel = own.and_then(|it| it.environment.guest_kernel.clone());
            table.add([
                name.clone(),
                format!("{}, {role}", guest["flavor"].as_str().unwrap_or("unknown")),
                kernel.unwrap_or_default(),
                words(&guest["cpus"], Value::to_string),
                format!("{} MiB", guest["memory_mib"]),
                words(&guest["pci"], |card| {
                    let [id, address] = ["id", "address"].map(|it| card[it].as_str().unwrap_or(""));
                    format!("{id} at {address}")
                }),
            ]);
        }
    }
    table
}

fn system(runs: &[Run]) -> Table {
    let mut table = Table::of_words("system", &[""; 0]);
    for (label, value) in runs[0].environment.facts() {
        if FACTS.contains(&label) {
            table.add([label, &value]);
        }
    }
    let findings = || runs.iter().flat_map(|it| &it.findings);
    let passed = findings().filter(|it| it.status == Status::Pass).count();
    let open: usize = runs.iter().map(|it| it.unmet_findings().len()).sum();
    let audit = format!("{passed} checks passed and {open} did not, over all runs");
    table.add(["Audit of the tuning", &audit]);
    table
}
