//! The machine at a glance: its generations, the gate and the guests.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use takt_model::diff::Diff;
use takt_model::health::{Condition, Health, Release};
use takt_model::plan::{Guest, Plan, Stage};
use takt_model::text::{EMULATED, printable};
use takt_model::trial::{GateState, Generation, Outcome, Trial};
use takt_model::versioned::Versioned;
use takt_sys::boot_loader::BootLoader;
use takt_sys::files::Compare;
use takt_sys::history::History;
use takt_sys::state::{RunState, plan_of};
use takt_sys::way_back::WayBack;
use takt_sys::{Machine, cpuinfo, nixos};

use crate::gate;
use crate::guest::exit_counts::ExitCounts;
use crate::guest::process::Qemu;
use crate::guest::{client, health, unit_name};

#[derive(Serialize)]
pub struct Status {
    booted: Generation,
    /// The booted system, or the one that a program update has put in its place.
    in_service: Generation,
    /// What boots next, unless that is in service.
    staged: Option<Generation>,
    /// Where a failed trial would go back to.
    last_good: Option<Generation>,
    /// Why there is no `last_good`, with the gate on.
    no_way_back: Option<String>,
    /// `None` in the full system.
    stage: Option<Stage>,
    /// `None` when the gate is off.
    gate: Option<GateState>,
    last_trial: Option<Trial>,
    /// The last update, if the machine went back from it.
    rolled_back: Option<Generation>,
    /// Why it cannot be told whether the machine went back.
    unreadable_trial: Option<String>,
    /// The system profile's, unless that or a specialisation of it is booted.
    #[serde(skip)]
    wanted: Option<Generation>,
    /// From the active plan to that of the system which boots next.
    pending: Option<Diff>,
    guests: Vec<GuestSummary>,
    /// The machine is in service without them.
    ordinary_guests: Vec<GuestSummary>,
    emulated: Option<bool>,
}

impl Versioned for Status {
    const FORMAT: &'static str = "takt-status";
    const VERSION: u64 = 1;
}

#[derive(Serialize)]
struct GuestSummary {
    name: String,
    running: bool,
    answers: bool,
    /// Whether its control services may run; `None` when it does not answer.
    released: Option<bool>,
    /// Crashes, the guest's own reboots, and starts that failed, since the host booted.
    unasked_ends: u64,
    last_unasked_end: Option<String>,
    /// systemd no longer restarts it.
    given_up: bool,
    /// `None` when nothing supervises it.
    health: Option<Health>,
    /// `None` until the audit before its release.
    release: Option<Release>,
    #[serde(skip)]
    remark: String,
}

/// The system that boots next. After a failed switch, the profile is ahead of the loader.
pub(crate) fn next_system(machine: &Machine, active: &Plan) -> Result<Generation> {
    let staged = match &active.gate {
        Some(settings) => BootLoader::of(machine, settings).staged()?,
        None => None,
    };
    let staged = staged.map(|entry| nixos::generation_of(machine, &entry.system));
    (staged.or_else(|| nixos::profile(machine))).map_or_else(|| nixos::booted(machine), Ok)
}

impl Status {
    pub fn of(machine: &Machine) -> Result<Self> {
        let state = RunState::of(machine);
        let active = state.require_active_plan()?;
        let in_service = nixos::in_service(machine)?;
        let next = next_system(machine, &active)?;
        let (mut gate, mut last_good, mut no_way_back) = (None, None, None);
        if let Some(settings) = &active.gate {
            gate = state.gate()?.or(Some(GateState::new(
                Outcome::OnTrial,
                "the gate has not started yet",
            )));
            match WayBack::of(machine, settings).check(Compare::Sizes) {
                Ok(entry) => last_good = Some(nixos::generation_of(machine, &entry.system)),
                Err(why) => no_way_back = Some(format!("{why:#}")),
            }
        }
        let summarise = |(name, guest): (&String, &Guest)| {
            let pid = Qemu::find(machine, name)?.map(|it| it.pid);
            let (running, health) = (
                pid.is_some(),
                pid.and_then(|it| health::current(machine, name, it)),
            );
            let is_frozen = health
                .as_ref()
                .is_some_and(|it| it.condition == Condition::Frozen);
            let status = (running && !is_frozen && active.guests.contains_key(name))
                .then(|| client::status(guest).ok())
                .flatten();
            let ends = ExitCounts::of(machine, name);
            let has_failed =
                || nixos::systemctl(&["is-failed", "--quiet", &unit_name(name)]).is_ok();
            Ok(GuestSummary {
                name: name.clone(),
                running,
                given_up: !running && has_failed(),
                remark: ends.remark(),
                unasked_ends: ends.unasked,
                last_unasked_end: ends.last_unasked,
                answers: status.is_some(),
                health,
                release: pid.and_then(|it| health::release(machine, name, it)),
                released: status.map(|it| it.released),
            })
        };
        let rolled_back = gate::rolled_back(machine, &active);
        let next_plan = plan_of(machine, &next.system).ok();
        // 'nixos-rebuild switch --specialisation' leaves the profile on the parent.
        let is_booted = |generation: &Generation| {
            let children = nixos::specialisations(machine, &generation.system);
            generation.system == in_service.system
                || children.iter().any(|it| it.1 == in_service.system)
        };
        Ok(Self {
            pending: next_plan
                .map(|plan| Diff::between(&active, &plan))
                .transpose()?,
            staged: Some(next).filter(|next| next.system != in_service.system),
            wanted: nixos::profile(machine).filter(|it| !is_booted(it)),
            booted: nixos::booted(machine)?,
            in_service,
            last_good,
            no_way_back,
            stage: active.boot.stage,
            gate,
            last_trial: History::read(machine).trials.pop(),
            unreadable_trial: rolled_back.as_ref().err().map(|why| format!("{why:#}")),
            rolled_back: rolled_back.unwrap_or_default(),
            guests: active.guests.iter().map(summarise).collect::<Result<_>>()?,
            ordinary_guests: (active.ordinary_guests.iter().map(summarise))
                .collect::<Result<_>>()?,
            emulated: cpuinfo::is_emulated(machine).ok(),
        })
    }

