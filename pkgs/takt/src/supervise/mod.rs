//! Looks after one start of one guest: notices a crash, a hang or a miss, keeps the evidence, and
//! restarts a guest that hangs if that is declared. It only reads the guest's memory.

mod archive;
pub mod core_dumps;
pub mod counters;
pub mod incident;
pub mod judge;
mod ring;
mod supervisor;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, sleep};

use anyhow::Result;
use takt_agent::protocol::Request;
use takt_channel::health::{Reading, connect};
use takt_model::health::{Health, Supervision};
use takt_model::plan::{Guest, Plan};
use takt_sys::Machine;
use takt_sys::paths::GUEST_LOGS_FOLDER;
use takt_sys::qmp::Qmp;
use takt_sys::warning::warn;

use crate::guest::process::Qemu;
use crate::guest::{client, health};
use archive::Archive;
use counters::Totals;
use judge::{Judge, LOOK_EVERY};
use ring::Ring;
use supervisor::{Supervisor, read};

/// The guest's journal and core dumps.
pub fn logs_of(machine: &Machine, name: &str) -> PathBuf {
    machine.path(GUEST_LOGS_FOLDER).join(name)
}

/// Starts before the guest's QEMU, and returns after its end.
pub(crate) fn supervise(
    machine: &Machine,
    plan: &Plan,
    name: &str,
    is_stopped: &dyn Fn() -> bool,
) -> Result<()> {
    let guest = plan.guest(name)?;
    let Some(settings) = &guest.health else {
        return Ok(());
    };
    let Some(qemu) = &await_qemu(machine, name, guest, is_stopped)? else {
        return Ok(());
    };
    let folder = guest.runtime_folder();
    let memory = settings.has_memory().then(|| connect(folder)).transpose()?;
    let listen = || Qmp::greet(Qmp::dial(&folder.join("events.qmp"))?);
    let watchdog = settings.watchdog.then(listen).transpose()?;
    let start_ring = || Ring::start(machine, name, guest, qemu).map_err(warn).ok();
    let ring = settings.traces.then(start_ring).flatten();
    let (memory, ring) = (memory.as_ref(), ring.as_ref());

    let earlier = health::last(machine, name).unwrap_or_default();
    let is_resumed = earlier.qemu_pid == qemu.pid;
    let (health, counted) = match is_resumed {
        true => (earlier, read(memory, guest)),
        false => {
            let fresh = Health {
                qemu_pid: qemu.pid,
                incidents: earlier.incidents,
                ..Health::default()
            };
            (fresh, Reading::default())
        }
    };
    let mut archive = Archive::new(machine, name);
    if let Some(memory) = memory {
        archive.keep_journal(memory, settings.journal_mib, is_resumed);
    }
    let ((drafts, archives), (dumps, fetches)) = (mpsc::channel(), mpsc::sync_channel(1));
    thread::scope(|scope| {
        scope.spawn(move || archive.run(archives, ring));
        scope.spawn(|| {
            (fetches.into_iter()).for_each(|()| fetch_dump(machine, name, guest, settings))
        });
        let supervisor = Supervisor {
            machine,
            plan,
            name,
            guest,
            settings,
            qemu,
            memory,
            ring,
            watchdog,
            known_dumps: counted.core_dumps,
            judge: Judge::new(settings, &guest.control_services, health, counted),
            totals: [(); 2].map(|()| Totals::read(machine, plan, qemu)),
            recorded_at: BTreeMap::new(),
            fetched_at: None,
            drafts,
            dumps,
        };
        supervisor.run(is_stopped);
    });
    Ok(())
}

fn await_qemu(
    machine: &Machine,
    name: &str,
    guest: &Guest,
    is_stopped: &dyn Fn() -> bool,
) -> Result<Option<Qemu>> {
    while !is_stopped() {
        // Finding QEMU reads all of /proc, and the guest may be down for good.
        if machine.has(&guest.qmp_socket)
            && let Some(qemu) = Qemu::find(machine, name)?
            && qemu.vcpus.len() == guest.cpus.len()
        {
            return Ok(Some(qemu));
        }
        sleep(5 * LOOK_EVERY);
    }
    Ok(None)
}

fn fetch_dump(machine: &Machine, name: &str, guest: &Guest, settings: &Supervision) {
    let stored = client::call(guest, &Request::CoreDump {})
        .and_then(|wire| core_dumps::receive(machine, name, wire, settings.core_dumps_mib));
    match stored {
        Ok(path) => eprintln!("takt: kept the core dump {}", path.display()),
        Err(error) => warn(error.context("a core dump was not kept")),
    }
}
