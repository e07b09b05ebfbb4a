//! A benchmark that a user has asked for, from the interlock to the stored run.

use std::io::{IsTerminal, stderr};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use takt_model::plan::Plan;
use takt_model::run::Run;
use takt_report::{Criteria, Purpose, Report, Source, Verdict, html};
use takt_sys::paths::RUNS_FOLDER;
use takt_sys::state::RunState;
use takt_sys::warning::note;
use takt_sys::{Machine, files};

use crate::audit::Audit;
use crate::bench::Bench;
use crate::bench::checkpoint::Checkpoints;
use crate::bench::progress::Progress;
use crate::bench::request::Request;
use crate::bench::target::Target;
use crate::lifecycle::interlock::{Interlock, Work};

/// `show` gets the report, even if the run cannot be stored.
pub(crate) fn run(
    machine: &Machine,
    request: &Request,
    show: impl FnOnce(&Report) -> Result<()>,
) -> Result<Verdict> {
    request.check()?;
    let plan = RunState::of(machine).require_active_plan()?;
    let target = request.target(&plan)?;
    let (method, loads) = (request.method(&plan, &target)?, request.loads());
    let work = Work::Benchmark {
        target: &target,
        tool: method.tool,
        loads: &loads,
    };
    let interlock = Interlock::acquire(machine, Some(&plan), work, request.force)?;

    // Hours of measurement must not end at a folder that cannot be written.
    let folder = Path::new(RUNS_FOLDER);
    if let Some(out) = request
        .out
        .as_ref()
        .filter(|it| it.symlink_metadata().is_ok())
    {
        bail!("{} exists; choose another name for --out", out.display());
    }
    files::temporary_file_for(request.out.as_ref().unwrap_or(&folder.join("run")))?;
    request
        .html
        .as_deref()
        .map_or(Ok(()), html::ensure_writable)?;

    let mut bench = match (&target, request.exchanges()) {
        (Target::Guest(name), Some((_, count))) => {
            Bench::prepare_exchanges(machine, &plan, name, method, count, &loads)?
        }
        _ => Bench::prepare(machine, &plan, &target, method, &loads)?,
    };
    request.set_criteria(&mut bench.run);
    let criteria = Criteria::for_run(&bench.run, Purpose::AsStarted)?;
    let path =
        (request.out.clone()).unwrap_or_else(|| takt_sys::runs::unused_path(folder, &bench.run));
    announce(&bench.run, &path);

    let mut checkpoints = Checkpoints::new(path.clone());
    let run = supervise(machine, &plan, bench, &interlock, &mut checkpoints)?;
    let stored = checkpoints.finish(&run);
    if stored.is_ok() {
        note(&format!("Stored the run as {}\n", path.display()));
    }
    let report = Report::of_run(&run, &criteria);
    // Even on a full disk, the hours have given this much.
    show(&report)?;
    stored.context("the run is not stored, beyond its last checkpoint")?;
    if let Some(page) = &request.html {
        let source = Source::new(&path.to_string_lossy(), &std::fs::read(&path)?);
        html::write(page, &html::of_run(&report, &source, &run)?)?;
    }
    Ok(report.verdict)
}

/// What already rules out a pass is better known now than after 12 hours.
fn announce(run: &Run, path: &Path) {
    let load = match run.loads.join(", ") {
        loads if loads.is_empty() => "no load".into(),
        loads => format!("load: {loads}"),
    };
    note(&format!(
        "Measuring {} with {}; {load}\nThe run goes to {}. Ctrl-C keeps what is measured.\n",
        run.place(),
        run.method,
        path.display()
    ));
    let unmet = run.unmet_findings();
    if !unmet.is_empty() {
        let ids = unmet.join(", ");
        note(&format!(
            "This run cannot pass; see 'takt audit' for {ids}\n"
        ));
    }
}

/// Measures, while it shows progress, stores checkpoints and watches for reasons to stop.
fn supervise(
    machine: &Machine,
    plan: &Plan,
    bench: Bench,
    interlock: &Interlock,
    checkpoints: &mut Checkpoints,
) -> Result<Run> {
    let mut progress = Progress::new(stderr().is_terminal());
    let (mut has_warned, mut plan_read_at_s) = (false, 0.0);
    let run = bench.measure(|run| {
        if let Err(error) = checkpoints.offer(run)
            && !std::mem::replace(&mut has_warned, true)
        {
            let ending = progress.ending();
            note(&format!(
                "{ending}takt: warning: a power cut would lose the run: {error:#}\n"
            ));
        }
        note(&progress.update(run).unwrap_or_default());
        if run.elapsed_s >= plan_read_at_s + 1.0 {
            plan_read_at_s = run.elapsed_s;
            let active = RunState::of(machine).active_plan();
            ensure!(
                active.is_ok_and(|active| active.as_ref() == Some(plan)),
                "the active plan changed"
            );
        }
        interlock.ensure_holds()
    });
    note(progress.ending());
    let mut run = run?;
    if run.interruption.is_none() {
        run.add_later_findings(Audit::of_timing(machine, plan));
    }
    Ok(run)
}
