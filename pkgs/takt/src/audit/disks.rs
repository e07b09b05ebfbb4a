//! What the next update needs of the disks: room, and a way back.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::{GateSettings, Plan};
use takt_model::trial::Outcome;
use takt_sys::files::Compare;
use takt_sys::paths::STATE_FOLDER;
use takt_sys::space::Space;
use takt_sys::state::RunState;
use takt_sys::way_back::WayBack;
use takt_sys::{Machine, nixos};

const WAY_BACK_ID: &str = "gate.way-back";
const DISK_PREFIX: &str = "disk.";

pub(crate) struct Disk<'a> {
    pub name: &'static str,
    path: &'a Path,
    remedy: &'static str,
}

pub(super) fn is_own(finding: &Finding) -> bool {
    finding.id == WAY_BACK_ID || finding.id.starts_with(DISK_PREFIX)
}

pub(super) fn observe(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let rooms = spaces(machine, plan).map(|(disk, space)| room(&disk, space));
    way_back(machine, plan).into_iter().chain(rooms).collect()
}

/// `None` where a saved machine holds no answer.
fn if_known<T>(machine: &Machine, answer: Result<T>) -> Option<Result<T>> {
    (machine.is_live() || answer.is_ok()).then_some(answer)
}

pub(crate) fn spaces<'a>(
    machine: &'a Machine,
    plan: &'a Plan,
) -> impl Iterator<Item = (Disk<'a>, Result<Space>)> {
    let disk = |name, path, remedy| Disk { name, path, remedy };
    let collect = "Delete old generations with 'nix-collect-garbage --delete-older-than 30d'.";
    let prune = "Move runs, traces or guests' files away, or lower takt.storage.maxMiB.";
    let shorten = "Lower boot.loader.systemd-boot.configurationLimit, and rebuild.";
    let mut disks = vec![
        disk("root", Path::new(nixos::PROFILES), collect),
        disk("data", Path::new(STATE_FOLDER), prune),
    ];
    if let Some(gate) = &plan.gate {
        disks.push(disk("boot", &gate.boot_partition, shorten));
        let clear = "Remove files that no system needs from the EFI system partition.";
        disks.extend((gate.esp != gate.boot_partition).then(|| disk("esp", &gate.esp, clear)));
    }
    disks.into_iter().filter_map(|disk| {
        let question = format!("the room on the {} disk", disk.name);
        let space = machine.ask(&question, || Space::of(disk.path));
        Some((disk, if_known(machine, space)?))
    })
}

fn room(disk: &Disk, space: Result<Space>) -> Finding {
    let remedy = match &space {
        Ok(space) if space.is_read_only => "Look for disk errors in 'journalctl -k', and reboot.",
        _ => disk.remedy,
    };
    let expected = format!("a tenth or 2 GiB free in {}", disk.path.display());
    Check::new(format!("{DISK_PREFIX}{}", disk.name), expected, remedy).answer(space.map(|space| {
        let (free_mib, size_mib) = (space.free_bytes >> 20, space.size_bytes >> 20);
        if space.is_read_only {
            Answer::Wrong("it is read-only".into())
        } else if space.free_bytes < space.least_free_bytes() {
            Answer::Wrong(format!("{free_mib} of {size_mib} MiB free"))
        } else {
            // No figure, so that two audits of a healthy machine read the same.
            Answer::Right("enough".into())
        }
    }))
}

/// All that a snapshot keeps of the boot menu, whose entries may hold secrets.
#[derive(Serialize, Deserialize)]
enum Route {
    To(String),
    Broken(String),
    FirstTrial,
}

fn route(machine: &Machine, gate: &GateSettings) -> Result<Route> {
    // For anyone but root it is unknown.
    machine.list(&gate.boot_partition)?;
    let way_back = WayBack::of(machine, gate);
    let is_on_trial = (RunState::of(machine).gate()?).is_none_or(|it| it.state == Outcome::OnTrial);
    let name = |system: &Path| nixos::generation_of(machine, system).to_string();
    let newest = way_back.kept_systems().into_iter().next();
    Ok(match (way_back.check(Compare::Sizes), newest) {
        (Ok(entry), Some(newest)) if entry.system != newest => Route::Broken(format!(
            "only the older {}, as {} is not whole",
            name(&entry.system),
            name(&newest)
        )),
        (Ok(entry), _) => Route::To(name(&entry.system)),
        (Err(_), None) if is_on_trial => Route::FirstTrial,
        (Err(why), _) => Route::Broken(format!("{why:#}")),
    })
}

/// `None` with the gate off, and for a machine that was saved without its boot partition.
pub(crate) fn way_back(machine: &Machine, plan: &Plan) -> Option<Finding> {
    let gate = plan.gate.as_ref()?;
    let found = match machine.unrecorded().filter(|it| !it.is_live()) {
        Some(tree) => route(&tree, gate),
        None => machine.ask("the way back", || route(&Machine::live(), gate)),
    };
    let remedy = "Make room on the boot partition, and run 'nixos-rebuild boot' with the kept \
        system, after removing any damaged file that is named here. Until a system is kept, \
        mend the trial's cause and reboot.";
    let check = Check::new(WAY_BACK_ID, "a whole copy of the last kept system", remedy);
    Some(
        check.answer(if_known(machine, found)?.map(|route| match route {
            Route::To(generation) => Answer::Right(generation),
            Route::Broken(why) => Answer::Wrong(why),
            Route::FirstTrial => Answer::NotApplicable("this is the first trial".into()),
        })),
    )
}
