//! What the firmware, the kernel and its command line decide. These are only read back.

use anyhow::Result;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::{Boot, Plan, Stage, Vendor};
use takt_sys::paths::{CLOCKSOURCE, CPU};
use takt_sys::{Machine, cpuinfo, meminfo, watchdog};

use super::{frequency, sharing};
use crate::tune::setting::{Setting, Value};
use crate::tune::watch_loop;

const REBOOT: &str = "Boot the system that this plan belongs to.";
pub(super) const NO_TSC: &str = "The kernel gave up the TSC; 'dmesg | grep -i tsc' says why. \
    Update the firmware, or use another PC.";
pub(super) const NO_WATCHDOG: &str = "Turn on the watchdog timer in the firmware. If the board \
    has none, set takt.gate.watchdogSeconds = null; a trial that hangs then needs a power cycle.";

/// Parameters whose effect a file shows: the parameter, the file, and its content. This list and the
/// next serve the tunings that released plans have. A new tuning says `readsBack` in the table.
const EFFECTS: &[(&str, &str, &str)] = &[
    ("nmi_watchdog=0", "/proc/sys/kernel/nmi_watchdog", "0"),
    ("nosoftlockup", "/proc/sys/kernel/soft_watchdog", "0"),
    ("nosmt", "/sys/devices/system/cpu/smt/active", "0"),
    (
        "idle=poll",
        "/sys/devices/system/cpu/cpuidle/current_driver",
        "none",
    ),
];

/// Parameters that /sys/module shows as modules/host/tuning/table/ writes them.
const MODULE_PARAMETERS: &[&str] = &[
    "intel_idle.max_cstate",
    "kvm.kvmclock_periodic_sync",
    "kvm.lapic_timer_advance",
    "kvm_amd.avic",
    "kvm_amd.pause_filter_count",
    "kvm_intel.enable_apicv",
    "kvm_intel.ple_gap",
    "processor.max_cstate",
    "rcupdate.rcu_normal_after_boot",
    "rcutree.nohz_full_patience_delay",
];

pub(crate) fn observe(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let mut findings = settled(machine, plan);
    if (plan.gate.as_ref()).is_some_and(|gate| gate.watchdog_s.is_some()) {
        findings.push(fed_watchdog(machine));
    }
    findings.extend(frequency::turbo_without_a_driver(machine, plan));
    findings.extend(watch_loop::observe(machine, plan));
    findings.extend(tsc_timer(machine, plan));
    findings
}

/// A remark and no failure, since only the user can say whether the counters may be trusted.
fn tsc_timer(machine: &Machine, plan: &Plan) -> Option<Finding> {
    let is_stopped = (plan.boot.kernel_parameters.iter()).any(|it| it == "tsc=reliable");
    let found = "a timer interrupts one CPU after the other every ten minutes; \
        takt.tuning.trustTsc stops it";
    let check = Check::new("clock.tsc-timer", "none", "");
    (!is_stopped && cpuinfo::has_flag(machine, "tsc_adjust").ok()?)
        .then(|| check.answer(Ok(Answer::NotApplicable(found.into()))))
}

/// Whether this is the declared PC, whichever system is booted on it.
pub(crate) fn hardware(machine: &Machine, boot: &Boot) -> Vec<Finding> {
    let online = Setting::file(
        "cpu.online",
        format!("{CPU}/online"),
        Value::CpuList(boot.all_cpus()),
    )
    .remedy("Set takt.machine.cpus to the CPUs that 'lscpu' shows online.");
    let mut findings = vec![vendor(machine, boot.vendor), online.observe(machine)];
    findings.extend(boot.memory_mib.map(|declared| memory(machine, declared)));
    findings
}

/// What is final by the time that the gate starts. The watchdog's and the frequency's drivers
/// may still be loading then, and `takt watch` starting.
pub(crate) fn settled(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let boot = &plan.boot;
    let declares = |parameter: &str| boot.kernel_parameters.iter().any(|it| it == parameter);
    let mut findings = Vec::from_iter(boot.stage.map(stage));
    findings.extend([preempt_rt(machine), command_line(machine, boot)]);
    findings.extend(hardware(machine, boot));
    findings.push(isolation(machine, boot));
    if value_of(boot, "nohz_full").is_some() {
        let wanted = Value::CpuList(boot.isolated_cpus.clone());
        findings.push(
            Setting::file("cpu.nohz-full", format!("{CPU}/nohz_full"), wanted)
                .remedy(format!("{REBOOT} Its kernel needs NO_HZ_FULL."))
                .observe(machine),
        );
    }
    findings.push(sharing::cores(machine, plan));
    findings.extend(sharing::caches(machine, plan));
    findings.push(
        Setting::file("clock.source", CLOCKSOURCE, Value::text("tsc"))
            .remedy(NO_TSC)
            .observe(machine),
    );

    findings.extend(crate::guest::memory::observe_pools(machine, plan));
    if plan.all_guests().any(|(_, guest)| !guest.pci.is_empty()) {
        findings.push(iommu(machine));
    }
    if declares("intel_pstate=disable") || declares("amd_pstate=disable") {
        findings.push(frequency::driver(machine, plan, REBOOT));
    }

    if declares("nospectre_v2") {
        findings.push(mitigations_off(machine));
    }
    for (parameter, path, content) in EFFECTS.iter().filter(|effect| declares(effect.0)) {
        let name = parameter.split('=').next().unwrap_or(parameter);
        findings.push(effect(machine, name, path, content));
    }
    for name in MODULE_PARAMETERS {
        let path = format!("/sys/module/{}", name.replace('.', "/parameters/"));
        findings.extend(value_of(boot, name).map(|value| effect(machine, name, &path, value)));
    }
    let read_back = |file| Setting::declared(file).remedy(REBOOT).observe(machine);
    findings.extend(boot.reads_back.iter().map(read_back));

    findings
}

