//! A tour from its start to its last reboot, and a round that is measured by hand.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use takt_agent::protocol;
use takt_model::guest::Flavor;
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_model::run::{Method, Tool};
use takt_model::tour::{
    self as model, FULL_SYSTEM, MAX_ROUNDS, Question, RoundResult, ScheduledBoot, Settings, Tour,
};
use takt_model::trial::Outcome;
use takt_report::html;
use takt_report::tour::TourResults;
use takt_sys::paths::TOURS_FOLDER;
use takt_sys::state::RunState;
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, boot_loader, files, nixos};

use crate::bench::target::{Target, only_guest};
use crate::gate;
use crate::tour::round::{self, Subject};
use crate::tour::{self, NextAction, PAGE_FILE, schedule};

/// Asks the interlock, which is a layer above.
type MayDisturb<'a> = &'a dyn Fn(&Plan) -> Result<()>;

#[derive(clap::Args)]
pub(crate) struct How {
    /// The guest [default: the only one]
    #[arg(long)]
    guest: Option<String>,
    /// How long to measure each time, from 10s
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Measure the round trip on the guest's EtherCAT bus, in place of its timer
    #[arg(long)]
    bus: bool,
    /// The period [default: the guest's latency.periodUs or ethercat.cycleUs]
    #[arg(long, value_name = "N")]
    period_us: Option<u32>,
    #[arg(long, value_delimiter = ',', default_value = "cpu,memory,disk,network", help = format!("Loads, parted by commas: {}", Load::HELP))]
    load: Vec<Load>,
    /// How long a guest may take to answer before it counts as stalled
    #[arg(long = "patience", value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Go ahead although a control application may be running
    #[arg(long)]
    pub force: bool,
}

impl How {
    fn settings(
        &self,
        machine: &Machine,
        plan: &Plan,
        may_disturb: MayDisturb,
    ) -> Result<Settings> {
        const SHORTEST_S: u32 = 10;
        const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
        let guest = self.guest.clone().map_or_else(|| only_guest(plan), Ok)?;
        let duration_s = self.duration.as_secs().try_into().unwrap_or(u32::MAX);
        ensure!(
            duration_s >= SHORTEST_S,
            "counting needs a --duration of at least {SHORTEST_S} s"
        );
        ensure!(
            self.timeout <= LONGEST_TIMEOUT,
            "give --patience at most a day"
        );
        let tool = self.bus.then_some(Tool::Ethercat);
        let declared = Target::Guest(guest.clone()).method(plan, tool, duration_s)?;
        let period_us = self.period_us.unwrap_or(declared.period_us);
        protocol::validate_schedule(&Method {
            period_us,
            ..declared
        })?;
        ensure!(
            tour::active(machine).is_none(),
            "a tour is under way; see 'takt tour report', or end it with 'takt tour stop'"
        );
        may_disturb(plan)?;
        Ok(Settings {
            guest,
            duration_s,
            period_us,
            loads: Load::sorted(self.load.clone()),
            bus: self.bus,
            patience_s: self.timeout.as_secs().try_into()?,
        })
    }
}

pub(crate) fn start(
    machine: &Machine,
    stages: &[String],
    rounds: u32,
    how: &How,
    may_disturb: MayDisturb,
) -> Result<()> {
    let plan = RunState::of(machine).require_active_plan()?;
    let systems = schedule::systems(machine, &plan, stages)?;
    let settings = how.settings(machine, &plan, may_disturb)?;
    ensure!(
        gate::state_of_boot(machine, &plan)? == Outcome::Kept,
        "this system was not kept, so a tour could not end on it; see 'takt status'"
    );
    if let Some(image) = plan.guests.iter().find(|it| it.1.flavor == Flavor::Image) {
        ensure!(
            how.force,
            "the image {} starts its programs in every boot of a tour, unless they wait for \
             /run/takt/released; make the machine safe, then add --force",
            image.0
        );
    }
    let tour = Tour::new(settings, schedule::alternate(&systems, rounds));
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let folder = Path::new(TOURS_FOLDER).join(now.replace([':', '-'], ""));
    ensure!(!folder.exists(), "{} exists; try again", folder.display());
    tour::store(&folder, &tour)?;
    // Before the tour is under way, in case the firmware refuses.
    boot_loader::boot_once(tour.route[0].entry_id.as_deref())?;
    tour::activate(machine, &folder)?;
    let floors = rounds * u32::from(tour.settings.question() == Question::SteadyLoad);
    let measured_s = (tour.route.len() as u64 + u64::from(floors)) * how.duration.as_secs();
    println!(
        "Rebooting {} times, to measure for {} in all. No guest is released until the end.\n\
         The results go to {}. 'takt tour report' shows them, 'takt tour stop' ends the tour.",
        tour.route.len() + 1,
        humantime::format_duration(Duration::from_secs(measured_s)),
        folder.display()
    );
    nixos::reboot()
}

