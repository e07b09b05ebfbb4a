//! The processor's frequency, where the firmware has the last word.

use anyhow::Result;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::Plan;
use takt_sys::paths::CPU;
use takt_sys::{Machine, cpuinfo};

use crate::tune::power;

/// `reboot` is the remedy where the kernel obeys its parameter.
pub(super) fn driver(machine: &Machine, plan: &Plan, reboot: &str) -> Finding {
    let check = |remedy| {
        let expected = "no P-state driver that chooses the frequency";
        Check::new("cpu.frequency-driver", expected, remedy)
    };
    if machine.has(format!("{CPU}/cpu0/power")) && !machine.has(format!("{CPU}/cpu0/cpufreq")) {
        return check(reboot).answer(Ok(Answer::Right("no driver".into())));
    }
    // intel_pstate calls itself intel_cpufreq in its passive mode.
    let is_pstate = |name: &str| name.contains("pstate") || name == "intel_cpufreq";
    match machine.read(format!("{CPU}/cpu0/cpufreq/scaling_driver")) {
        // Where the firmware has enabled HWP, the kernel ignores intel_pstate=disable.
        Ok(name) if is_pstate(&name) && cpuinfo::has_flag(machine, "hwp").unwrap_or(false) => {
            let remedy = "Keep takt.tuning.fullSpeed on, and run 'takt apply'. Or turn off Speed \
                Shift (HWP) in the firmware, or set takt.tuning.disablePstateDriver = false.";
            check(remedy).answer(held_frequency(machine, plan, &name))
        }
        name => check(reboot).answer(name.map(|name| Answer::of(!is_pstate(&name), name))),
    }
}

/// Under the performance governor the driver gives HWP one level as both its least and its most.
fn held_frequency(machine: &Machine, plan: &Plan, driver: &str) -> Result<Answer> {
    for cpu in plan.guests.values().flat_map(|guest| guest.cpus.iter()) {
        let read = |file| machine.read(format!("{CPU}/cpu{cpu}/cpufreq/scaling_{file}"));
        let governor = read("governor")?;
        let limits = read("min_freq").ok().zip(read("max_freq").ok());
        if governor != "performance" && limits.is_none_or(|(least, most)| least != most) {
            let found = format!("{driver}, with {governor} on CPU {cpu}");
            return Ok(Answer::Wrong(found));
        }
    }
    Ok(Answer::Right(format!("{driver}, held at one frequency")))
}

/// `None` where turbo may stay on, or Linux has a knob for it.
pub(super) fn turbo_without_a_driver(machine: &Machine, plan: &Plan) -> Option<Finding> {
    if !plan.live.disable_turbo || power::turbo(machine).is_some() {
        return None;
    }
    let answer = || -> Result<Answer> {
        // Intel's and AMD's. The firmware withholds them when it turns turbo off.
        for flag in ["ida", "cpb"] {
            if cpuinfo::has_flag(machine, flag)? {
                let found = format!("the CPU flag {flag}, and no frequency driver");
                return Ok(Answer::Wrong(found));
            }
        }
        Ok(Answer::NotApplicable("the processor offers none".into()))
    };
    let remedy = "Turn off Turbo Boost (Core Performance Boost) in the firmware. If the flag \
        stays, set takt.tuning.disableTurbo = false.";
    Some(Check::new("cpu.turbo", "no turbo", remedy).answer(answer()))
}
