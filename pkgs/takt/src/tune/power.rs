//! Frequencies and idle states.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check};
use takt_model::plan::{FullSpeed, Plan};
use takt_sys::Machine;
use takt_sys::paths::CPU;

use super::setting::{Setting, Value, WantedSettings};

pub(crate) fn demand(machine: &Machine, plan: &Plan, wanted_settings: &mut WantedSettings) {
    let live = &plan.live;
    let at_full_speed = match live.full_speed {
        FullSpeed::All => plan.boot.all_cpus(),
        FullSpeed::Isolated => plan.boot.isolated_cpus.clone(),
        FullSpeed::None => CpuSet::default(),
    };
    wanted_settings
        .settings
        .extend(at_full_speed.iter().map(governor));
    if live.poll_isolated_cpus {
        // Not the idle siblings: one that spun would take half of the guest's core.
        wanted_settings
            .settings
            .extend(plan.real_time_cpus().iter().map(polling));
    }
    if live.disable_turbo {
        wanted_settings.settings.extend(turbo(machine));
    }
    if live.pin_uncore {
        let check = Check::new(
            "uncore.frequency",
            "its maximum",
            "Load intel_uncore_frequency.",
        );
        match uncore(machine) {
            Ok(settings) if !settings.is_empty() => wanted_settings.settings.extend(settings),
            none => {
                let lack = "Linux does not control this processor's uncore";
                let answer = none.map(|_| Answer::NotApplicable(lack.into()));
                wanted_settings.findings.push(check.answer(answer));
            }
        }
    }
}

fn governor(cpu: u32) -> Setting {
    let path = format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor");
    Setting::file(
        format!("cpu{cpu}.governor"),
        path,
        Value::text("performance"),
    )
    .optional(
        format!("{CPU}/cpu{cpu}/power"),
        "Linux does not scale the frequency",
    )
}

fn polling(cpu: u32) -> Setting {
    let path = format!("{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us");
    // "n/a" is the kernel's word for "no wake-up latency is tolerable".
    Setting::file(format!("cpu{cpu}.resume-latency"), path, Value::text("n/a"))
}

/// `None` without a frequency driver, which may still be loading. The audit then asks the processor.
pub(crate) fn turbo(machine: &Machine) -> Option<Setting> {
    let knobs = [
        ("cpu.no-turbo", "intel_pstate/no_turbo", 1),
        ("cpu.turbo", "cpufreq/boost", 0),
    ];
    knobs.into_iter().find_map(|(id, file, off)| {
        let path = format!("{CPU}/{file}");
        (machine.has(&path)).then(|| Setting::file(id, path, Value::text(off)))
    })
}

fn uncore(machine: &Machine) -> Result<Vec<Setting>> {
    const FOLDER: &str = "intel_uncore_frequency";
    if !machine.list(CPU)?.iter().any(|name| name == FOLDER) {
        return Ok(Vec::new());
    }
    // Newer processors also have a folder for each cluster, which these cover.
    let mut dies = machine.list(format!("{CPU}/{FOLDER}"))?;
    dies.retain(|name| name.starts_with("package_"));
    let pin = |die: &String| {
        let most = Value::Text(machine.read(format!("{CPU}/{FOLDER}/{die}/max_freq_khz"))?);
        let least = format!("{CPU}/{FOLDER}/{die}/min_freq_khz");
        Ok(Setting::file(format!("uncore.{die}"), least, most))
    };
    dies.iter().map(pin).collect()
}
