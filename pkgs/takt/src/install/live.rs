//! A live image on a PC that may not be the declared one.

use std::fmt::{self, Write};

use anyhow::{Result, ensure};
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::{PciDevice, Plan};
use takt_model::text::printable;
use takt_sys::{Machine, meminfo, pci};

use super::payload::Payload;
use crate::audit;

const SMALL_PAGE_KIB: u64 = 2048;
/// What the console and the live image's files need.
const RESERVE_KIB: u64 = 1 << 20;

const ON_ANY_PC: &str = "
  takt inspect             cores, cards, and what to change in the firmware
  takt suggest --cores 1   a declaration that fits this PC
  takt qualify             whether the board can meet a limit (10 minutes)";
const ON_THE_DECLARED_PC: &str = "
  takt status              whether the guests are up
  takt audit               whether every tuning is in effect
  takt bench               the worst case (10 minutes)";
const TO_INSTALL: &str = "
  takt install             the disks, and how to install on one";

fn card(machine: &Machine, declared: &PciDevice) -> Finding {
    let found = pci::Device::at(machine, &declared.address).id();
    let answer = found.map(|id| {
        let id = id.unwrap_or("an empty slot".into());
        Answer::of(id == declared.id, id)
    });
    Check::new(format!("card {}", declared.address), &declared.id, "").answer(answer)
}

/// How the PC differs from the declaration.
fn mismatches(machine: &Machine, plan: &Plan) -> Vec<String> {
    let mut findings = audit::boot::hardware(machine, &plan.boot);
    let cards = plan.guests.values().flat_map(|guest| &guest.pci);
    findings.extend(cards.map(|it| card(machine, it)));
    let wrong = findings.iter().filter(|it| !it.is_acceptable());
    wrong.map(Finding::to_string).collect()
}

/// None of them stops an installation, since a disk can be meant for another PC.
pub(super) fn obstacles_to_booting(machine: &Machine, payload: &Payload) -> Vec<String> {
    let differences = payload.plan().map(|plan| mismatches(machine, &plan));
    let mut obstacles: Vec<_> = (differences.iter().flatten())
        .map(|it| format!("this PC is not as {} declares: {it}", payload.host))
        .collect();
    if !machine.has("/sys/firmware/efi") {
        obstacles.push("this is a BIOS boot; set the firmware to UEFI for the new system".into());
    }
    obstacles
}

/// `booted` is `None` in the safe entry. At 80 columns it fits 25 lines.
pub fn welcome(
    machine: &Machine,
    booted: Option<&Plan>,
    payload: Option<&Payload>,
) -> Result<String, fmt::Error> {
    let mut text = String::from(match booted {
        Some(_) => "This is takt's tuned entry.\n",
        None => "This is takt's safe entry: no isolation, no guest, no card or disk touched.\n",
    });
    let carried = payload.and_then(Payload::plan);
    let differences = (booted.or(carried.as_ref())).map(|plan| mismatches(machine, plan));
    let differences = differences.unwrap_or_default();
    if !differences.is_empty() {
        let host = payload.map_or("the image".into(), |it| printable(&it.host));
        writeln!(text, "\nThis PC is not as {host} declares:")?;
        (differences.iter()).try_for_each(|it| writeln!(text, "  {it}"))?;
        writeln!(text, "Correct the declaration and build the image again.")?;
        if booted.is_some() {
            writeln!(text, "Reboot into the safe entry to see the PC untuned.")?;
        }
    }
    let steps = match booted.is_some() && differences.is_empty() {
        true => ON_THE_DECLARED_PC,
        false => ON_ANY_PC,
    };
    let install = payload.map_or("", |_| TO_INSTALL);
    writeln!(text, "\nRun next:{steps}{install}")?;
    writeln!(text, "\n'takt welcome' shows this again.")?;
    Ok(text)
}

/// Asked for on its command line, the kernel takes 2 MiB pages until it has no memory left to
/// boot in. So a live image asks for them later, and only if they fit.
pub fn reserve_small_pages(machine: &Machine, plan: &Plan) -> Result<()> {
    let guests = || (plan.guests.values()).filter(|guest| guest.page_kib == SMALL_PAGE_KIB);
    let needed_kib: u64 = guests().map(|guest| guest.memory_mib * 1024).sum();
    let available_kib = meminfo::kib(machine, meminfo::OF_MACHINE, "MemAvailable")?;
    ensure!(
        needed_kib + RESERVE_KIB <= available_kib,
        "the guests need {} MiB, which this PC cannot spare; lower their memoryMiB",
        needed_kib >> 10
    );
    for node in guests().map(|guest| guest.numa_node) {
        let sharing = guests().filter(|guest| guest.numa_node == node);
        let pages: u64 = sharing.map(|guest| guest.memory_mib / 2).sum();
        let folder = node.map_or("/sys/kernel/mm".into(), |node| {
            format!("/sys/devices/system/node/node{node}")
        });
        let file = format!("{folder}/hugepages/hugepages-{SMALL_PAGE_KIB}kB/nr_hugepages");
        machine.write(file, &pages.to_string())?;
    }
    Ok(())
}
