//! Each guest's last stored run, in figures.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use takt_model::plan::Plan;
use takt_model::run::Run;
use takt_model::versioned::Versioned;
use takt_report::{Criteria, Purpose, Report, Verdict};
use takt_sys::Machine;
use takt_sys::run_order::{self, StoredRun};
use takt_sys::state::RunState;

use super::exposition::{Exposition, Metric, metric};

const CACHE_FILE: &str = "last-runs.json";
const BEST_FIRST: [Verdict; 3] = [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail];

const VERDICT: Metric = metric(
    "last_run_verdict",
    "The verdict of the guest's last run, by the criteria that it was started to meet.",
);
const STARTED: Metric = metric("last_run_start_timestamp_seconds", "When it started.");
const DURATION: Metric = metric("last_run_duration_seconds", "How long it measured.");
const WORST: Metric = metric("last_run_max_latency_seconds", "Its worst latency.");
const OVERRUNS: Metric = metric("last_run_overruns", "Its missed periods.");

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Summary {
    guest: String,
    verdict: String,
    started_s: Option<f64>,
    duration_s: Option<f64>,
    max_us: Option<f64>,
    overruns: Option<u64>,
}

/// A day's run is megabytes. Judging it every minute would churn the cache that the guest shares.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Cache {
    /// By the file's name, size and time, and the version of takt that judged it.
    summaries: BTreeMap<String, Summary>,
}

impl Versioned for Cache {
    const FORMAT: &'static str = "takt-last-runs";
    const VERSION: u64 = 1;
}

pub(super) fn judge(run: &Run) -> Result<Report> {
    Ok(Report::of_run(
        run,
        &Criteria::for_run(run, Purpose::AsStarted)?,
    ))
}

fn summarise(path: &Path) -> Result<Summary> {
    let run = takt_sys::runs::read(path)?;
    let report = judge(&run)?;
    let started = humantime::parse_rfc3339(&run.started_at).ok();
    let started = started.and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
    Ok(Summary {
        guest: run.guest,
        verdict: report.verdict.name().into(),
        started_s: started.map(|it| it.as_secs_f64()),
        duration_s: report.duration_s,
        max_us: report.max_us,
        overruns: report.overruns,
    })
}

struct Search {
    known: Cache,
    used: Cache,
}

impl Search {
    /// The worst of those that may be the last. A damaged one is an error, or an older pass
    /// would stand in for it.
    fn last_of(&mut self, guest: &str, runs: &[StoredRun]) -> Result<Option<Summary>> {
        let mut summaries = Vec::new();
        for StoredRun { path, .. } in run_order::last_of(runs, guest) {
            let (metadata, version) = (path.metadata()?, env!("CARGO_PKG_VERSION"));
            let (size_bytes, changed) = (metadata.len(), metadata.modified()?);
            let key = format!("{} {size_bytes} {changed:?} {version}", path.display());
            let summary = match self.known.summaries.get(&key) {
                Some(summary) => summary.clone(),
                None => summarise(path)?,
            };
            self.used.summaries.insert(key, summary.clone());
            summaries.push(summary);
        }
        let badness = |it: &Summary| BEST_FIRST.iter().position(|one| one.name() == it.verdict);
        Ok(summaries.into_iter().max_by_key(badness))
    }
}

pub(super) fn collect(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    let (state, runs) = (RunState::of(machine), run_order::list(machine)?);
    let mut search = Search {
        known: state.load(CACHE_FILE).ok().flatten().unwrap_or_default(),
        used: Cache::default(),
    };
    let mut outcome = Ok(());
    for guest in plan.guests.keys() {
        match search.last_of(guest, &runs) {
            Ok(Some(last)) => add(out, &last),
            Ok(None) => {}
            Err(error) => outcome = Err(error),
        }
    }
    if machine.is_live() && search.used != search.known {
        // Without it, the next pass only takes longer.
        let _ = state.store(CACHE_FILE, &search.used);
    }
    outcome
}

fn add(out: &mut Exposition, last: &Summary) {
    let guest = ("guest", last.guest.as_str());
    for verdict in BEST_FIRST.map(Verdict::name) {
        out.add_flag(
            VERDICT,
            &[guest, ("verdict", verdict)],
            last.verdict == verdict,
        );
    }
    out.add_known(STARTED, &[guest], last.started_s);
    out.add_known(DURATION, &[guest], last.duration_s);
    out.add_known(WORST, &[guest], last.max_us.map(|us| us / 1e6));
    out.add_known(OVERRUNS, &[guest], last.overruns.map(|it| it as f64));
}
