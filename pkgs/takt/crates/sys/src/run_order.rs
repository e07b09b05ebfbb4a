//! Which stored run came last. Users rename runs, and plant PCs' clocks go wrong.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::Deserialize;
use takt_model::run::{Method, Run};
use takt_model::versioned::{self, Versioned};

use crate::paths::RUNS_FOLDER;
use crate::{Machine, files};

/// 2026 began. There was no takt before it, so a clock that says so is wrong.
const EARLIEST_S: u64 = 1_767_225_600;
const HEAD_BYTES: u64 = 1024;
/// In a file as takt wrote it, this follows the fields of a [`Heading`].
const AFTER_HEADING: &str = ",\n  \"max_latency_us\"";

#[derive(Deserialize)]
struct Heading {
    started_at: String,
    order: Option<u64>,
    guest: String,
    method: Method,
}

impl Versioned for Heading {
    const FORMAT: &'static str = Run::FORMAT;
    const VERSION: u64 = Run::VERSION;
    const OLDEST_VERSION: u64 = Run::OLDEST_VERSION;
}

impl Heading {
    /// A day's run is megabytes, and the metrics look at every run every minute.
    fn from_head(path: &Path) -> Option<Self> {
        let mut head = Vec::new();
        let mut file = File::open(path).ok()?.take(HEAD_BYTES);
        file.read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        versioned::from_json(&format!("{}}}", head.split_once(AFTER_HEADING)?.0)).ok()
    }

    /// `None` for a file that is something else, such as a page or an audit.
    fn read(path: &Path) -> Option<Result<Self>> {
        #[derive(Deserialize)]
        struct Envelope {
            format: Option<String>,
        }
        if let Some(heading) = Self::from_head(path) {
            return Some(Ok(heading));
        }
        path.extension().filter(|it| *it == "json")?;
        let heading = files::read_text(path, Run::MAX_BYTES).and_then(|text| {
            match serde_json::from_str::<Envelope>(&text) {
                Ok(it) if it.format.as_deref() != Some(Run::FORMAT) => Ok(None),
                _ => versioned::from_json(&text).map(Some),
            }
        });
        heading.transpose()
    }
}

pub struct StoredRun {
    pub path: PathBuf,
    /// `None` if it cannot be read.
    heading: Option<Heading>,
    /// By the clock. For a file that cannot be read, its name or its time must do.
    started_s: u64,
}

fn seconds(time: SystemTime) -> u64 {
    (time.duration_since(SystemTime::UNIX_EPOCH)).map_or(0, |it| it.as_secs())
}

/// The time and the rest of a name that takt gave, as in `20260102T030405Z-plc.json`.
fn split_name(path: &Path) -> Option<(SystemTime, &str)> {
    let (time, place) = path.file_name()?.to_str()?.split_once('-')?;
    let mut time = Some(time.to_owned()).filter(|it| it.len() == 16 && it.is_ascii())?;
    for (index, separator) in [(13, ':'), (11, ':'), (6, '-'), (4, '-')] {
        time.insert(index, separator);
    }
    Some((humantime::parse_rfc3339(&time).ok()?, place))
}

impl StoredRun {
    fn read(path: PathBuf) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|it| it.is_file())?;
        let heading = Heading::read(&path)?.ok();
        let started = (heading.as_ref())
            .and_then(|it| humantime::parse_rfc3339(&it.started_at).ok())
            .or_else(|| Some(split_name(&path)?.0))
            .or(metadata.modified().ok());
        Some(Self {
            started_s: started.map_or(0, seconds),
            heading,
            path,
        })
    }

    fn stated_order(&self) -> Option<u64> {
        self.heading.as_ref()?.order
    }

    fn order(&self) -> u64 {
        self.stated_order().unwrap_or(self.started_s)
    }

    /// The guest, if this is a benchmark of a guest's timer.
    pub fn timed_guest(&self) -> Option<&str> {
        let heading = self.heading.as_ref()?;
        (!heading.method.tool.times_round_trips()).then_some(&heading.guest)
    }
}

/// Oldest first, under whatever name.
pub fn list(machine: &Machine) -> Result<Vec<StoredRun>> {
    let entries = match fs::read_dir(machine.path(RUNS_FOLDER)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {RUNS_FOLDER}"))?,
    };
    // A hidden file is a write that is under way, or one that a power cut has left.
    let shown =
        (entries.flatten()).filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let mut runs: Vec<_> = shown.filter_map(|it| StoredRun::read(it.path())).collect();
    runs.sort_by(|a, b| (a.order(), &a.path).cmp(&(b.order(), &b.path)));
    Ok(runs)
}

/// For a run that starts now.
pub fn next(machine: &Machine) -> u64 {
    let runs = list(machine).unwrap_or_default();
    let after_last = runs.last().map_or(0, |it| it.order().saturating_add(1));
    after_last.max(seconds(SystemTime::now()))
}

/// The runs that may be the last benchmark of `guest`'s timer. There are several where only
/// dates tell and some are impossible, and beside a file that cannot be read.
pub fn last_of<'a>(runs: &'a [StoredRun], guest: &str) -> Vec<&'a StoredRun> {
    let now_s = seconds(SystemTime::now());
    let era = |run: &StoredRun| (run.started_s >= EARLIEST_S, run.started_s > now_s);
    let mut newest_s = BTreeMap::new();
    let mut last = Vec::new();
    for run in runs
        .iter()
        .rev()
        .filter(|it| it.timed_guest() == Some(guest))
    {
        // All before this one were there when it began.
        if run.stated_order().is_some() {
            last.extend(last.is_empty().then_some(run));
            break;
        }
        if *newest_s.entry(era(run)).or_insert(run.started_s) == run.started_s {
            last.insert(0, run);
        }
    }
    let newest = last.last().copied();
    last.extend(runs.iter().filter(|run| {
        let is_older = |it: &StoredRun| run.started_s < it.started_s && era(run) == era(it);
        run.heading.is_none()
            && split_name(&run.path).is_none_or(|(_, place)| place.starts_with(guest))
            && !newest.is_some_and(is_older)
    }));
    last
}
