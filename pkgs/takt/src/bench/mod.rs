//! Running a latency benchmark, in a guest or on the host.

pub mod bus;
pub mod checkpoint;
pub mod collect;
pub mod counters;
pub mod cpu_lock;
mod environment;
pub mod exchange;
mod host;
pub mod load;
pub mod progress;
pub(crate) mod request;
pub mod stalls;
pub mod target;

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use takt_agent::job::Job;
use takt_agent::protocol::{self, GuestStatus, Request};
use takt_model::bus::{Bus, BusRun, Tally};
use takt_model::exchanges::RoundTrips;
use takt_model::load::Load;
use takt_model::plan::{Guest, Plan};
use takt_model::run::{Method, Run, Stalls, Tool, VcpuRun};
use takt_model::versioned;
use takt_sys::sched::{self, Policy};
use takt_sys::threads::Thread;
use takt_sys::wire::Wire;
use takt_sys::{Machine, cpuinfo};

use crate::audit::Audit;
use crate::guest::client;
use crate::guest::process::Qemu;
use collect::{Limits, MAX_OUTPUT_BYTES};
use counters::Counters;
use load::Loads;
use stalls::StallCounters;
use target::Target;

/// For the tools' warm-up and summaries.
pub(crate) const GRACE: Duration = Duration::from_secs(60);
pub(crate) const THESIS_PRIORITY: u8 = 99;
/// Six of the agent's longest pauses between reports.
const SILENCE: Duration = Duration::from_secs(60);
const COUNTING_PAUSE: Duration = Duration::from_secs(2);
/// Longer, because reading /proc/interrupts takes each interrupt's lock, a fieldbus card's too.
const INTERRUPT_COUNTING_PAUSE: Duration = Duration::from_secs(60);
/// A row a second, and the titles between them, as stored.
const LATENCY_BYTES_PER_S: usize = 90;

/// The thesis' method, but for the period and the duration.
pub(crate) fn method_for(guest: &Guest, duration_s: u32) -> Method {
    Method {
        tool: guest.benchmark_tool(),
        duration_s,
        period_us: guest.latency.period_us,
        priority: THESIS_PRIORITY,
        output: None,
    }
}

/// The benchmark waits as the guest's own cycle does.
fn bus_priority(guest: &Guest) -> u8 {
    if guest.polling { 0 } else { THESIS_PRIORITY }
}

/// What a trial measures in a guest: its timer, and its bus if that has a limit.
pub(crate) fn trial_methods(guest: &Guest, duration_s: u32) -> Vec<Method> {
    let timer = method_for(guest, duration_s);
    let bus = guest.ethercat.filter(Bus::is_gated).map(|bus| Method {
        tool: Tool::Ethercat,
        period_us: bus.cycle_us,
        priority: bus_priority(guest),
        ..timer
    });
    [timer].into_iter().chain(bus).collect()
}

/// A benchmark in a guest, in one step. `keep_going` is given the time that has passed.
pub fn measure(
    machine: &Machine,
    plan: &Plan,
    name: &str,
    method: Method,
    loads: &[Load],
    mut keep_going: impl FnMut(Duration) -> Result<()>,
) -> Result<Run> {
    let target = Target::Guest(name.to_owned());
    let mut bench = Bench::prepare(machine, plan, &target, method, loads)?;
    bench.run.min_duration_s = Some(method.duration_s.into());
    bench.measure(|run| keep_going(Duration::from_secs_f64(run.elapsed_s)))
}

/// A benchmark that is ready to start.
pub struct Bench<'a> {
    /// All but what is to be measured.
    pub run: Run,
    setup: Setup<'a>,
}

struct Setup<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    loads: &'a [Load],
    work: Work<'a>,
    vcpu_threads: Vec<Thread>,
}

