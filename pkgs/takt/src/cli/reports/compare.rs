//! `takt compare`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use takt_report::compare::{Comparison, MAX_BYTES, MAX_REPEATS, MAX_STAGES, Repeat, Stage};
use takt_report::html;
use takt_report::input::Options;

use crate::cli::output::Output;
use crate::cli::page::Page;

/// Tabulates and overlays runs, and says whether their repeats support a difference.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  takt compare untuned.log tuned.log
  takt compare runs/before/ runs/after/ --html compare.html
  takt compare idle=1.json idle=2.json loaded=3.json loaded=4.json")]
pub(crate) struct Args {
    /// A run or log, or a folder of repeats. Each is a group, and those of one NAME are one group
    #[arg(value_name = "[NAME=]PATH", required = true)]
    stages: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    output: Output,
}

/// Passes whatever the runs' verdicts: the runs from before a tuning are expected to fail.
pub(super) fn run(args: Args) -> Result<bool> {
    args.page.ensure_writable()?;
    let mut room_bytes = MAX_BYTES;
    let read_stage = |(name, files): (String, Vec<PathBuf>)| {
        let read = |file: &PathBuf| {
            let input = args.options.read(file)?;
            Repeat::within(&mut room_bytes, input.source(), input.report)
        };
        Stage::of(&name, files.iter().map(read).collect::<Result<_>>()?)
    };
    let stages = group(&args.stages)?.into_iter().map(read_stage);
    let comparison = Comparison::of(stages.collect::<Result<_>>()?);
    args.output.print(&comparison)?;
    args.page.write(|| html::of_comparison(&comparison))?;
    Ok(true)
}

/// Each stage's name and files, in the order of their first mention.
fn group(arguments: &[PathBuf]) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let mut stages: Vec<(String, Vec<PathBuf>)> = Vec::new();
    let mut given_names = Vec::new();
    for argument in arguments {
        let (given, path) = split_name(argument);
        let files = files_in(path).with_context(|| format!("cannot read {}", path.display()))?;
        match given_names
            .iter()
            .position(|known| given.is_some() && *known == given)
        {
            Some(stage) => stages[stage].1.extend(files),
            None => {
                let name = given.unwrap_or_else(|| short_name(path, arguments));
                stages.push((name.to_string_lossy().into(), files));
                given_names.push(given);
            }
        }
    }
    ensure!(
        (2..=MAX_STAGES).contains(&stages.len()),
        "give 2 to {MAX_STAGES} groups, not {}; a folder is one group, and so are paths of one NAME",
        stages.len()
    );
    for (name, files) in &stages {
        ensure!(
            (1..=MAX_REPEATS).contains(&files.len()),
            "the group {name} has {} files; give it 1 to {MAX_REPEATS}",
            files.len()
        );
    }
    Ok(stages)
}

/// A path that exists is never split, so `idle=poll.log` can be given as it is.
fn split_name(argument: &Path) -> (Option<&OsStr>, &Path) {
    let bytes = argument.as_os_str().as_bytes();
    let part = OsStr::from_bytes;
    match bytes.iter().position(|&byte| byte == b'=') {
        Some(at @ 1..) if !argument.exists() => {
            (Some(part(&bytes[..at])), part(&bytes[at + 1..]).as_ref())
        }
        _ => (None, argument),
    }
}

/// The file's name without its ending, if that tells it from the others.
fn short_name<'a>(path: &'a Path, all: &[PathBuf]) -> &'a OsStr {
    let stem = if path.is_dir() {
        path.file_name()
    } else {
        path.file_stem()
    };
    let alike = all
        .iter()
        .filter(|other| other.file_stem() == path.file_stem());
    stem.filter(|_| alike.count() == 1)
        .unwrap_or(path.as_os_str())
}

/// Leaves out what is no measurement for certain: folders, hidden files and pages.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let (file, is_hidden) = (entry.path(), entry.file_name().as_bytes().starts_with(b"."));
        if !is_hidden && !file.is_dir() && !html::holds_own_page(&file) {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}
