//! Measuring the board itself, with no guest: what its hardware and firmware take from each CPU.

mod samples;
mod tracefs;
mod verdict;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_model::cpu_set::CpuSet;
use takt_model::plan::Vendor;
use takt_sys::smi::SmiCounter;
use takt_sys::{Machine, cpuinfo, sched, threads};

use super::suggest::cores;
use super::topology::Topology;
use super::{Processor, irqs};
use samples::CpuNoise;
use tracefs::{Session, Tracer};
pub(crate) use verdict::Measured;

/// Also how soon a guest that starts meanwhile has its CPU back.
const POLL: Duration = Duration::from_millis(500);

/// The CPUs in `list`; or the isolated ones; or one of each core that `suggest` could choose.
pub(crate) fn candidates(topology: &Topology, list: Option<&str>) -> Result<CpuSet> {
    let online = topology
        .online
        .as_ref()
        .context("/sys does not show the CPUs")?;
    let cpus = match (list, &topology.isolated) {
        (Some(list), _) => irqs::online_cpus(list, online)?,
        (None, Some(isolated)) if !isolated.is_empty() => isolated.clone(),
        (None, _) => cores::first_threads(&cores::eligible(topology).unwrap_or_default()),
    };
    ensure!(
        !cpus.is_empty(),
        "this machine has no core to give a guest; name CPUs with --cpus"
    );
    ensure!(
        cpus != *online,
        "hwlat holds its CPUs with interrupts off, so one must stay free; leave one out of --cpus"
    );
    Ok(cpus)
}

/// A tracer would take the CPU from a guest, which may be moving a machine.
fn refuse_guests(machine: &Machine) -> Result<()> {
    let threads = threads::all(machine).context("cannot tell whether a guest runs")?;
    match threads
        .iter()
        .find(|it| threads::vcpu_index(&it.name).is_some() || it.guest_ticks > 0)
    {
        Some(vcpu) => bail!(
            "a guest is running (process {}), and this test would take its CPUs for half a second \
             at a time; make the machine safe, then run: systemctl stop 'microvm@*'",
            vcpu.pid
        ),
        None => Ok(()),
    }
}

/// Runs each tracer for half of `duration`, on all `cpus` at once. An error of `go_on`
/// ends the run, and what was measured stands.
pub(crate) fn measure(
    machine: &Machine,
    topology: &Topology,
    cpus: &CpuSet,
    duration: Duration,
    mut go_on: impl FnMut(&str) -> Result<()>,
) -> Result<Measured> {
    refuse_guests(machine)?;
    let instance = tracefs::claim(machine)?;
    let others = topology.online.clone().unwrap_or_default().without(cpus);
    let isolated = topology.isolated.clone().unwrap_or_default();
    // The lowest, as a higher one may be the SMT sibling of a measured CPU.
    let target_cpus = others.without(&isolated).first().or(others.first());
    sched::set_cpus(
        machine,
        std::process::id(),
        &target_cpus.into_iter().collect(),
    )?;

    let has_smi_counter = Processor::of(machine).vendor != Some(Vendor::Amd);
    let smis = |cpu| {
        SmiCounter::open(machine, cpu)
            .ok()
            .filter(|_| has_smi_counter)?
            .read()
            .ok()
    };
    let smis_before: Vec<_> = cpus.iter().map(smis).collect();
    let blank = |cpu| CpuNoise {
        cpu,
        isolated: isolated.contains(cpu),
        ..CpuNoise::default()
    };
    let mut measured = Measured {
        duration_s: 0.0,
        emulated: cpuinfo::is_emulated(machine).ok(),
        has_smi_counter,
        interruption: None,
        anomaly: None,
        cpus: cpus.iter().map(blank).collect(),
    };
    for tracer in [Tracer::Hwlat, Tracer::Osnoise] {
        let mut session = Session::start(machine, &instance, tracer, cpus)?;
        let began = Instant::now();
        while measured.interruption.is_none() && began.elapsed() < duration / 2 {
            sleep(POLL);
            for line in session.drain()?.lines() {
                if samples::add_line(&mut measured.cpus, line).is_none() {
                    measured
                        .anomaly
                        .get_or_insert_with(|| line.trim().to_owned());
                }
            }
            let obstacle = go_on(tracer.name())
                .and_then(|()| refuse_guests(machine))
                .err();
            measured.interruption = obstacle.map(|why| format!("{why:#}"));
        }
        measured.duration_s += began.elapsed().as_secs_f64();
        if tracer == Tracer::Hwlat {
            note_hwlat_time(machine, &mut measured.cpus)?;
        }
        if measured.interruption.is_some() {
            break;
        }
    }
    for (noise, before) in measured.cpus.iter_mut().zip(smis_before) {
        let counts = before.zip(smis(noise.cpu));
        noise.smis = counts.map(|(before, after)| after.wrapping_sub(before).into());
    }
    Ok(measured)
}

/// On a quiet CPU hwlat prints nothing, so only its thread's time shows that it ran.
fn note_hwlat_time(machine: &Machine, cpus: &mut [CpuNoise]) -> Result<()> {
    let machine = &machine.remembering();
    let ticks_per_s = rustix::param::clock_ticks_per_second() as f64;
    for noise in cpus {
        let sampler = threads::of_kernel(machine, &format!("hwlatd/{}", noise.cpu))?;
        noise.hwlat_sampled_s = sampler.map_or(0.0, |it| it.cpu_ticks as f64 / ticks_per_s);
    }
    Ok(())
}
