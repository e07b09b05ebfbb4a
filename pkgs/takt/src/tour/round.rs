//! Measuring the running system once: a scored run, then a short one with trace events on.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use takt_model::day;
use takt_model::plan::Plan;
use takt_model::run::{Method, Output, Run, Tool};
use takt_model::tour::{
    Events, FLOOR, MonitorCounts, Question, RoundResult, ScheduledBoot, Settings,
};
use takt_sys::state::RunState;
use takt_sys::warning::warn;
use takt_sys::{Machine, nixos, wait};

use super::counts::Window;
use super::events::Counter;
use super::monitoring;
use crate::bench::cpu_lock::CpuLock;
use crate::bench::target::Target;
use crate::bench::{Bench, GRACE};
use crate::guest::{client, unit_name};

const TRACED_S: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Guest,
    /// The guest's CPUs, with the guest stopped.
    Floor,
}

fn time_limit(settings: &Settings) -> Duration {
    let limit_s = settings.patience_s + (settings.duration_s + TRACED_S) * 21 / 20;
    Duration::from_secs(limit_s.into()) + 5 * GRACE
}

/// A recipe can starve the disk's interrupt. Then not even the failure can be stored, and an
/// orderly reboot never ends, while systemd goes on feeding the watchdog.
pub(crate) fn reset_if_stuck(settings: &Settings) {
    let limit = time_limit(settings) + 2 * GRACE;
    std::thread::spawn(move || {
        std::thread::sleep(limit);
        rustix::system::reboot(rustix::system::RebootCommand::Restart)
    });
}

/// For an unattended boot: it stops the other guests, and ends whatever hangs.
pub(crate) fn at_stop(
    machine: &Machine,
    folder: &Path,
    settings: &Settings,
    stop: &ScheduledBoot,
) -> Vec<RoundResult> {
    let mut subjects = vec![(stop.name.as_str(), Subject::Guest)];
    if stop.entry_id.is_none() && settings.question() == Question::SteadyLoad {
        subjects.push((FLOOR, Subject::Floor));
    }
    let limit = time_limit(settings);
    let visit = |(name, subject): (&str, Subject)| {
        let (done, outcome) = mpsc::channel();
        let (machine, folder, settings) = (machine.clone(), folder.to_owned(), settings.clone());
        let blank = RoundResult {
            name: name.into(),
            round: stop.round,
            ..RoundResult::default()
        };
        // A recipe can starve the kernel, and then no call of that thread returns.
        std::thread::spawn(move || {
            let measured = run_alone(&machine, &settings, subject)
                .and_then(|plan| measure(&machine, &plan, &folder, &settings, subject, blank));
            // Nobody listens once the limit has passed.
            let _ = done.send(measured);
        });
        let measured = outcome.recv_timeout(limit).context("the host stalled");
        let failed = |error| RoundResult::failed(name, stop.round, format!("{error:#}"));
        measured.and_then(|it| it).unwrap_or_else(failed)
    };
    subjects.into_iter().map(visit).collect()
}

fn run_alone(machine: &Machine, settings: &Settings, subject: Subject) -> Result<Plan> {
    let plan = RunState::of(machine).require_active_plan()?;
    for name in plan.guests.keys() {
        // A start returns when QEMU runs, so that what it waits for does not count towards the guest's timeout.
        let is_measured = subject == Subject::Guest && *name == settings.guest;
        nixos::systemctl(&[if is_measured { "start" } else { "stop" }, &unit_name(name)])?;
    }
    Ok(plan)
}

/// Stores the run in `folder`, and fills `visit` in.
pub(crate) fn measure(
    machine: &Machine,
    plan: &Plan,
    folder: &Path,
    settings: &Settings,
    subject: Subject,
    mut visit: RoundResult,
) -> Result<RoundResult> {
    let guest = plan.guest(&settings.guest)?;
    let target = match subject {
        Subject::Guest => {
            let (patience_s, pause) = (settings.patience_s, Duration::from_secs(1));
            let timeout = Duration::from_secs(patience_s.into());
            wait::retry(timeout, pause, || client::status(guest))
                .with_context(|| format!("the guest stalled: no answer in {patience_s} s"))?;
            Target::Guest(settings.guest.clone())
        }
        Subject::Floor => Target::on_host(plan, Some(guest.cpus.clone()))?,
    };
    let scored = method(plan, &target, settings, settings.duration_s)?;
    let _lock = CpuLock::take(machine, plan, &target, scored.tool)?;

    let bench = Bench::prepare(machine, plan, &target, scored, &settings.loads)?;
    let mut window = Window::new(machine, &target)?;
    let measure = || {
        bench.measure(|run| {
            window.follow(run, is_under_way(run));
            // Each round has one day, however long that takes a system.
            ensure!(!day::is_whole(&run.day), "the day is over");
            Ok(())
        })
    };
    // A day has its own scrape, and an audit's cost would go to whichever event was playing.
    let is_day = settings.question() == Question::Day;
    let (run, looks) = match is_day {
        true => (measure(), MonitorCounts::default()),
        false => monitoring::beside(measure),
    };
    let run = run?;
    visit.looks = looks;
    takt_sys::runs::store(&folder.join(visit.run_file()?), &run)?;
    if day::is_whole(&run.day) {
        return Ok(visit);
    }
    if let Some(interruption) = run.interruption {
        bail!("the run was cut short: {interruption}");
    }
    ensure!(!is_day, "the day did not fit in; give a longer --duration");
    visit.counts = window.counts(guest);

    // The figures above stand without these.
    visit.events = trace(machine, plan, &target, settings)
        .map_err(|error| warn(error.context("no ticks and exits counted")))
        .unwrap_or_default();
    Ok(visit)
}

fn trace(
    machine: &Machine,
    plan: &Plan,
    target: &Target,
    settings: &Settings,
) -> Result<Option<Events>> {
    let mut method = method(plan, target, settings, TRACED_S)?;
    // Its histogram is not used, and a wide one is slow to print.
    if let Some(output) = &mut method.output {
        output.histogram_us = 10;
    }
    let mut counter = Counter::new(machine, plan, target, &method)?;
    let bench = Bench::prepare(machine, plan, target, method, &settings.loads)?;
    let run = bench.measure(|run| counter.follow(is_under_way(run)))?;
    match run.interruption {
        Some(interruption) => bail!(interruption),
        None => Ok(counter.events()),
    }
}

fn method(plan: &Plan, target: &Target, settings: &Settings, duration_s: u32) -> Result<Method> {
    let method = target.method(plan, settings.bus.then_some(Tool::Ethercat), duration_s)?;
    let output = Output {
        // An untuned guest is late by many periods, and its p99 must still be in the table.
        histogram_us: (100 * settings.period_us).min(Output::MAX_HISTOGRAM_US),
        // Each report ends in an interrupt for the guest, which counts against the host.
        report_every_s: Output::MAX_REPORT_EVERY_S,
    };
    Ok(Method {
        period_us: settings.period_us,
        output: Some(output).filter(|_| !settings.bus),
        ..method
    })
}

/// Between the tool's first report and the earliest moment at which it can end. Its start and
/// its summary are traffic of takt's own, which a guest in service does not have.
fn is_under_way(run: &Run) -> bool {
    let duration_s = f64::from(run.method.duration_s);
    // Over a console, cyclictest does not report.
    let has_begun = run.worst_so_far_us().is_some() || run.elapsed_s > duration_s * 0.75;
    // The bus begins with the run, and so has no time of starting up to spare at its end.
    let spare_s = f64::from(run.bus.is_some());
    has_begun && run.elapsed_s < duration_s - spare_s
}
