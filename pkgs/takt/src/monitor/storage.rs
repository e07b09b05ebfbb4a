//! The runs and traces on the disk, and keeping them within a limit.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use takt_model::plan::Plan;
use takt_model::run::Run;
use takt_model::trial::Trial;
use takt_model::versioned::{self, Versioned};
use takt_sys::paths::{self, PRUNING_LEDGER, RUNS_FOLDER, STATE_FOLDER, TRACES_FOLDER};
use takt_sys::space::Space;
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, files, run_order, state};

use super::exposition::{Exposition, Metric, metric};
use crate::audit::disks;

const MAX_JSON_BYTES: u64 = 64 << 20;
/// Time to look at a result, or to copy it.
const GRACE: Duration = Duration::from_secs(24 * 3600);
/// Nobody repeats such a run lightly.
const LONG_RUN_S: f64 = 12.0 * 3600.0;

const STORED: Metric = metric("stored_bytes", "The size of the stored runs or traces.");
const LIMIT: Metric = metric("stored_limit_bytes", "The limit on both together.");
const PRUNED: Metric = metric(
    "pruned_total",
    "Runs and traces that were deleted to keep to it.",
);
const DISK_SIZE: Metric = metric(
    "disk_size_bytes",
    "The size of a file system that takt needs.",
);
const DISK_FREE: Metric = metric("disk_free_bytes", "What can still be written to it.");
const DISK_LEAST_FREE: Metric = metric(
    "disk_least_free_bytes",
    "With less than this free, it is filling up.",
);

/// A run's file or a trace's folder.
struct Item {
    name: String,
    path: PathBuf,
    size_bytes: u64,
    changed: SystemTime,
    is_link: bool,
}

impl Item {
    /// What follows the time in a name that takt gave, as in `20260102T030405Z-plc.json`.
    fn place(&self) -> Option<&str> {
        let (time, place) = self.name.split_once('-')?;
        let shape = time.replace(|it: char| it.is_ascii_digit(), "0");
        (shape == "00000000T000000Z").then(|| place.trim_end_matches(".json"))
    }
}

/// Links are not followed.
fn size_bytes(path: &Path) -> io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    let sizes = fs::read_dir(path)?.map(|entry| size_bytes(&entry?.path()));
    sizes.filter(|it| !is_gone(it)).sum()
}

fn is_gone<T>(outcome: &io::Result<T>) -> bool {
    (outcome.as_ref()).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Oldest first.
fn list(machine: &Machine, folder: &str) -> Result<Vec<Item>> {
    let entries = fs::read_dir(machine.path(folder));
    if is_gone(&entries) {
        return Ok(Vec::new());
    }
    let item = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok(Item {
            name: entry.file_name().to_string_lossy().into_owned(),
            size_bytes: size_bytes(&entry.path())?,
            changed: entry.metadata()?.modified()?,
            is_link: entry.file_type()?.is_symlink(),
            path: entry.path(),
        })
    };
    let items = entries.and_then(|all| all.map(item).filter(|it| !is_gone(it)).collect());
    let mut items: Vec<Item> = items.with_context(|| format!("cannot list {folder}"))?;
    // Not by `changed`, which a restored backup loses.
    items.sort_by_cached_key(|it| (it.name.split('-').next().map(str::to_owned), it.changed));
    Ok(items)
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// What was there before the first pruning. It was stored when nothing was ever deleted.
    inherited: BTreeSet<String>,
    pruned: u64,
}

impl Versioned for Ledger {
    const FORMAT: &'static str = "takt-pruning";
    const VERSION: u64 = 1;
}

impl Ledger {
    fn read(machine: &Machine) -> Result<Option<Self>> {
        let text = match files::read_text(&machine.path(PRUNING_LEDGER), MAX_JSON_BYTES) {
            Err(error) if takt_sys::is_absent(&error) => return Ok(None),
            text => text?,
        };
        (versioned::from_json(&text).map(Some)).with_context(|| {
            format!(
                "cannot use {PRUNING_LEDGER}; remove it, and all that is stored now will be kept"
            )
        })
    }

    fn store(&self, machine: &Machine) -> Result<()> {
        files::write_atomically(&machine.path(PRUNING_LEDGER), &versioned::to_json(self)?)
    }
}

