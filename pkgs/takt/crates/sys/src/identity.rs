//! Which PC this is, as far as a trial's verdict depends on it.

use std::path::Path;

use sha2::{Digest, Sha256};
use takt_model::trial::{Identity, Outcome};

use crate::history::History;
use crate::{Machine, cpuinfo};

/// Without the microcode's revision, which the system itself brings.
pub fn of(machine: &Machine) -> Identity {
    let dmi = |files: &[&str]| {
        let read = |file| machine.read(format!("/sys/class/dmi/id/{file}")).ok();
        files.iter().filter_map(read).collect::<Vec<_>>().join(" ")
    };
    let processor = ["model name", "stepping"].map(|key| cpuinfo::value(machine, key));
    let processor: Vec<_> = processor.into_iter().flatten().collect();
    // Records are passed on, and serial numbers should not be.
    let serial = hex::encode(&Sha256::digest(dmi(&["product_uuid", "board_serial"]))[..4]);
    let board = dmi(&["board_vendor", "board_name"]);
    Identity::from([
        ("board".into(), format!("{board} #{serial}").trim().into()),
        ("firmware".into(), dmi(&["bios_version", "bios_date"])),
        ("processor".into(), processor.join(", stepping ")),
    ])
}

/// The last PC that kept `system`, if none that did is this one. An older takt recorded no PC,
/// so what only it kept counts as kept here.
pub fn other_keeper(machine: &Machine, system: &Path) -> Option<Identity> {
    let trials = History::read(machine).trials.into_iter();
    let kept = trials.filter(|it| it.verdict == Outcome::Kept && it.generation.system == system);
    let (mut keepers, now): (Vec<_>, _) = (kept.filter_map(|it| it.machine).collect(), of(machine));
    keepers
        .pop()
        .filter(|last| *last != now && !keepers.contains(&now))
}

/// In words, how this PC differs from the one that kept `system`.
pub fn change_since_kept(machine: &Machine, system: &Path) -> Option<String> {
    let then = other_keeper(machine, system)?;
    let changes = of(machine).into_iter().filter_map(|(part, now)| {
        let old = then.get(&part).filter(|old| **old != now)?;
        Some(format!("the {part} is {now:?}, and was {old:?}"))
    });
    Some(changes.collect::<Vec<_>>().join("; "))
}
