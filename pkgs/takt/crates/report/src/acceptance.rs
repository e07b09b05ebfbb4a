//! One verdict on a whole machine, from the runs of its guests and buses.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;
use takt_model::identity::Identity;
use takt_model::run::{Run, Tool};
use takt_model::text::{EMULATED, printable};
use takt_model::versioned::Versioned;

use crate::compare::{MAX_BYTES, Repeat};
use crate::figures::{duration, number, stated, wrap};
use crate::table::Table;
use crate::{Report, Source, Verdict};

pub const MAX_RUNS: usize = 64;

#[derive(Serialize)]
pub struct Acceptance {
    pub verdict: Verdict,
    /// Empty for a pass, and only then.
    pub reasons: Vec<String>,
    #[serde(flatten)]
    pub identity: Identity,
    pub runs: Vec<Repeat>,
    /// In the same order, and without their tools' output.
    #[serde(skip)]
    pub(crate) records: Vec<Run>,
}

impl Versioned for Acceptance {
    const FORMAT: &'static str = "takt-acceptance";
    const VERSION: u64 = 1;
}

impl Acceptance {
    /// What `given` leaves open is taken from the first run.
    pub fn of(
        inputs: impl Iterator<Item = Result<(Source, Report, Run)>>,
        given: Identity,
    ) -> Result<Self> {
        let (mut runs, mut records, mut room_bytes) = (Vec::new(), Vec::new(), MAX_BYTES);
        for input in inputs {
            let (source, report, mut record) = input?;
            record.vcpus.clear();
            records.push(record);
            runs.push(Repeat::within(&mut room_bytes, source, report)?);
            ensure!(runs.len() <= MAX_RUNS, "give at most {MAX_RUNS} runs");
        }
        let first = records.first().context("give at least one run")?;
        let identity = given.or(first.environment.identity.clone().unwrap_or_default());
        let mut reasons = Vec::new();
        for (run, record) in runs.iter().zip(&records) {
            let own = run.report.reasons.iter();
            reasons.extend(own.map(|it| format!("{}: {it}", subject_of(record))));
        }
        reasons.extend(gaps_in(&records));
        let least = match reasons.is_empty() {
            true => Verdict::Pass,
            false => Verdict::Inconclusive,
        };
        Ok(Self {
            verdict: (runs.iter()).fold(least, |worst, it| worst.max(it.report.verdict)),
            reasons: reasons.iter().map(|it| printable(it)).collect(),
            identity,
            runs,
            records,
        })
    }

    pub(crate) fn is_emulated(&self) -> bool {
        self.records.iter().any(|it| it.emulated)
    }

    pub(crate) fn results(&self) -> Table {
        let columns = [
            "Measured",
            "For",
            "Mean, µs",
            "Worst, µs",
            "Limit, µs",
            "Result",
        ];
        let mut table = Table::of_figures("results", &columns);
        for (Repeat { report, .. }, record) in self.runs.iter().zip(&self.records) {
            let cells = [
                subject_of(record),
                stated(report.duration_s, duration),
                number(report.avg_us),
                number(report.max_us),
                number(Some(report.max_latency_us)),
                report.verdict.name().into(),
            ];
            table.add_toned(report.verdict.into(), cells);
        }
        table
    }
}

fn is_timer(tool: Tool) -> bool {
    matches!(tool, Tool::Latency | Tool::Cyclictest | Tool::Timerlat)
}

pub(crate) fn subject_of(run: &Run) -> String {
    let what = match run.method.tool {
        Tool::Ethercat => "Bus",
        Tool::CommandToOutput => "Command to output",
        Tool::IrqResponse => "Interrupt response",
        Tool::Oslat => "Polling",
        Tool::Latency | Tool::Cyclictest | Tool::Timerlat => "Timer",
    };
    printable(&format!("{what} of {}", run.place()))
}

/// Under the key `guests` or `ordinary_guests` of the run's plan, whatever that plan's version.
pub(crate) fn guests_in<'a>(run: &'a Run, key: &str) -> Vec<(&'a String, &'a Value)> {
    let guests = run.plan.as_ref().and_then(|it| it[key].as_object());
    guests.into_iter().flatten().collect()
}

/// Why runs that each pass would still not speak for the machine.
fn gaps_in(runs: &[Run]) -> Vec<String> {
    let mut gaps = Vec::new();
    let environments = || runs.iter().map(|it| &it.environment);
    if BTreeSet::from_iter(environments().map(|it| &it.installation)).len() > 1 {
        gaps.push("the runs are not all from one installed PC".into());
    }
    if BTreeSet::from_iter(environments().map(|it| (&it.system, &it.plan_sha256))).len() > 1 {
        gaps.push("the system was changed between the runs".into());
    }
    let guests = guests_in(&runs[0], "guests");
    if guests.is_empty() {
        gaps.push("the runs do not say which guests the machine has".into());
    }
    for (name, guest) in guests {
        let is_measured = |is_wanted: fn(Tool) -> bool| {
            let mut own = runs.iter().filter(|it| !it.on_host && it.guest == *name);
            own.any(|it| is_wanted(it.method.tool) && !it.loads.is_empty())
        };
        if !is_measured(is_timer) {
            gaps.push(format!("guest {name} has no run of its timer under load"));
        }
        if guest["ethercat"].is_object() && !is_measured(|it| it == Tool::Ethercat) {
            gaps.push(format!("guest {name} has no run of its bus under load"));
        }
    }
    gaps
}

impl Display for Acceptance {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "Verdict: {}", self.verdict.name().to_uppercase())?;
        (self.reasons.iter()).try_for_each(|reason| wrap(out, "  - ", reason))?;
        if self.is_emulated() {
            writeln!(out, "\n{EMULATED}")?;
        }
        write!(out, "\n{}", self.results())?;
        for (label, _) in self.identity.labelled().iter().filter(|it| it.1.is_none()) {
            let flag = label.to_lowercase().replace(' ', "-");
            writeln!(out, "  Note: {label} is left blank; --{flag} gives it")?;
        }
        Ok(())
    }
}
