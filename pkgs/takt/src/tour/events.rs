//! Counting ticks, exits and guest timers. Each has a trace buffer that is never read: the
//! kernel counts what it writes there, also what it has overwritten.

use std::time::Instant;

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::plan::Plan;
use takt_model::run::Method;
use takt_model::tour::Events;
use takt_sys::Machine;
use takt_sys::tracefs::instance::Instance;
use takt_sys::warning::warn;

use crate::bench::target::Target;
use crate::guest::process::Qemu;

/// `LOCAL_TIMER_VECTOR`, in Linux and Dovetail.
const GUEST_TIMER: &str = "vec == 236";
const HOST_TICK: &str = "function.function == tick_nohz_handler";

pub(super) struct Counter {
    host_ticks: Option<Tally>,
    kvm_exits: Option<Tally>,
    guest_timers: Option<Tally>,
    /// The host CPU of a vCPU that polls the bus.
    polling_cpu: Option<u32>,
    started: Option<Instant>,
    duration_s: Option<f64>,
}

struct Tally {
    instance: Instance,
    cpus: CpuSet,
}

impl Counter {
    pub(super) fn new(
        machine: &Machine,
        plan: &Plan,
        target: &Target,
        method: &Method,
    ) -> Result<Self> {
        let tally = |name: &str, event: &str, filter: Option<&str>, cpus: &CpuSet| {
            let attempt = || {
                let instance = Instance::create(machine, name)?;
                instance.limit_to(cpus)?;
                filter.map_or(Ok(()), |filter| instance.filter(event, filter))?;
                instance.enable(&[event])?;
                anyhow::Ok(instance)
            };
            let instance =
                attempt().map_err(|error| warn(error.context(format!("cannot count {name}"))));
            let cpus = cpus.clone();
            instance.ok().map(|instance| Tally { instance, cpus })
        };
        let mut running = 0;
        for name in plan.guests.keys() {
            running += usize::from(Qemu::find(machine, name)?.is_some());
        }
        // An unpinned vCPU and a posted timer can be on any CPU, where guests cannot be told apart.
        let is_alone = matches!(target, Target::Guest(_)) && running == 1;
        let all_cpus = plan.boot.all_cpus();
        let of_guest =
            |name, event, filter| is_alone.then(|| tally(name, event, filter, &all_cpus))?;
        let (timers, own_cpus) = ("timer/hrtimer_expire_entry", target.host_cpus(plan)?);
        let polls = method.priority == 0 && target.guests(plan).iter().all(|it| it.1.pinned);
        Ok(Self {
            host_ticks: tally("ticks", timers, Some(HOST_TICK), own_cpus),
            kvm_exits: of_guest("kvm-exits", "kvm/kvm_exit", None),
            guest_timers: of_guest("timers", "kvm/kvm_apic_accept_irq", Some(GUEST_TIMER)),
            polling_cpu: own_cpus.iter().last().filter(|_| polls),
            started: None,
            duration_s: None,
        })
    }

    /// It starts and stops once, in the same order, so that all count for the same time.
    pub(super) fn follow(&mut self, is_wanted: bool) -> Result<()> {
        let tallies = [&self.host_ticks, &self.kvm_exits, &self.guest_timers];
        let mut instances = tallies.into_iter().flatten().map(|it| &it.instance);
        match (self.started, self.duration_s, is_wanted) {
            (None, _, true) => {
                self.started = Some(Instant::now());
                instances.try_for_each(Instance::start)
            }
            (Some(started), None, false) => {
                self.duration_s = Some(started.elapsed().as_secs_f64());
                instances.try_for_each(Instance::stop)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn events(&self) -> Option<Events> {
        let count = |tally: &Option<Tally>| {
            let Tally { instance, cpus } = tally.as_ref()?;
            cpus.iter().map(|cpu| instance.written_on(cpu)).sum()
        };
        Some(Events {
            duration_s: self.duration_s?,
            host_ticks: count(&self.host_ticks),
            kvm_exits: count(&self.kvm_exits),
            guest_timers: count(&self.guest_timers),
            polling_exits: (self.kvm_exits.as_ref().zip(self.polling_cpu))
                .and_then(|(exits, cpu)| exits.instance.written_on(cpu)),
        })
    }
}
