//! `takt qualify`.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use takt_model::verdict::Verdict;
use takt_sys::Machine;

use crate::cli::output::Output;
use crate::inspect::qualify;
use crate::inspect::topology::Topology;

/// Measures what hardware and firmware take from each CPU, and says whether the board can meet a limit.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The CPUs to measure [default: the isolated ones, or else all that could go to a guest]
    #[arg(long, value_name = "LIST")]
    cpus: Option<String>,
    /// The limit that a guest is to meet
    #[arg(long, value_name = "N", default_value_t = 50.0)]
    max_latency_us: f64,
    /// How long to measure: half with hwlat, half with osnoise
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The shortest run that passes
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    min_duration: Duration,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    // The tracers ignore gaps of 1 µs and less.
    ensure!(
        (2.0..=1e6).contains(&args.max_latency_us),
        "--max-latency-us must be from 2 to 1000000"
    );
    ensure!(
        (4..=48 * 3600).contains(&args.duration.as_secs()),
        "--duration must be from 4s to 48h"
    );
    let machine = Machine::live();
    let topology = Topology::of(&machine);
    let cpus = qualify::candidates(&topology, args.cpus.as_deref())?;

    let stop = Arc::new(AtomicBool::new(false));
    ([SIGINT, SIGTERM, SIGHUP].into_iter())
        .try_for_each(|signal| signal_hook::flag::register(signal, Arc::clone(&stop)).map(drop))?;
    let mut announced = String::new();
    let measured = qualify::measure(&machine, &topology, &cpus, args.duration, |tracer| {
        if announced != tracer {
            let time = humantime::format_duration(args.duration / 2);
            let _ = writeln!(stderr(), "Running {tracer} on CPU {cpus} for {time}");
            announced = tracer.to_owned();
        }
        ensure!(!stop.load(Ordering::Relaxed), "stopped by a signal");
        Ok(())
    })?;
    let outcome = measured.judge(args.max_latency_us, args.min_duration);
    args.output.print(&outcome)?;
    Ok(outcome.verdict == Verdict::Pass)
}
