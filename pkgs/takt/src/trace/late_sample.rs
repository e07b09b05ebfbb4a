//! Tracing the host until a guest's sample is late, and keeping the evidence.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_agent::protocol::Request;
use takt_agent::trace::protocol::{LateSample, Recording, TraceRequest};
use takt_model::load::Load;
use takt_model::plan::{Plan, Vendor};
use takt_model::versioned;
use takt_sys::threads::Thread;
use takt_sys::tracefs::instance::{CPU_EVENTS, Instance, KVM_EVENTS};
use takt_sys::tracefs::trace_cmd;
use takt_sys::{Machine, cpuinfo, files};
use tempfile::TempDir;

use super::blame::Blame;
use super::call::{Call, SampleTime};
use super::diagnosis::{Diagnosis, Late};
use super::smi::SmiWatch;
use super::timeline::Timeline;
use super::{joint, lines};
use crate::bench::load::Loads;
use crate::guest::client;
use crate::guest::process::Qemu;

const MAX_GUEST_RECORDING_MIB: usize = 64;

pub(crate) struct LateSampleTrace<'a> {
    pub machine: &'a Machine,
    pub plan: &'a Plan,
    pub guest: &'a str,
    pub watch: TraceRequest,
    pub loads: &'a [Load],
    /// Appears, whole, only if a sample was late.
    pub folder: &'a Path,
    /// Asked many times a second. Its error ends whatever is being waited for.
    pub keep_going: &'a dyn Fn() -> Result<()>,
}

/// All that runs during the watch. Each part clears up when dropped.
struct Recorders {
    host: Instance,
    joint: Option<joint::Recorder>,
    /// `None` where the CPUs have no counter.
    smis: Option<Result<SmiWatch>>,
    temporary: TempDir,
}