pub(crate) fn step(machine: &Machine) -> Result<()> {
    let folder = tour::active(machine).context("no tour is under way")?;
    let measure = |tour: &Tour, stop: &ScheduledBoot| {
        let (number, count) = (tour.stops_done + 1, tour.route.len());
        eprintln!("takt: tour, boot {number} of {count}: {}", stop.name);
        if stop.entry_id.is_some() {
            round::reset_if_stuck(&tour.settings);
        }
        round::at_stop(machine, &folder, &tour.settings, stop)
    };
    let go_on = || {
        let then = tour::step(&folder, &nixos::booted(machine)?.system, measure)?;
        if let NextAction::Boot(stop) = &then {
            boot_loader::boot_once(stop.entry_id.as_deref())?;
        }
        anyhow::Ok(then)
    };
    match go_on() {
        Ok(NextAction::Boot(_)) => nixos::reboot(),
        Ok(NextAction::Finish) => finish(machine, &folder),
        Ok(NextAction::Leave) => {
            tour::deactivate(machine)?;
            bail!("the tour has ended early, because another system was installed")
        }
        Err(error) => {
            eprintln!("takt: the tour ends early: {error:#}");
            finish(machine, &folder)
        }
    }
}

pub(crate) fn stop(machine: &Machine) -> Result<()> {
    let folder = tour::active(machine).context("no tour is under way")?;
    warn_on_error(nixos::systemctl(&["stop", "takt-tour.service"]));
    finish(machine, &folder)
}

/// Of the tour in `folder`, or else of the latest.
pub(crate) fn results(
    machine: &Machine,
    folder: Option<PathBuf>,
    against: &str,
) -> Result<TourResults> {
    let folder = folder.map_or_else(|| latest(machine), Ok)?;
    TourResults::read(tour::require(&folder)?, &folder, against)
}

fn finish(machine: &Machine, folder: &Path) -> Result<()> {
    let page = results(machine, Some(folder.into()), FULL_SYSTEM)
        .and_then(|results| html::write(&folder.join(PAGE_FILE), &html::of_tour(&results)?));
    warn_on_error(page);
    warn_on_error(boot_loader::boot_once(None));
    warn_on_error(tour::hold_until_reboot(machine));
    let ended = tour::deactivate(machine);
    // A tour that cannot be ended would come back here, so only a stage is left in any case.
    let plan = RunState::of(machine).active_plan().unwrap_or_default();
    if ended.is_ok() || plan.is_some_and(|it| it.boot.stage.is_some()) {
        eprintln!("takt: the tour is over. Rebooting into the full system.");
        nixos::reboot()?;
    }
    ended
}

pub(crate) fn record(
    machine: &Machine,
    folder: &Path,
    name: &str,
    how: &How,
    may_disturb: MayDisturb,
) -> Result<bool> {
    model::check_name(name)?;
    let plan = RunState::of(machine).require_active_plan()?;
    let settings = how.settings(machine, &plan, may_disturb)?;
    let _lock = files::lock(&folder.join(".lock"))?;
    let mut tour = tour::load(folder)?.unwrap_or(Tour::new(settings.clone(), Vec::new()));
    ensure!(
        tour.settings == settings,
        "{} was measured otherwise, with {:?}; give the same flags, or another folder",
        folder.display(),
        tour.settings
    );
    let round = tour.next_round_of(name);
    ensure!(
        round <= MAX_ROUNDS,
        "{name} has all its {MAX_ROUNDS} rounds"
    );
    let blank = RoundResult {
        name: name.into(),
        round,
        ..RoundResult::default()
    };
    let visit = round::measure(machine, &plan, folder, &settings, Subject::Guest, blank)
        .unwrap_or_else(|error| RoundResult::failed(name, round, format!("{error:#}")));
    let failure = visit.failure.clone();
    tour.visits.push(visit);
    tour::store(folder, &tour)?;
    let outcome = failure.as_deref().unwrap_or("measured");
    println!(
        "{name}, round {round}: {}",
        takt_model::text::printable(outcome)
    );
    Ok(failure.is_none())
}

fn latest(machine: &Machine) -> Result<PathBuf> {
    let by_time = || {
        let names = machine.list(TOURS_FOLDER).ok()?.into_iter();
        let dated = names.filter(|name| name.starts_with(|it: char| it.is_ascii_digit()));
        Some(Path::new(TOURS_FOLDER).join(dated.max()?))
    };
    (tour::active(machine).or_else(by_time))
        .context("there has been no tour; run 'takt tour start', or name a tour's folder")
}