enum Work<'a> {
    /// In a guest, or else on the host.
    Tools(Job, Option<&'a Guest>),
    Exchanges(exchange::Source, &'a Guest),
    Bus(Bus, &'a Guest),
}

impl<'a> Bench<'a> {
    pub fn prepare(
        machine: &'a Machine,
        plan: &'a Plan,
        target: &Target,
        method: Method,
        loads: &'a [Load],
    ) -> Result<Self> {
        if let (Target::Guest(name), Tool::Ethercat) = (target, method.tool) {
            return Self::prepare_bus(machine, plan, name, method, loads);
        }
        let host_cpus = target.host_cpus(plan)?;
        ensure_output_fits(&method, host_cpus.len())?;
        let (guest, job, vcpu_threads, status) = match target {
            Target::Guest(name) => {
                let (guest, vcpus) = (plan.guest(name)?, host_cpus.len().try_into()?);
                protocol::validate_for_guest(&method, vcpus)?;
                let qemu = running(machine, name)?;
                let (job, status) = (Job::in_guest(method, vcpus), client::status(guest)?);
                (Some(guest), job, qemu.vcpus, status)
            }
            Target::Host(cpus) => {
                let job = host::job(machine, plan, cpus, method)?;
                host::ensure_installed(method.tool)?;
                (None, job, Vec::new(), GuestStatus::default())
            }
        };
        let first_slice = slice_of(&job, method.slices_s()[0]);
        let mut commands = first_slice.command_lines().into_iter();
        let vcpu_run = |(vcpu, host_cpu)| VcpuRun {
            vcpu,
            host_cpu,
            command: commands.next().unwrap_or_default().1,
            ..VcpuRun::default()
        };
        let vcpus = job.cpus.iter().zip(host_cpus.iter()).map(vcpu_run);
        let run = Run {
            vcpus: vcpus.collect(),
            ..blank_run(machine, plan, target, method, loads, status)?
        };
        let setup = Setup {
            machine,
            plan,
            loads,
            work: Work::Tools(job, guest),
            vcpu_threads,
        };
        Ok(Self { run, setup })
    }

    fn prepare_bus(
        machine: &'a Machine,
        plan: &'a Plan,
        name: &str,
        method: Method,
        loads: &'a [Load],
    ) -> Result<Self> {
        protocol::validate_schedule(&method)?;
        let declared = target::bus_of(plan, name)?;
        let mut bench =
            Self::prepare_round_trips(machine, plan, name, method, method.cycles(), loads)?;
        bench.run.max_latency_us = declared.round_trip_limit_us();
        bench.run.bus = Some(BusRun {
            declared,
            had_link_at_start: true,
            tally: Tally::default(),
        });
        Ok(bench)
    }

    /// For `count` frames, or as many commands or interrupts by an `exchange::method`.
    pub(crate) fn prepare_round_trips(
        machine: &'a Machine,
        plan: &'a Plan,
        name: &str,
        method: Method,
        count: u64,
        loads: &'a [Load],
    ) -> Result<Self> {
        let (guest, target) = (plan.guest(name)?, Target::Guest(name.into()));
        let work = match method.tool {
            Tool::Ethercat => Work::Bus(target::bus_of(plan, name)?, guest),
            tool => Work::Exchanges(exchange::source_of(tool)?, guest),
        };
        let vcpu_threads = running(machine, name)?.vcpus;
        let vcpu_run = |(vcpu, host_cpu)| VcpuRun {
            vcpu,
            host_cpu,
            ..VcpuRun::default()
        };
        let run = Run {
            vcpus: (0..).zip(guest.cpus.iter()).map(vcpu_run).collect(),
            exchanges: Some(RoundTrips::planned(count)),
            ..blank_run(
                machine,
                plan,
                &target,
                method,
                loads,
                client::status(guest)?,
            )?
        };
        let setup = Setup {
            machine,
            plan,
            loads,
            work,
            vcpu_threads,
        };
        Ok(Self { run, setup })
    }

    /// Once a tool has been heard from, trouble gives a run marked as interrupted and no error,
    /// so that nothing measured is lost. An error from `keep_going` is such trouble.
    pub fn measure(self, mut keep_going: impl FnMut(&Run) -> Result<()>) -> Result<Run> {
        let Self { mut run, setup } = self;
        let slices_s = run.method.slices_s();
        let longest = slices_s.iter().copied().map(timeout).sum::<Duration>();
        // Each late answer holds up the next request.
        let longest = longest * if run.method.tool.is_exchange() { 10 } else { 1 };
        let guest = (!run.on_host).then_some(run.guest.as_str());
        let limit = longest + GRACE + collect::TRANSFER_TIMEOUT;
        let mut loads = Loads::start(setup.machine, setup.plan, guest, setup.loads, limit)?;
        let stalls = StallCounters::start(setup.machine, setup.plan, &run.vcpus);
        let mut counters = Counters::start(setup.machine, &setup.vcpu_threads);
        let (mut counted, mut interrupts_counted) = (Instant::now(), None::<Instant>);
        let suspended_before_s = suspended_s();
        let outcome = setup.work(&mut run, |run| {
            ensure!(
                suspended_s() <= suspended_before_s + 1.0,
                "the host was suspended"
            );
            if counted.elapsed() >= COUNTING_PAUSE {
                counted = Instant::now();
                counters.update_threads(&mut run.vcpus);
                if interrupts_counted.is_none_or(|at| at.elapsed() >= INTERRUPT_COUNTING_PAUSE) {
                    interrupts_counted = Some(counted);
                    counters.update_interrupts(&mut run.vcpus);
                    run.stalls = stalls.so_far();
                }
            }
            loads.keep_up()?;
            loads.day().clone_into(&mut run.day);
            keep_going(run)
        });
        counters.update_threads(&mut run.vcpus);
        counters.update_interrupts(&mut run.vcpus);
        run.stalls = stalls.so_far();
        let has_waited = interrupts_counted.is_some();
        let is_blank = |it: &VcpuRun| {
            it.stdout.is_empty() && it.stderr.is_empty() && it.worst_so_far.is_empty()
        };
        let has_started = match &run.exchanges {
            Some(exchanges) => exchanges.sent() > 0,
            None => has_waited || !run.vcpus.iter().all(is_blank),
        };
        match outcome {
            Err(error) if !has_started => {
                let tool = run.method.tool.name();
                return Err(error.context(format!("{tool} did not start on {}", run.place())));
            }
            outcome => run.interruption = outcome.err().map(|error| format!("{error:#}")),
        }
        Ok(run)
    }
}

impl Setup<'_> {
    fn work(&self, run: &mut Run, keep_going: impl FnMut(&mut Run) -> Result<()>) -> Result<()> {
        match &self.work {
            Work::Tools(job, guest) => self.run_slices(job, *guest, run, keep_going),
            Work::Bus(bus, guest) => {
                let (method, port) = (run.method, bus.port);
                let vcpu = (guest.cpus.len() - 1).try_into()?;
                let wire = &mut client::call(guest, &Request::Bus { method, port, vcpu })?;
                bus::collect(wire, run, keep_going)
            }
            Work::Exchanges(source, guest) => {
                let policy = Policy::Fifo(run.method.priority);
                let housekeeping = &self.plan.boot.housekeeping_cpus;
                let in_real_time = |session: &exchange::Session| {
                    let tid = rustix::thread::gettid().as_raw_nonzero().get().try_into()?;
                    sched::set_cpus(session.machine, tid, housekeeping)?;
                    sched::set_policy(session.machine, tid, policy)?;
                    source(session)
                };
                exchange::collect(self.machine, guest, in_real_time, run, keep_going)
            }
        }
    }

    fn run_slices(
        &self,
        job: &Job,
        guest: Option<&Guest>,
        run: &mut Run,
        mut keep_going: impl FnMut(&mut Run) -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        for slice_s in run.method.slices_s() {
            keep_going(run)?;
            let limits = Limits {
                started,
                timeout: timeout(slice_s),
                silence: SILENCE,
            };
            let job = slice_of(job, slice_s);
            let mut collect =
                |wire: &mut Wire| collect::collect(wire, run, limits, &mut keep_going);
            match guest {
                None => host::run(self.machine, &job, collect)?,
                Some(guest) => {
                    let (method, vcpus) = (job.method, job.cpus.len().try_into()?);
                    collect(&mut client::call(guest, &Request::Bench { method, vcpus })?)?;
                }
            }
            // The run keeps the last status only, so no later slice may cover a failure up.
            let has_failed = |it: &VcpuRun| !it.command.is_empty() && it.exit_code != Some(0);
            if run.vcpus.iter().any(has_failed) {
                break;
            }
        }
        Ok(())
    }
}

fn running(machine: &Machine, name: &str) -> Result<Qemu> {
    Qemu::find(machine, name)?
        .with_context(|| format!("guest {name} is not running; 'takt audit' says why"))
}

/// A run's setting, with nothing to measure yet.
fn blank_run(
    machine: &Machine,
    plan: &Plan,
    target: &Target,
    method: Method,
    loads: &[Load],
    status: GuestStatus,
) -> Result<Run> {
    Ok(Run {
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        order: Some(takt_sys::run_order::next(machine)),
        guest: match target {
            Target::Guest(name) => name.clone(),
            Target::Host(_) => String::new(),
        },
        on_host: matches!(target, Target::Host(_)),
        preset: None,
        method,
        max_latency_us: target.latency(plan).max_us,
        min_duration_s: None,
        loads: loads.iter().map(|load| load.name().to_owned()).collect(),
        emulated: cpuinfo::is_emulated(machine)?,
        elapsed_s: 0.0,
        interruption: None,
        environment: environment::describe(machine, plan, status)?,
        plan: Some(serde_json::from_str(&versioned::to_json(plan)?)?),
        findings: Audit::of_timing(machine, plan),
        vcpus: Vec::new(),
        exchanges: None,
        bus: None,
        day: Vec::new(),
        stalls: Stalls::default(),
    })
}

/// Since the boot. The tools' clocks and takt's own stand still meanwhile.
fn suspended_s() -> f64 {
    // In this order, a delay between the two cannot look like a suspension.
    let [all_s, awake_s] = [ClockId::Boottime, ClockId::Monotonic]
        .map(clock_gettime)
        .map(|time| time.tv_sec as f64 + time.tv_nsec as f64 / 1e9);
    all_s - awake_s
}

fn slice_of(job: &Job, duration_s: u32) -> Job {
    let mut slice = job.clone();
    slice.method.duration_s = duration_s;
    slice
}

/// The tools count periods, so overruns stretch a run.
fn timeout(duration_s: u32) -> Duration {
    let duration = Duration::from_secs(duration_s.into());
    duration + duration / 20 + GRACE
}

/// Better now than after two days.
fn ensure_output_fits(method: &Method, cpu_count: usize) -> Result<()> {
    let longest_s = MAX_OUTPUT_BYTES / LATENCY_BYTES_PER_S / cpu_count.max(1);
    ensure!(
        method.tool != Tool::Latency || method.duration_s as usize <= longest_s,
        "on {cpu_count} CPUs, a run holds {} h of latency's output; shorten --duration",
        longest_s / 3600
    );
    Ok(())
}