impl LateSampleTrace<'_> {
    /// `on_start` is called when the sampling begins.
    pub(crate) fn run(&self, on_start: impl FnOnce()) -> Result<Diagnosis> {
        let Self {
            machine,
            guest: name,
            watch,
            ..
        } = *self;
        watch.validate()?;
        let guest = self.plan.guest(name)?;
        ensure!(
            guest.console_login.is_none(),
            "{name} has no agent, and a serial console is too slow to say when a sample was late; \
             copy the agent in, or use 'takt exits'"
        );
        let qemu = Qemu::find(machine, name)?
            .with_context(|| format!("guest {name} is not running; 'takt audit' says why"))?;
        trace_cmd::version()?;
        let temporary = self.temporary()?;
        let host = Instance::create(machine, &format!("trace-{name}"))?;

        let wire = client::call(guest, &Request::Trace { watch })?;
        let mut call = Call::await_ready(wire, self.keep_going)?;
        // This interrupts every CPU, so not before the agent has agreed: it may be measuring.
        host.enable(KVM_EVENTS)?;
        host.enable_where_present(CPU_EVENTS)?;
        let start_joint = || {
            joint::Recorder::start(
                machine,
                (name, guest.vsock_cid),
                temporary.path(),
                self.keep_going,
            )
        };
        let is_joint = watch.recording == Some(Recording::Joint);
        let boot = &self.plan.boot;
        let housekeeper = boot
            .housekeeping_cpus
            .iter()
            .next()
            .filter(|_| boot.vendor == Vendor::Intel);
        let recorders = Recorders {
            host,
            joint: is_joint.then(start_joint).transpose()?,
            smis: housekeeper.map(|cpu| SmiWatch::start(machine, cpu)),
            temporary,
        };
        let diagnosis = self.watch_and_explain(&mut call, recorders, &qemu, on_start);
        call.hang_up();
        diagnosis
    }

    /// Hours of waiting must not end at a folder that cannot be written.
    fn temporary(&self) -> Result<TempDir> {
        let shown = self.folder.display();
        ensure!(
            !self.folder.exists(),
            "{shown} exists; choose another name for --out"
        );
        let folder = std::path::absolute(self.folder)?;
        let parent = folder.parent().unwrap_or(&folder);
        // A trace holds the kernel's addresses.
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(0o700));
        fs::create_dir_all(parent)
            .and_then(|()| builder.tempdir_in(parent))
            .with_context(|| format!("cannot write in {}", parent.display()))
    }

    fn watch_and_explain(
        &self,
        call: &mut Call,
        mut recorders: Recorders,
        qemu: &Qemu,
        on_start: impl FnOnce(),
    ) -> Result<Diagnosis> {
        let emulated = cpuinfo::is_emulated(self.machine)?;
        let limit = Duration::from_secs(self.watch.duration_s.into()) * 2 + trace_cmd::TIMEOUT;
        let mut loads = Loads::start(self.machine, self.plan, Some(self.guest), self.loads, limit)?;
        recorders.host.start()?;
        on_start();
        let started = Instant::now();
        let mut look_for_smis = || recorders.smis.iter_mut().flatten().for_each(SmiWatch::look);
        let outcome = call.await_late_sample(&self.watch, || {
            look_for_smis();
            loads.keep_up()?;
            (self.keep_going)()
        });
        recorders.host.stop()?;
        look_for_smis();
        // The clocks match worse the later they are compared, so reaping waits until the end.
        loads.stop();

        let mut diagnosis = Diagnosis {
            guest: self.guest.to_owned(),
            threshold_us: self.watch.threshold_us,
            period_us: self.watch.period_us,
            loads: self.loads.iter().map(|load| load.name()).collect(),
            watched_s: started.elapsed().as_secs_f64(),
            emulated,
            interruption: None,
            late: None,
            files: Vec::new(),
            notes: Vec::new(),
        };
        if let Some(Err(error)) = &recorders.smis {
            diagnosis
                .notes
                .push(format!("SMIs were not counted: {error:#}"));
        }
        match outcome {
            Err(reason) if (self.keep_going)().is_err() => {
                diagnosis.interruption = Some(format!("{reason:#}"));
            }
            Err(error) => return Err(error),
            Ok(None) => {}
            Ok(Some(sample)) => {
                let moment = call.locate(&sample, self.keep_going)?;
                recorders.joint.iter_mut().for_each(joint::Recorder::stop);
                let vcpu = qemu.vcpus.get(sample.vcpu as usize);
                let vcpu = vcpu.context("the guest has fewer vCPUs than its plan")?;
                diagnosis.late = Some(explain(&recorders, vcpu, &sample, &moment)?);
                if let Err(error) = self.keep(call, recorders, moment.offset_ns, &mut diagnosis) {
                    diagnosis.files.clear();
                    diagnosis.notes.push(format!("No file was kept: {error:#}"));
                }
            }
        }
        Ok(diagnosis)
    }

    /// A file that cannot be had is noted, and costs neither the others nor the diagnosis.
    fn keep(
        &self,
        call: &mut Call,
        recorders: Recorders,
        offset_ns: i64,
        diagnosis: &mut Diagnosis,
    ) -> Result<()> {
        let temporary = recorders.temporary.path();
        // The joint recording holds the same events as the host's own, and takes its place.
        let of_guest = format!("joint-{}.dat", self.guest);
        let mut outcomes = Vec::new();
        if let Some(joint) = recorders.joint {
            outcomes.push((vec!["joint.dat", &of_guest], joint.finish(self.keep_going)));
        }
        if !matches!(outcomes[..], [(_, Ok(()))]) {
            let extraction = trace_cmd::extract(&recorders.host, &temporary.join("host.dat"), 0);
            let outcome = extraction.and_then(|mut it| it.finish(self.keep_going));
            outcomes.push((vec!["host.dat"], outcome));
        }
        if self.watch.recording == Some(Recording::Separate) {
            let content = call.fetch_recording(offset_ns, MAX_GUEST_RECORDING_MIB, self.keep_going);
            let outcome =
                content.and_then(|it| files::write_atomically(&temporary.join("guest.dat"), &it));
            outcomes.push((vec!["guest.dat"], outcome));
        }
        let mut kept = Vec::new();
        for (names, outcome) in outcomes {
            match outcome {
                Ok(()) => kept.extend(names),
                Err(error) => diagnosis.notes.push(format!("No {}: {error:#}", names[0])),
            }
        }
        for entry in fs::read_dir(temporary)? {
            let path = entry?.path();
            if kept.iter().any(|name| path.ends_with(name)) {
                fs::File::open(path)?.sync_all()?;
            } else {
                fs::remove_file(path)?;
            }
        }
        diagnosis.files = kept.iter().map(|name| self.folder.join(name)).collect();
        files::write_atomically(
            &temporary.join("trace.json"),
            &versioned::to_json(diagnosis)?,
        )?;
        files::rename(temporary, self.folder)
    }
}

fn explain(
    recorders: &Recorders,
    vcpu: &Thread,
    sample: &LateSample,
    moment: &SampleTime,
) -> Result<Late> {
    let cpus = &vcpu.allowed_cpus;
    let host_cpu = cpus.iter().next().filter(|_| cpus.len() == 1);
    let is_whole = cpus.iter().all(|cpu| recorders.host.is_whole(cpu));
    let due_ns = moment.woke_ns.saturating_sub(sample.latency_ns);
    let span_ns =
        due_ns.saturating_sub(moment.uncertainty_ns)..moment.woke_ns + moment.uncertainty_ns;
    let mut timeline = Timeline::new(vcpu.tid, host_cpu, is_whole, span_ns);
    lines::for_each(recorders.host.text()?, |line| timeline.add(line))?;
    let smis = recorders.smis.iter().flatten().next();
    Ok(Late {
        vcpu: sample.vcpu,
        host_cpu,
        latency_us: sample.latency_ns as f64 / 1e3,
        uncertainty_us: moment.uncertainty_ns as f64 / 1e3,
        blame: Blame::of(timeline, sample.latency_ns, |span| {
            Some(smis?.count_near(span))
        }),
    })
}
