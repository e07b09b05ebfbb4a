//! Frequencies, idle states and link power.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check};
use takt_model::plan::{FullSpeed, Plan};
use takt_sys::Machine;
use takt_sys::paths::CPU;
use takt_sys::pci::DEVICES;

use super::setting::{Knob, Setting, Value, WantedSettings};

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
            .extend(plan.guest_cpus().iter().map(polling));
    }
    if live.disable_turbo {
        wanted_settings.settings.push(turbo(machine));
    }
    if live.pin_uncore {
        let check = Check::new(
            "uncore.frequency",
            "its maximum",
            "Load intel_uncore_frequency.",
        );
        let lack = "Linux does not control this processor's uncore";
        add_or_explain(wanted_settings, uncore(machine), check, lack);
    }
    if live.disable_aspm && plan.guests.values().any(|guest| !guest.pci.is_empty()) {
        let check = Check::new(
            ASPM_FINDING,
            "performance",
            "Check the guests' pci options.",
        );
        let lack =
            "no card has link power that Linux may control; 'lspci -vv' shows the firmware's";
        add_or_explain(wanted_settings, aspm(machine, plan), check, lack);
    }
}

fn add_or_explain(
    wanted_settings: &mut WantedSettings,
    found: Result<Vec<Setting>>,
    check: Check,
    lack: &str,
) {
    match found {
        Ok(settings) if !settings.is_empty() => wanted_settings.settings.extend(settings),
        none => {
            let answer = none.map(|_| Answer::NotApplicable(lack.into()));
            wanted_settings.findings.push(check.answer(answer));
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

fn turbo(machine: &Machine) -> Setting {
    let of_intel_pstate = format!("{CPU}/intel_pstate/no_turbo");
    if machine.has(&of_intel_pstate) {
        return Setting::file("cpu.no-turbo", of_intel_pstate, Value::text(1));
    }
    Setting::file("cpu.turbo", format!("{CPU}/cpufreq/boost"), Value::text(0))
        .optional(format!("{CPU}/cpu0/power"), "Linux does not control turbo")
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

const ASPM_FINDING: &str = "pcie.aspm";

/// Many firmwares keep ASPM to themselves. The kernel then refuses every policy, and hides
/// each device's files in link/.
fn aspm(machine: &Machine, plan: &Plan) -> Result<Vec<Setting>> {
    let present = machine.list(DEVICES)?;
    let cards = plan.guests.values().flat_map(|guest| &guest.pci);
    // A missing card is its guest's finding.
    for card in cards.filter(|card| present.contains(&card.address)) {
        let folder = format!("{DEVICES}/{}", card.address);
        let has_link = machine.list(&folder)?.iter().any(|name| name == "link");
        if has_link && !machine.list(format!("{folder}/link"))?.is_empty() {
            let knob = Knob::Choice("/sys/module/pcie_aspm/parameters/policy".into());
            return Ok(vec![Setting::new(
                ASPM_FINDING,
                knob,
                Value::text("performance"),
            )]);
        }
    }
    Ok(Vec::new())
}