    /// Waits until the system is in service or rejected, or `timeout` has run out.
    pub fn once_settled(machine: &Machine, timeout: Duration) -> Result<Self> {
        const PAUSE: Duration = Duration::from_secs(2);
        let (started, state) = (Instant::now(), RunState::of(machine));
        while started.elapsed() < timeout {
            // A question to a guest on trial would be in its measurement.
            let is_decided = match (state.active_plan()?, state.gate()?) {
                (None, _) => false,
                (Some(plan), None) => plan.gate.is_none(),
                (_, Some(gate)) => gate.state != Outcome::OnTrial,
            };
            if is_decided {
                let status = Self::of(machine)?;
                if status.is_in_service() || !status.is_kept() {
                    return Ok(status);
                }
            }
            std::thread::sleep(PAUSE.min(timeout));
        }
        Self::of(machine)
    }

    /// A machine that went back is in service too, so that alone must not start the next wave.
    pub fn why_not_updated(&self, expected: Option<&Path>) -> Option<String> {
        if let Some(expected) = expected {
            let (booted, wanted) = (self.in_service.system.display(), expected.display());
            return (self.in_service.system != expected)
                .then(|| format!("the booted system is {booted}, not {wanted}"));
        }
        let staged = self.staged.as_ref();
        if let Some(staged) = staged.filter(|it| Some(*it) != self.rolled_back.as_ref()) {
            return Some(format!(
                "{staged} is the next system, not yet booted; 'takt diff' says what it takes"
            ));
        }
        if let Some(failed) = &self.rolled_back {
            return Some(format!(
                "the last update, {failed}, was rolled back; 'takt history' says why"
            ));
        }
        if let Some(wanted) = &self.wanted {
            return Some(format!(
                "{wanted} is in the system profile, but did not reach the boot menu; \
                 is the boot partition full? Deploy it again"
            ));
        }
        let why = self.unreadable_trial.as_ref()?;
        Some(format!(
            "the last update may have been rolled back: {why}. Name the system with --expect"
        ))
    }

    fn is_kept(&self) -> bool {
        self.stage.is_none() && (self.gate.as_ref()).is_none_or(|it| it.state == Outcome::Kept)
    }

    pub fn is_in_service(&self) -> bool {
        self.is_kept() && self.guests.iter().all(GuestSummary::works)
    }
}

impl GuestSummary {
    fn describe(&self, without_answer: &str) -> String {
        let state = match (self.running, self.released) {
            (false, _) if self.given_up => {
                "down, and not restarted any more; 'takt audit' says why, and 'takt guest restart' tries again"
            }
            (false, _) => "not running; 'takt audit' says why",
            (true, None) => without_answer,
            (true, Some(false)) => "running; its control services are held",
            (true, Some(true)) => "running; its control services are released",
        };
        format!("{}: {state}{}", self.name, self.remark)
    }

    fn works(&self) -> bool {
        let is_faulty = self.health.as_ref().is_some_and(Health::is_faulty);
        let is_held = self.release.as_ref().is_some_and(|it| it.is_held);
        self.running && self.answers && !is_faulty && !is_held
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, text: &str| writeln!(out, "{label:<12}{}", printable(text));
        let or_none =
            |it: &Option<Generation>| it.as_ref().map_or("none".into(), ToString::to_string);
        row("Booted", &self.booted.to_string())?;
        if self.in_service != self.booted {
            row("Updated to", &self.in_service.to_string())?;
        }
        if let Some(stage) = self.stage {
            row("Stage", &format!("{stage}: for measuring only"))?;
        }
        row("Next", &or_none(&self.staged))?;
        for change in self.pending.iter().flat_map(|diff| &diff.changes) {
            row("", &change.to_string())?;
        }
        match &self.no_way_back {
            Some(why) => row("Last good", &format!("none, because {why}"))?,
            None => row("Last good", &or_none(&self.last_good))?,
        }
        let gate = self
            .gate
            .as_ref()
            .map(|gate| format!("{}: {}", gate.state, gate.detail));
        row("Gate", gate.as_deref().unwrap_or("off"))?;
        if let Some(failed) = &self.rolled_back {
            let trial = (self.last_trial.as_ref())
                .filter(|it| it.generation.system == failed.system && !it.reasons.is_empty());
            let how = trial.map_or("not kept".into(), |it| {
                format!("{}: {}", it.verdict, it.reasons.join("; "))
            });
            row("Rolled back", &format!("{failed} was {how}"))?;
        }
        if let Some(why) = &self.unreadable_trial {
            row("Last trial", why)?;
        }
        for guest in &self.guests {
            row(
                "Guest",
                &guest.describe("running, but its agent does not answer"),
            )?;
            for fault in guest.release.iter().flat_map(|it| &it.faults) {
                row("", &format!("The audit before its release failed: {fault}"))?;
            }
            let health = guest.health.as_ref().map(ToString::to_string);
            let unwatched = guest.running.then(|| "Nothing supervises it.".into());
            (health.or(unwatched).unwrap_or_default().lines())
                .try_for_each(|line| row("", line))?;
        }
        for guest in &self.ordinary_guests {
            row("Guest", &guest.describe("running, with no real-time claim"))?;
        }
        if self.emulated == Some(true) {
            writeln!(out, "{EMULATED}")?;
        }
        Ok(())
    }
}
