//! The settings that can change on a running machine. docs/tunings.md gives their reasons.

use takt_model::plan::Plan;
use takt_sys::sched::Policy;
use takt_sys::{Machine, threads};

use super::setting::{Knob, Setting, Value, WantedSettings};
use super::{fair_server, link_power, power, resctrl};

const MACHINE_CHECK: &str = "/sys/devices/system/machinecheck/machinecheck0";
/// Named after a node of RCU's tree, and not after a CPU.
const RCU_BOOSTER: &str = "rcub";

pub(crate) fn wanted_settings(machine: &Machine, plan: &Plan) -> WantedSettings {
    let mut wanted = WantedSettings::default();
    let settings = &mut wanted.settings;
    if !plan.live.leave_ksm {
        settings.push(
            Setting::file("memory.ksm", "/sys/kernel/mm/ksm/run", Value::text(0))
                .optional("/sys/kernel/mm", "this kernel cannot merge pages"),
        );
    }
    settings.extend(masks(plan));
    settings.extend(sysctls(plan));
    settings.extend(machine_checks(plan));
    settings.extend(module_parameters(plan));
    settings.extend(plan.live.writes.iter().map(Setting::declared));
    settings.extend(kernel_threads(plan));
    settings.extend(rcu_boosters(machine, plan));
    settings.extend(fair_server::settings(plan));
    power::demand(machine, plan, &mut wanted);
    link_power::demand(machine, plan, &mut wanted);
    resctrl::demand(machine, plan, &mut wanted);
    wanted
}

fn masks(plan: &Plan) -> impl Iterator<Item = Setting> {
    let masks = [
        ("irq.default-affinity", "/proc/irq/default_smp_affinity"),
        (
            "workqueue.unbound",
            "/sys/devices/virtual/workqueue/cpumask",
        ),
        (
            "workqueue.writeback",
            "/sys/devices/virtual/workqueue/writeback/cpumask",
        ),
    ];
    let is_wanted = |(id, _): &(&str, &str)| match id.starts_with("workqueue") {
        true => !plan.live.leave_workqueues,
        false => !plan.boot.isolated_cpus.is_empty(),
    };
    masks.into_iter().filter(is_wanted).map(|(id, path)| {
        let housekeeping = plan.boot.housekeeping_cpus.clone();
        Setting::file(id, path, Value::CpuMask(housekeeping))
    })
}

fn sysctls(plan: &Plan) -> impl Iterator<Item = Setting> {
    plan.live.sysctls.iter().map(|(name, value)| {
        let path = format!("/proc/sys/{}", name.replace('.', "/"));
        Setting::file(format!("sysctl.{name}"), path, Value::text(value))
    })
}

/// Both values are global, though sysfs repeats them for each CPU.
fn machine_checks(plan: &Plan) -> impl Iterator<Item = Setting> {
    let files = [("check_interval", 0), ("ignore_ce", 1)].into_iter();
    let files = files.filter(|_| plan.live.ignore_corrected_errors);
    files.map(|(file, value)| {
        let path = format!("{MACHINE_CHECK}/{file}");
        Setting::file(format!("mce.{file}"), path, Value::text(value)).optional(
            "/sys/devices/system/clocksource",
            "no machine check support",
        )
    })
}

fn module_parameters(plan: &Plan) -> impl Iterator<Item = Setting> {
    let live = &plan.live;
    let parameters = [
        ("kvm", "halt_poll_ns", live.halt_poll_ns.map(Value::text)),
        (
            "kvm",
            "nx_huge_pages",
            live.keep_huge_pages_whole.then(|| Value::text("N")),
        ),
        (
            "rcupdate",
            "rcu_cpu_stall_suppress",
            live.hide_rcu_stalls.then(|| Value::text(1)),
        ),
    ];
    parameters.into_iter().filter_map(|(module, name, value)| {
        let path = format!("/sys/module/{module}/parameters/{name}");
        Some(Setting::file(
            format!("parameter.{module}.{name}"),
            path,
            value?,
        ))
    })
}

fn priority_of(id: String, thread: String, priority: u8) -> Setting {
    let wanted = Value::text(Policy::Fifo(priority));
    Setting::new(id, Knob::KernelThread(thread), wanted)
        .optional("/proc/2", "this kernel has no such thread")
}

fn kernel_threads(plan: &Plan) -> impl Iterator<Item = Setting> {
    plan.boot.isolated_cpus.iter().flat_map(|cpu| {
        let priorities = plan.live.kernel_thread_priorities.iter();
        (priorities.filter(|(name, _)| *name != RCU_BOOSTER)).map(move |(name, priority)| {
            priority_of(
                format!("cpu{cpu}.thread.{name}"),
                format!("{name}/{cpu}"),
                *priority,
            )
        })
    })
}

/// They lend their priority to a preempted RCU reader, so it must be above a vCPU's.
fn rcu_boosters(machine: &Machine, plan: &Plan) -> Vec<Setting> {
    let Some(priority) = plan.live.kernel_thread_priorities.get(RCU_BOOSTER) else {
        return Vec::new();
    };
    let name = |node: u32| format!("{RCU_BOOSTER}/{node}");
    let exists = |node: &u32| matches!(threads::of_kernel(machine, &name(*node)), Ok(Some(_)));
    // The first is asked for in any case, so that its absence is reported.
    let nodes = std::iter::once(0).chain((1..).take_while(exists));
    nodes
        .map(|node| priority_of(format!("thread.{RCU_BOOSTER}{node}"), name(node), *priority))
        .collect()
}
