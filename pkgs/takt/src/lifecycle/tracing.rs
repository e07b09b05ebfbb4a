//! Tracing the running machine, behind the interlock.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use takt_agent::trace::protocol::{Recording, TraceRequest};
use takt_model::cpu_set::CpuSet;
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_sys::paths::TRACES_FOLDER;
use takt_sys::state::RunState;
use takt_sys::warning::note;
use takt_sys::{Machine, files};

use crate::bench::target::only_guest;
use crate::guest::process::Qemu;
use crate::lifecycle::interlock::{Interlock, Work};
use crate::trace::diagnosis::Diagnosis;
use crate::trace::exits::{Exits, live};
use crate::trace::late_sample::LateSampleTrace;

#[derive(clap::Args)]
pub(crate) struct LateSampleSearch {
    /// The guest [default: the only one]
    guest: Option<String>,
    /// Stop at the first sample that is later than this [default: the guest's latency.maxUs]
    #[arg(long, value_name = "N")]
    threshold_us: Option<u32>,
    /// How long to wait for one, such as 90s or 12h
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The timer's period [default: the guest's latency.periodUs]
    #[arg(long, value_name = "N")]
    period_us: Option<u32>,
    #[arg(long, value_delimiter = ',', help = format!("Loads, parted by commas: {}", Load::HELP))]
    load: Vec<Load>,
    /// Record the guest's own events too; 'joint' is only for a guest that you trust
    #[arg(long, value_name = "HOW")]
    guest_trace: Option<Recording>,
    /// The folder to make for the trace [default: a new one in /var/lib/takt/traces]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Trace even beside running control services, which the sampling will delay
    #[arg(long)]
    force: bool,
}

pub(crate) fn find_late_sample(machine: &Machine, search: LateSampleSearch) -> Result<Diagnosis> {
    let plan = RunState::of(machine).require_active_plan()?;
    let name = search.guest.map_or_else(|| only_guest(&plan), Ok)?;
    let guest = plan.guest(&name)?;
    let watch = TraceRequest {
        threshold_us: search.threshold_us.unwrap_or(guest.latency.max_us as u32),
        period_us: search.period_us.unwrap_or(guest.latency.period_us),
        duration_s: search.duration.as_secs().try_into().unwrap_or(u32::MAX),
        vcpus: guest.cpus.len().try_into()?,
        recording: search.guest_trace,
    };
    let interlock = Interlock::acquire(machine, Some(&plan), Work::Tracing, search.force)?;

    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let dated = format!("{}-{name}", now.replace([':', '-'], ""));
    let trace = LateSampleTrace {
        machine,
        plan: &plan,
        guest: &name,
        watch,
        loads: &Load::sorted(search.load.iter().copied()),
        folder: &(search.out).unwrap_or_else(|| Path::new(TRACES_FOLDER).join(dated)),
        keep_going: &|| interlock.ensure_holds(),
    };
    trace.run(|| {
        note(&format!(
            "Tracing until a sample of {name} is over {} µs, for at most {} s\n",
            watch.threshold_us, watch.duration_s
        ));
    })
}

#[derive(clap::Args)]
pub(crate) struct LiveCount {
    /// The guest to count live [default: all]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    guest: Option<String>,
    /// How long to count live; Ctrl-C ends it sooner
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration, conflicts_with = "file")]
    duration: Duration,
    /// Also keep the live trace as text, to compare later
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    out: Option<PathBuf>,
    /// Count live even beside a benchmark or running control services, which tracing will delay
    #[arg(long, conflicts_with = "file")]
    force: bool,
}

/// `None`, for all CPUs, on a KVM host that is not takt's.
fn cpus_of_guests(
    machine: &Machine,
    plan: Option<&Plan>,
    count: &LiveCount,
) -> Result<Option<CpuSet>> {
    let Some(plan) = plan else {
        ensure!(
            count.force && count.guest.is_none(),
            "no plan is active, so takt does not know this machine's guests; name a trace to read, \
             or make the machine safe and count on all CPUs with --force and no --guest"
        );
        return Ok(None);
    };
    if let Some(name) = &count.guest {
        plan.guest(name)?;
    }
    let mut cpus = Vec::new();
    let is_chosen = |name: &&String| count.guest.as_ref().is_none_or(|it| it == *name);
    for name in plan.guests.keys().filter(is_chosen) {
        let vcpus = Qemu::find(machine, name)?
            .into_iter()
            .flat_map(|it| it.vcpus);
        vcpus.for_each(|vcpu| cpus.extend(vcpu.allowed_cpus.iter()));
    }
    ensure!(
        !cpus.is_empty(),
        "no guest to count is running; 'takt audit' says why"
    );
    Ok(Some(cpus.into_iter().collect()))
}

pub(crate) fn count_exits(machine: &Machine, count: &LiveCount) -> Result<Exits> {
    let plan = RunState::of(machine).active_plan()?;
    let cpus = cpus_of_guests(machine, plan.as_ref(), count)?;
    if let Some(out) = &count.out {
        ensure!(
            !out.exists(),
            "{} exists; choose another name for --out",
            out.display()
        );
    }
    let interlock = Interlock::acquire(machine, plan.as_ref(), Work::Tracing, count.force)?;
    let mut temporary = count
        .out
        .as_deref()
        .map(files::temporary_file_for)
        .transpose()?;
    let copy: &mut dyn Write = match &mut temporary {
        Some(temporary) => temporary,
        None => &mut io::sink(),
    };
    let duration = humantime::format_duration(count.duration);
    note(&format!("Counting for {duration}\n"));
    let exits = live::count(machine, cpus.as_ref(), count.duration, copy, || {
        interlock.ensure_holds()
    })?;
    if let Some((temporary, out)) = temporary.zip(count.out.as_ref()) {
        (temporary.as_file().sync_all())
            .with_context(|| format!("cannot write {}", out.display()))?;
        files::rename(temporary.path(), out)?;
    }
    Ok(exits)
}