/// The kernel obeys the last word.
fn value_of<'a>(boot: &'a Boot, name: &str) -> Option<&'a str> {
    let mut pairs = (boot.kernel_parameters.iter().rev()).filter_map(|it| it.split_once('='));
    pairs.find_map(|(key, value)| (key == name).then_some(value))
}

fn effect(machine: &Machine, name: &str, path: &str, content: &str) -> Finding {
    let remedy =
        format!("{REBOOT} Check that nothing overrides {name}, and that the processor offers it.");
    Setting::file(format!("parameter.{name}"), path, Value::text(content))
        .remedy(remedy)
        .observe(machine)
}

fn stage(stage: Stage) -> Finding {
    let remedy = "A stage is for measuring, and holds the control services. Reboot to leave it.";
    Check::new("system.stage", "the full system", remedy)
        .answer(Ok(Answer::Wrong(format!("the stage {stage}"))))
}

fn memory(machine: &Machine, declared_mib: u64) -> Finding {
    const ROUNDING_MIB: u64 = 1024;
    // The firmware, a built-in GPU and the kernel take theirs before MemTotal counts.
    let least = declared_mib.saturating_sub((declared_mib / 4).max(ROUNDING_MIB));
    let answer = || -> Result<Answer> {
        let total_mib = meminfo::total_mib(machine, meminfo::OF_MACHINE)?;
        Ok(Answer::of(
            total_mib >= least,
            format!("{total_mib} MiB usable"),
        ))
    };
    let remedy = "Look for a memory module that has failed, or set takt.machine.memoryMiB to \
        the usable MiB found here.";
    Check::new(
        "memory.installed",
        format!("about {declared_mib} MiB"),
        remedy,
    )
    .answer(answer())
}

pub(crate) fn isolation(machine: &Machine, boot: &Boot) -> Finding {
    let wanted = Value::CpuList(boot.isolated_cpus.clone());
    let setting = Setting::file("cpu.isolated", format!("{CPU}/isolated"), wanted);
    setting.remedy(REBOOT).observe(machine)
}

/// Takes what `uname -v` prints; mainline has no /sys/kernel/realtime.
pub(crate) fn is_preempt_rt(kernel_version: &str) -> bool {
    // Before Linux 5.4 these were two words.
    let padded = format!(" {kernel_version} ");
    padded.contains(" PREEMPT_RT ") || padded.contains(" PREEMPT RT ")
}

fn preempt_rt(machine: &Machine) -> Finding {
    let remedy = "Set boot.kernelPackages to pkgs.linuxPackages-rt, which takes a build machine, \
        and reboot.";
    let version = machine.read("/proc/sys/kernel/version");
    Check::new("kernel.preempt-rt", "PREEMPT_RT", remedy)
        .answer(version.map(|version| Answer::of(is_preempt_rt(&version), version)))
}

fn command_line(machine: &Machine, boot: &Boot) -> Finding {
    let answer = machine.read("/proc/cmdline").map(|line| {
        let padded = format!(" {line} ");
        let missing: Vec<_> = (boot.kernel_parameters.iter())
            .filter(|parameter| !padded.contains(&format!(" {parameter} ")))
            .collect();
        Answer::none_of(&missing)
    });
    Check::new("kernel.missing-parameters", "none", REBOOT).answer(answer)
}

fn vendor(machine: &Machine, vendor: Vendor) -> Finding {
    let expected = match vendor {
        Vendor::Intel => "GenuineIntel",
        Vendor::Amd => "AuthenticAMD",
    };
    let found = cpuinfo::value(machine, "vendor_id");
    Check::new("cpu.vendor", expected, "Correct takt.machine.vendor.")
        .answer(found.map(|found| Answer::of(found == expected, found)))
}

fn iommu(machine: &Machine) -> Finding {
    let units = machine.list("/sys/class/iommu");
    let answer = units.map(|units| match units.as_slice() {
        [] => Answer::Wrong("none".into()),
        units => Answer::Right(units.join(" ")),
    });
    let remedy = "Turn on VT-d (Intel) or IOMMU (AMD) in the firmware.";
    Check::new("iommu", "an active IOMMU", remedy).answer(answer)
}

fn mitigations_off(machine: &Machine) -> Finding {
    let state = machine.read(format!("{CPU}/vulnerabilities/spectre_v2"));
    Check::new("parameter.nospectre_v2", "no mitigation", REBOOT)
        .answer(state.map(|state| Answer::of(!state.starts_with("Mitigation"), state)))
}

fn fed_watchdog(machine: &Machine) -> Finding {
    let answer = || -> Result<Answer> {
        let files = machine.open_files(1)?;
        let Some(number) = files.iter().find_map(|it| it.strip_prefix("/dev/watchdog")) else {
            return Ok(Answer::Wrong("none".into()));
        };
        let name = format!("watchdog{number:0>1}");
        let identity = watchdog::identity(machine, &name)?;
        Ok(Answer::of(watchdog::can_reset(machine, &name)?, identity))
    };
    Check::new(
        "gate.watchdog",
        "a hardware watchdog that can reset, fed by systemd",
        NO_WATCHDOG,
    )
    .answer(answer())
}
