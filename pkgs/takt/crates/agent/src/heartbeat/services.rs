//! The state of the control services. systemd is asked only when something has happened, so a
//! steady guest starts no process for it.

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use takt_channel::health::{CYCLES_AT, ENDED_SESSION_AT, PID_AT, SESSION_AT, Service};
use takt_channel::memory::Memory;
use takt_channel::ring::Words;
use takt_model::health::ServiceState;
use takt_sys::{Machine, programs};

/// systemd makes `invocation:UNIT` here at each start of a unit, and removes it at each end.
const UNITS_FOLDER: &str = "/run/systemd/units";
/// A cycle that is still for so many looks may belong to a service that is slow to stop.
const STILL_LOOKS: u32 = 2;
/// No event says that a start has finished, so it is asked about once in so many looks.
const STARTING_LOOKS: u32 = 4;

pub(super) struct Services<'a> {
    machine: &'a Machine,
    memory: &'a Memory,
    units: Vec<String>,
    /// How often each had ended unasked, by systemd's count, which a start by hand resets.
    ends: Vec<Option<u32>>,
    /// Indices of those that systemd must be asked about.
    due: BTreeSet<usize>,
    events: OwnedFd,
    cycles: u32,
    still_looks: u32,
    looks: u32,
}

pub(super) fn ask_systemd(unit: &str) -> Result<String> {
    let properties = "--property=ActiveState,SubState,NRestarts";
    programs::quietly(Command::new("systemctl").args(["show", properties, "--", unit]))
}

