//! Which systems a tour boots, and in which order.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use takt_model::plan::Plan;
use takt_model::tour::{FULL_SYSTEM, ScheduledBoot};
use takt_sys::boot_loader::BootLoader;
use takt_sys::{Machine, nixos};

/// The booted system's stages, or those of them that are `wanted`, and then itself.
pub fn systems(machine: &Machine, plan: &Plan, wanted: &[String]) -> Result<Vec<ScheduledBoot>> {
    let gate = plan.gate.as_ref().context(
        "a tour needs the gate's boot menu and watchdog; boot the full system, with takt.gate.enable",
    )?;
    let (loader, booted) = (BootLoader::of(machine, gate), nixos::booted(machine)?);
    ensure!(
        loader
            .staged()?
            .is_some_and(|it| it.system == booted.system),
        "the next boot would be another system than this one; reboot first"
    );
    let stop = |name: &str, system: &Path, entry_id| ScheduledBoot {
        name: name.into(),
        round: 0,
        system: system.into(),
        entry_id,
    };
    let mut stages = Vec::new();
    for (name, system) in nixos::specialisations(machine, &booted.system) {
        let entries = loader.entries_of(&system)?;
        let entry = entries.iter().find(|entry| entry.is_stage());
        stages.extend(entry.map(|it| stop(&name, &it.system, Some(it.id.clone()))));
    }
    let names: Vec<_> = stages.iter().map(|stage| stage.name.clone()).collect();
    ensure!(
        !names.is_empty(),
        r#"this system has no stages; set takt.stages = [ "untuned" "thesis" "peer" ], rebuild and reboot ("peer" takes a build machine)"#
    );
    for name in wanted {
        ensure!(
            names.contains(name),
            "{name:?} is not among takt.stages; choose from {}",
            names.join(", ")
        );
    }
    stages.retain(|stage| wanted.is_empty() || wanted.contains(&stage.name));
    stages.push(stop(FULL_SYSTEM, &booted.system, None));
    Ok(stages)
}

/// Every other round goes backwards, so that a drift, as of the temperature, favours none.
pub fn alternate(systems: &[ScheduledBoot], rounds: u32) -> Vec<ScheduledBoot> {
    let stops_of = |round| {
        let mut stops = systems.to_vec();
        if round % 2 == 0 {
            stops.reverse();
        }
        stops
            .into_iter()
            .map(move |stop| ScheduledBoot { round, ..stop })
    };
    (1..=rounds).flat_map(stops_of).collect()
}
