//! Shows the host, through shared memory, that the guest lives, what its control services do, and
//! what it logs. Only reading the host's clock makes an exit.

mod services;

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_channel::health::{self, BEATS_AT, CORE_DUMPS_AT, journal};
use takt_channel::memory::Memory;
use takt_channel::ring::Words;
use takt_sys::Machine;
use takt_sys::warning::warn_on_error;

use crate::{clock, core_dump};
use services::Services;

/// modules/host/guests/hardware.nix puts it there.
const DEVICE: &str = "/sys/bus/pci/devices/0000:00:1e.0";
const PAUSE: Duration = Duration::from_millis(250);
const CLOCK_PAUSE: Duration = Duration::from_secs(16);
/// More than a tick, so that a pause ends with one and needs no interrupt of its own.
const TIMER_SLACK_NS: u64 = 20_000_000;

/// Returns only what went wrong.
pub fn run(machine: &Machine, services: &[String], reports_clock: bool) -> Result<()> {
    let memory = &open(machine).context(
        "cannot use the health memory; run as root, in a guest with health.heartbeat = true",
    )?;
    rustix::thread::set_current_timer_slack(TIMER_SLACK_NS.try_into().ok())?;
    thread::scope(|scope| {
        scope.spawn(|| warn_on_error(pass_journal_on(memory)));
        // Apart from the beat, since systemd may be slow to answer.
        scope.spawn(|| warn_on_error(watch_services(machine, memory, services)));
        if reports_clock {
            scope.spawn(|| report_clock(memory));
        }
        loop {
            count_one(memory, BEATS_AT);
            thread::sleep(PAUSE);
        }
    })
}

fn report_clock(memory: &Memory) {
    loop {
        let offset_s = clock::offset_ns().ok().map(|it| it as f32 / 1e9);
        health::write_clock_offset(memory, offset_s);
        thread::sleep(CLOCK_PAUSE);
    }
}

fn open(machine: &Machine) -> Result<Memory> {
    // Firmware may leave the memory of a device without a driver turned off.
    if machine.read(format!("{DEVICE}/enable"))? == "0" {
        machine.write(format!("{DEVICE}/enable"), "1")?;
    }
    let file = machine.path(DEVICE).join("resource2");
    let memory = Memory::map_device(&file, health::MEMORY_BYTES)?;
    ensure!(health::has_header(&memory), "it has another layout");
    journal::touch(&memory);
    Ok(memory)
}

fn count_one(memory: &Memory, at: usize) {
    memory.store(at, memory.load(at, Acquire).wrapping_add(1), Release);
}

fn pass_journal_on(memory: &Memory) -> Result<()> {
    let is_first_start = journal::written_words(memory) == 0;
    let mut reader = Command::new("journalctl")
        .args([
            "--follow",
            "--boot",
            "--no-hostname",
            "--output=short-monotonic",
        ])
        .arg(if is_first_start {
            "--no-tail"
        } else {
            "--lines=0"
        })
        .stdout(Stdio::piped())
        .spawn()
        .context("the host gets no journal, as journalctl does not run")?;
    let mut lines = reader.stdout.take().context("journalctl has no output")?;
    let mut chunk = [0; 4096];
    while let count @ 1.. = lines.read(&mut chunk)? {
        journal::append(memory, &chunk[..count]);
    }
    anyhow::bail!("journalctl has ended ({})", reader.wait()?)
}

fn watch_services(machine: &Machine, memory: &Memory, names: &[String]) -> Result<()> {
    let mut services = Services::new(machine, memory, names)?;
    let mut known_dump = None;
    loop {
        services.look(services::ask_systemd);
        let dump = core_dump::newest(machine);
        if dump.is_some() && dump != known_dump {
            known_dump = dump;
            count_one(memory, CORE_DUMPS_AT);
        }
        thread::sleep(PAUSE);
    }
}
