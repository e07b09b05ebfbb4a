//! A benchmark that a user has asked for, from the interlock to the stored run.

use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use takt_model::day;
use takt_model::finding::{Answer, Finding};
use takt_model::plan::Plan;
use takt_model::run::Run;
use takt_report::figures::latency;
use takt_report::{Criteria, Purpose, Report, Source, Verdict, html};
use takt_sys::paths::RUNS_FOLDER;
use takt_sys::state::RunState;
use takt_sys::warning::note;
use takt_sys::{Machine, files, runs};

use crate::audit::Audit;
use crate::bench::Bench;
use crate::bench::checkpoint::Checkpoints;
use crate::bench::progress::Progress;
use crate::bench::request::Request;
use crate::bench::target::Target;
use crate::guest::check_with_remedy;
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

    let measure = |request: &Request, finding: Option<Finding>| {
        let method = request.method(&plan, &target)?;
        let mut bench = match (&target, request.exchanges()) {
            (Target::Guest(name), Some((_, count))) => {
                Bench::prepare_round_trips(machine, &plan, name, method, count, &loads)?
            }
            _ => Bench::prepare(machine, &plan, &target, method, &loads)?,
        };
        request.set_criteria(&mut bench.run);
        bench.run.findings.extend(finding);
        Measured::of(machine, &plan, bench, &interlock, request.out.clone())
    };
    let bus = request.bus_first(&plan, &target);
    let measured = match bus.map(|it| measure(&it, None)).transpose()? {
        Some(bus) if !bus.allows_more() => bus,
        bus => measure(request, bus.map(|it| it.as_finding()))?,
    };
    // Even on a full disk, the hours have given this much.
    show(&measured.report)?;
    let Measured {
        run,
        report,
        path,
        stored,
    } = measured;
    stored.context("the run is not stored, beyond its last checkpoint")?;
    if let Some(page) = &request.html {
        let source = Source::new(&path.to_string_lossy(), &std::fs::read(&path)?);
        html::write(page, &html::of_run(&report, &source, &run)?)?;
    }
    Ok(report.verdict)
}

struct Measured {
    run: Run,
    report: Report,
    path: PathBuf,
    stored: Result<()>,
}

impl Measured {
    fn of(
        machine: &Machine,
        plan: &Plan,
        bench: Bench,
        interlock: &Interlock,
        out: Option<PathBuf>,
    ) -> Result<Self> {
        let criteria = Criteria::for_run(&bench.run, Purpose::AsStarted)?;
        let path = out.unwrap_or_else(|| runs::unused_path(Path::new(RUNS_FOLDER), &bench.run));
        announce(&bench.run, &path);

        let mut checkpoints = Checkpoints::new(path.clone());
        let run = supervise(machine, plan, bench, interlock, &mut checkpoints)?;
        let stored = checkpoints.finish(&run);
        if stored.is_ok() {
            note(&format!("Stored the run as {}\n", path.display()));
        }
        Ok(Self {
            report: Report::of_run(&run, &criteria),
            run,
            path,
            stored,
        })
    }

    /// A rehearsal cannot pass, and goes on all the same.
    fn allows_more(&self) -> bool {
        self.report.verdict <= Verdict::Inconclusive
            && self.run.interruption.is_none()
            && self.stored.is_ok()
    }

    /// The bus' run in the audit of the timer's, which then cannot pass without it.
    fn as_finding(&self) -> Finding {
        let (verdict, worst) = (self.report.verdict, latency(self.report.max_us));
        let found = format!(
            "{}, with a worst round trip of {worst}, in {}",
            verdict.name(),
            self.path.display()
        );
        let remedy = "Give that run to 'takt report'.";
        check_with_remedy(&self.run.guest, "bus-run", "pass", remedy)
            .answer(Ok(Answer::of(verdict == Verdict::Pass, found)))
    }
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
    let (mut has_warned, mut has_had_a_day, mut plan_read_at_s) = (false, false, 0.0);
    let run = bench.measure(|run| {
        if let Err(error) = checkpoints.offer(run)
            && !std::mem::replace(&mut has_warned, true)
        {
            let ending = progress.ending();
            note(&format!(
                "{ending}takt: warning: a power cut would lose the run: {error:#}\n"
            ));
        }
        if day::is_whole(&run.day) && !std::mem::replace(&mut has_had_a_day, true) {
            let ending = progress.ending();
            note(&format!(
                "{ending}Each event of the day has been played once.\n"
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