/// The other half of the disk is for guests' files, tours and the gate's records.
fn limit_on(machine: &Machine, limit_bytes: u64) -> u64 {
    let space = Space::of(&machine.path(STATE_FOLDER));
    space.map_or(limit_bytes, |it| limit_bytes.min(it.size_bytes / 2))
}

pub(super) fn collect_disks(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    for (disk, space) in disks::spaces(machine, plan) {
        let (labels, space) = (&[("disk", disk.name)], space?);
        out.add(DISK_SIZE, labels, space.size_bytes as f64);
        out.add(DISK_FREE, labels, space.free_bytes as f64);
        out.add(DISK_LEAST_FREE, labels, space.least_free_bytes() as f64);
    }
    Ok(())
}

pub(super) fn collect(
    out: &mut Exposition,
    machine: &Machine,
    limit_bytes: Option<u64>,
) -> Result<()> {
    for (kind, folder) in [("runs", RUNS_FOLDER), ("traces", TRACES_FOLDER)] {
        let size_bytes: u64 = list(machine, folder)?.iter().map(|it| it.size_bytes).sum();
        out.add(STORED, &[("kind", kind)], size_bytes as f64);
    }
    out.add_known(
        LIMIT,
        &[],
        limit_bytes.map(|it| limit_on(machine, it) as f64),
    );
    out.add(
        PRUNED,
        &[],
        Ledger::read(machine)?.unwrap_or_default().pruned as f64,
    );
    Ok(())
}

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub limit_bytes: u64,
    pub spares_inherited: bool,
    pub is_dry_run: bool,
}

#[derive(Serialize)]
pub(crate) struct Pruning {
    pub dry_run: bool,
    pub limit_bytes: u64,
    /// What is left.
    pub stored_bytes: u64,
    pub deleted: Vec<String>,
    /// What would have gone, if it were not protected.
    pub spared: Vec<Spared>,
}

#[derive(Serialize)]
pub(crate) struct Spared {
    pub path: String,
    pub why: &'static str,
}

impl Versioned for Pruning {
    const FORMAT: &'static str = "takt-pruned";
    const VERSION: u64 = 1;
}

struct Stored {
    /// As the machine itself names it.
    path: String,
    is_run: bool,
    is_newest: bool,
    item: Item,
}

fn all_stored(machine: &Machine) -> Result<Vec<Stored>> {
    let runs = run_order::list(machine)?;
    let guests: BTreeSet<_> = runs.iter().filter_map(|it| it.timed_guest()).collect();
    let last_runs = guests.iter().flat_map(|it| run_order::last_of(&runs, it));
    let last_runs: Vec<_> = last_runs
        .filter(|it| it.timed_guest().is_some())
        .map(|it| &it.path)
        .collect();
    let mut all = Vec::new();
    for folder in [RUNS_FOLDER, TRACES_FOLDER] {
        let mut places = BTreeSet::new();
        all.extend(list(machine, folder)?.into_iter().rev().map(|item| Stored {
            path: format!("{folder}/{}", item.name),
            is_run: folder == RUNS_FOLDER,
            is_newest: places.insert(item.place().map(str::to_owned))
                || last_runs.contains(&&item.path),
            item,
        }));
    }
    all.sort_by(|a, b| a.item.name.cmp(&b.item.name));
    Ok(all)
}

impl Stored {
    fn protection(&self, tried: &[PathBuf]) -> Option<&'static str> {
        let item = &self.item;
        let is_named = |run: &PathBuf| run.file_name() == item.path.file_name();
        if item.place().is_none() || item.is_link {
            return Some("takt did not name it");
        }
        if tried.iter().any(is_named) {
            return Some("a trial rests on it");
        }
        if self.is_newest {
            return Some("it is the last of its guest or CPU");
        }
        // A time in the future too: then the clock is wrong, and the order may be.
        if !item.changed.elapsed().is_ok_and(|age| age > GRACE) {
            return Some("it is less than a day old");
        }
        if !self.is_run {
            return match guest_of_trace(item) {
                None => Some("takt cannot read it"),
                Some(guest) if item.place() != Some(&guest) => Some("takt did not name it"),
                Some(_) => None,
            };
        }
        match takt_sys::runs::read(&item.path) {
            Err(_) => Some("takt cannot read it"),
            Ok(run) if run.preset.is_some() => Some("it is an acceptance run"),
            Ok(run) if run.elapsed_s >= LONG_RUN_S => Some("it ran for 12 hours or more"),
            // A copy under a name of the user's, which begins like takt's.
            Ok(run) if !is_own_name(item, &run) => Some("takt did not name it"),
            Ok(_) => None,
        }
    }
}

