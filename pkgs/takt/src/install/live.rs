//! A live image on a PC that may not be the declared one.

use std::fmt::{self, Write};

use anyhow::{Result, ensure};
use takt_model::finding::Finding;
use takt_model::plan::{PciDevice, Plan};
use takt_model::text::printable;
use takt_sys::pci::Device;
use takt_sys::{Machine, meminfo};

use super::payload::Payload;
use crate::audit::forecast;
use crate::guest::vfio;

const SMALL_PAGE_KIB: u64 = 2048;
/// What the console and the live image's files need.
const RESERVE_KIB: u64 = 1 << 20;
/// What is left of the console beside the login's lines and the prompt.
const SCREEN_LINES: usize = 22;
const SCREEN_COLUMNS: usize = 80;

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

/// None of them stops an installation, since a disk can be meant for another PC.
pub fn obstacles_to_booting(machine: &Machine, payload: &Payload, disks: &[&str]) -> Vec<String> {
    let mut obstacles = Vec::new();
    if let Some(plan) = payload.plan() {
        let differences = forecast::differences(machine, &plan).into_iter();
        let host = &payload.host;
        obstacles.extend(differences.map(|it| format!("this PC is not as {host} declares: {it}")));
        obstacles.extend(forecast::obstacles(machine, &plan).iter().map(|it| {
            let remedy = it.remedy.as_deref().unwrap_or_default();
            format!("the first trial would fail on {it}. {remedy}")
                .trim_end()
                .to_owned()
        }));
        for (name, guest) in plan.all_guests() {
            for PciDevice { address, id } in &guest.pci {
                let places = vfio::addresses_of(machine, id).unwrap_or_default();
                if !places.is_empty() && !places.contains(address) {
                    let places = places.join(" and ");
                    obstacles.push(format!(
                        "a card {id} is at {places}; correct takt.guests.{name}.pci in /etc/nixos \
                         after the first boot, and rebuild"
                    ));
                }
                let lost = vfio::disks_on(&Device::at(machine, address)).unwrap_or_default();
                let lost = lost.iter().filter(|disk| disks.contains(&disk.as_str()));
                obstacles.extend(lost.map(|disk| {
                    format!("{disk} is on {address}, so with the system there {name} cannot start")
                }));
            }
        }
    }
    if !machine.has("/sys/firmware/efi") {
        obstacles.push("this is a BIOS boot; set the firmware to UEFI for the new system".into());
    }
    obstacles
}

/// Within `room` lines, but for the heading and one of them.
fn list_obstacles(obstacles: &[Finding], room: usize, command: &str) -> String {
    if obstacles.is_empty() {
        return String::new();
    }
    let line = |it: &Finding| format!("{}: {}", it.id, it.found.as_deref().unwrap_or("unknown"));
    let mut lines: Vec<_> = obstacles.iter().map(|it| printable(&line(it))).collect();
    let room = room.saturating_sub(2).max(1);
    if lines.len() > room {
        let rest = lines.split_off(room - 1);
        lines.push(format!("and {} more", rest.len()));
    }
    let lines = (lines.iter()).map(|it| format!("  {it:.0$}\n", SCREEN_COLUMNS - 2));
    format!(
        "\nThe first trial would fail ('takt {command}' says more):\n{}",
        lines.collect::<String>()
    )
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
    let differences =
        (booted.or(carried.as_ref())).map(|plan| forecast::differences(machine, plan));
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
    let end = format!("\nRun next:{steps}{install}\n\n'takt welcome' shows this again.\n");
    // Only the carried plan has the gate.
    let obstacles = (carried.as_ref().or(booted)).map(|plan| forecast::obstacles(machine, plan));
    let room = SCREEN_LINES.saturating_sub(text.lines().count() + end.lines().count());
    let command = payload.map_or("inspect", |_| "install");
    Ok(text + &list_obstacles(&obstacles.unwrap_or_default(), room, command) + &end)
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