impl<'a> Services<'a> {
    pub(super) fn new(machine: &'a Machine, memory: &'a Memory, names: &[String]) -> Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        if !names.is_empty() {
            let changes = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::DELETE;
            inotify::add_watch(&events, machine.path(UNITS_FOLDER), changes)
                .context("only services of systemd can be watched")?;
        }
        Ok(Self {
            machine,
            memory,
            units: names.iter().map(|name| format!("{name}.service")).collect(),
            ends: vec![None; names.len()],
            due: (0..names.len()).collect(),
            events,
            cycles: 0,
            still_looks: 0,
            looks: 0,
        })
    }

    pub(super) fn look(&mut self, ask: impl Fn(&str) -> Result<String>) {
        let changed = self.started_or_ended();
        let session = self.memory.load(SESSION_AT, Acquire);
        // The id of a program in a PID namespace means another process here, so such a program
        // must close before it exits.
        let program = format!("/proc/{}", self.memory.load(PID_AT, Acquire));
        if !changed.is_empty() && !self.machine.has(program) {
            self.memory.store(ENDED_SESSION_AT, session, Release);
        }
        self.due.extend(changed);

        let before = std::mem::replace(&mut self.cycles, self.memory.load(CYCLES_AT, Acquire));
        let is_still = session % 2 == 1 && self.cycles == before;
        self.still_looks = self.still_looks.saturating_add(1) * u32::from(is_still);
        if self.still_looks == STILL_LOOKS {
            self.due.extend(0..self.units.len());
        }

        self.looks = self.looks.wrapping_add(1);
        if self.looks.is_multiple_of(STARTING_LOOKS) {
            let is_starting =
                |it: &usize| Service::read(self.memory, *it).state == ServiceState::Starting;
            self.due.extend((0..self.units.len()).filter(is_starting));
        }

        for index in std::mem::take(&mut self.due) {
            match ask(&self.units[index]) {
                Ok(answer) => self.publish(index, &answer),
                Err(_) => drop(self.due.insert(index)),
            }
        }
    }

    fn started_or_ended(&self) -> Vec<usize> {
        let mut space = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.events, &mut space);
        let mut changed = Vec::new();
        while let Ok(event) = events.next() {
            // One without a name says that events were lost.
            let is_about = |index: &usize| {
                let link = format!("invocation:{}", self.units[*index]);
                (event.file_name()).is_none_or(|name| name.to_bytes() == link.as_bytes())
            };
            changed.extend((0..self.units.len()).filter(is_about));
        }
        changed
    }

    fn publish(&mut self, index: usize, answer: &str) {
        let value = |key| answer.lines().find_map(|line| line.strip_prefix(key));
        let state = match (value("ActiveState="), value("SubState=")) {
            (Some("failed"), _) | (_, Some("auto-restart")) => ServiceState::Failed,
            (Some("inactive"), _) => ServiceState::Stopped,
            (Some("activating"), _) => ServiceState::Starting,
            (Some("deactivating"), _) => ServiceState::Stopping,
            (Some(_), _) => ServiceState::Running,
            (None, _) => ServiceState::Unknown,
        };
        let restarts = value("NRestarts=").and_then(|it| it.parse::<u32>().ok());
        let ends = restarts.unwrap_or_default() + u32::from(state == ServiceState::Failed);
        let known = Service::read(self.memory, index);
        // After a restart of the heartbeat, the memory has counted the earlier ones.
        let counted = (self.ends[index].replace(ends)).unwrap_or(known.crashes.into());
        let crashes = (known.crashes).wrapping_add(ends.saturating_sub(counted) as u16);
        Service { state, crashes }.write(self.memory, index);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use takt_channel::health::{MEMORY_BYTES, Reading};
    use takt_channel::memory;

    use super::*;

    fn play(life: impl FnOnce(&Machine, &Memory, &mut dyn FnMut(Option<&str>) -> Reading)) {
        let root = tempfile::tempdir().unwrap();
        for folder in ["proc/7", &UNITS_FOLDER[1..]] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let machine = &Machine::at(root.path()).unwrap();
        let file = memory::create("health", MEMORY_BYTES).unwrap();
        let memory = &Memory::map(file, MEMORY_BYTES).unwrap();
        let mut services = Services::new(machine, memory, &["press".into()]).unwrap();
        life(machine, memory, &mut |answer| {
            services.look(|_| Ok(answer.expect("systemd was asked").replace(' ', "\n")));
            Reading::of(memory, 1)
        });
    }

    fn start_and_end(machine: &Machine, unit: &str) {
        let link = machine.path(format!("{UNITS_FOLDER}/invocation:{unit}.service"));
        fs::write(&link, "").unwrap();
        fs::remove_file(link).unwrap();
    }

    #[test]
    fn each_crash_counts_once_however_short_the_life_and_a_stop_does_not() {
        use ServiceState::{Failed, Running, Stopped};
        play(|machine, _, look| {
            look(Some("ActiveState=inactive NRestarts=0"));
            start_and_end(machine, "another");
            look(None);
            for (answer, state, crashes) in [
                ("ActiveState=failed NRestarts=0", Failed, 1),
                ("ActiveState=active NRestarts=0", Running, 1),
                ("ActiveState=activating SubState=auto-restart", Failed, 2),
                ("ActiveState=active NRestarts=1", Running, 2),
                ("ActiveState=active NRestarts=3", Running, 4),
                ("ActiveState=inactive NRestarts=0", Stopped, 4),
            ] {
                start_and_end(machine, "press");
                assert_eq!(look(Some(answer)).services, [Service { state, crashes }]);
            }
        });
    }

    #[test]
    fn a_service_runs_only_once_it_has_finished_starting() {
        play(|_, _, look| {
            let starting = look(Some("ActiveState=activating SubState=start"));
            assert_eq!(starting.services[0].state, ServiceState::Starting);
            look(None);
            look(None);
            assert_eq!(
                look(Some("ActiveState=active")).services[0].state,
                ServiceState::Running
            );
        });
    }

    #[test]
    fn a_cycle_is_over_only_when_its_program_has_ended_with_a_service() {
        play(|machine, memory, look| {
            memory.store(SESSION_AT, 1, Release);
            memory.store(PID_AT, 7, Release);
            start_and_end(machine, "press");
            assert!(look(Some("ActiveState=active")).is_cycling);
            let slow_stop = look(Some("ActiveState=deactivating"));
            assert_eq!(slow_stop.services[0].state, ServiceState::Stopping);

            fs::remove_dir(machine.path("/proc/7")).unwrap();
            assert!(look(None).is_cycling);
            start_and_end(machine, "press");
            assert!(!look(Some("ActiveState=inactive")).is_cycling);
        });
    }
}