/// Also of the trials that a reinstall has set aside.
fn runs_of_trials(machine: &Machine) -> Result<Vec<PathBuf>> {
    let mut runs = Vec::new();
    let folders = machine.list(STATE_FOLDER)?.into_iter();
    for folder in folders.filter(|it| it == "trials" || it.starts_with("trials-of-installation-")) {
        let records = list(machine, &format!("{STATE_FOLDER}/{folder}"))?;
        for record in records.iter().filter(|it| it.name.ends_with(".json")) {
            let trial: Option<Trial> = state::load(&record.path)?;
            runs.extend(trial.into_iter().flat_map(|it| it.runs));
        }
    }
    Ok(runs)
}

fn guest_of_trace(item: &Item) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Diagnosis {
        guest: String,
    }
    let text = files::read_bytes(&item.path.join("trace.json"), MAX_JSON_BYTES).ok()?;
    Some(serde_json::from_slice::<Diagnosis>(&text).ok()?.guest)
}

fn is_own_name(item: &Item, run: &Run) -> bool {
    // No name is taken in this folder, so it is the first choice.
    let first = takt_sys::runs::unused_path(Path::new("/dev/null"), run);
    let stem = first.file_stem().unwrap_or_default().to_string_lossy();
    let rest = (item.name.strip_prefix(&*stem)).and_then(|it| it.strip_suffix(".json"));
    let is_repeat =
        |rest: &str| (rest.strip_prefix('-')).is_some_and(|it| it.parse::<u8>().is_ok());
    rest.is_some_and(|rest| rest.is_empty() || is_repeat(rest))
}

/// Deletes the oldest of what is not evidence, and tells `announce` of each beforehand.
pub(crate) fn prune(machine: &Machine, policy: Policy, announce: impl Fn(&str)) -> Result<Pruning> {
    let lock = || files::lock(&machine.path(paths::PRUNING_LOCK));
    let _lock = (!policy.is_dry_run).then(lock).transpose()?;
    let all = all_stored(machine)?;
    let known = Ledger::read(machine)?;
    let is_first = known.is_none();
    let mut ledger = known.unwrap_or_else(|| Ledger {
        inherited: all.iter().map(|it| it.path.clone()).collect(),
        pruned: 0,
    });
    // On a full disk only the deleting makes room for the ledger.
    if is_first && !policy.is_dry_run {
        warn_on_error(ledger.store(machine));
    }
    let limit_bytes = limit_on(machine, policy.limit_bytes);
    let mut pruning = Pruning {
        dry_run: policy.is_dry_run,
        limit_bytes,
        stored_bytes: all.iter().map(|it| it.item.size_bytes).sum(),
        deleted: Vec::new(),
        spared: Vec::new(),
    };
    if pruning.stored_bytes <= limit_bytes {
        return Ok(pruning);
    }
    let tried = runs_of_trials(machine)
        .context("nothing is deleted while a trial is unreadable, as it may rest on any run")?;
    for stored in all {
        if pruning.stored_bytes <= limit_bytes {
            break;
        }
        let is_inherited = policy.spares_inherited && ledger.inherited.contains(&stored.path);
        let inheritance = is_inherited.then_some("it was stored before there was a limit");
        if let Some(why) = inheritance.or_else(|| stored.protection(&tried)) {
            let path = stored.path;
            pruning.spared.push(Spared { path, why });
            continue;
        }
        if !policy.is_dry_run {
            announce(&stored.path);
            let removed = match stored.is_run {
                true => fs::remove_file(&stored.item.path),
                false => fs::remove_dir_all(&stored.item.path),
            };
            removed.with_context(|| format!("cannot delete {}", stored.path))?;
            ledger.inherited.remove(&stored.path);
            ledger.pruned += 1;
            warn_on_error(ledger.store(machine));
        }
        pruning.stored_bytes -= stored.item.size_bytes;
        pruning.deleted.push(stored.path);
    }
    Ok(pruning)
}
