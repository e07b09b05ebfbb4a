//! `takt tour`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::bench::only_guest;
use super::output::Output;
use super::page::Page;
use crate::agent::protocol;
use crate::bench::guard::Guard;
use crate::bench::method_for;
use crate::gate;
use crate::model::guest::Flavor;
use crate::model::load::Load;
use crate::model::plan::Plan;
use crate::model::run::Method;
use crate::model::tour::{self as model, FULL_SYSTEM, MAX_ROUNDS, Settings, Stop, Tour, Visit};
use crate::model::trial::Outcome;
use crate::report::html;
use crate::report::tour::Standings;
use crate::state::RunState;
use crate::sys::warning::warn_on_error;
use crate::sys::{Machine, boot_loader, files, nixos};
use crate::tour::visit::{self, Subject};
use crate::tour::{self, PAGE_FILE, TOURS_FOLDER, Then, route};

/// Compares this system with its stages and other recipes, by booting and measuring each in turn.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Reboots through the stages unattended, and ends on the full system.
    Start {
        /// Only these of takt.stages, parted by commas [default: all]
        #[arg(long, value_delimiter = ',', value_name = "NAME")]
        stages: Vec<String>,
        /// How often to boot each
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROUNDS)))]
        rounds: u32,
        #[command(flatten)]
        how: How,
    },
    /// Ends the tour that is under way, keeps what it has, and reboots into the full system.
    Stop,
    /// Measures the system as it is now, as the next round of NAME. For your own A/B runs.
    Record {
        /// It is made if it is missing
        folder: PathBuf,
        name: String,
        #[command(flatten)]
        how: How,
    },
    /// Shows the ratios, the counts and the targets. Passes if every target is met.
    Report {
        /// [default: the latest tour]
        folder: Option<PathBuf>,
        /// The system that the others are held against
        #[arg(long, value_name = "NAME", default_value = FULL_SYSTEM)]
        against: String,
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        output: Output,
    },
    /// Does this boot's part of the tour. takt-tour.service runs this.
    #[command(hide = true)]
    Step,
}

#[derive(clap::Args)]
pub struct How {
    /// The guest [default: the only one]
    #[arg(long)]
    guest: Option<String>,
    /// How long to measure each time, from 10s
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// The timer's period [default: the guest's latency.periodUs]
    #[arg(long, value_name = "N")]
    period_us: Option<u32>,
    /// Loads to put on the housekeeping CPUs, parted by commas
    #[arg(long, value_delimiter = ',', default_value = "cpu,memory,disk,network")]
    load: Vec<Load>,
    /// How long a guest may take to answer before it counts as stalled
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// Go ahead although a control application may be running
    #[arg(long)]
    force: bool,
}

impl How {
    /// Also refuses to disturb a control application.
    fn settings(&self, machine: &Machine, plan: &Plan) -> Result<Settings> {
        const SHORTEST_S: u32 = 10;
        const LONGEST_PATIENCE: Duration = Duration::from_secs(24 * 3600);
        let guest = self.guest.clone().map_or_else(|| only_guest(plan), Ok)?;
        let duration_s = self.duration.as_secs().try_into().unwrap_or(u32::MAX);
        ensure!(
            duration_s >= SHORTEST_S,
            "counting needs a --duration of at least {SHORTEST_S} s"
        );
        ensure!(
            self.patience <= LONGEST_PATIENCE,
            "give --patience at most a day"
        );
        let declared = method_for(plan.guest(&guest)?, duration_s);
        let period_us = self.period_us.unwrap_or(declared.period_us);
        protocol::validate(&Method {
            period_us,
            ..declared
        })?;
        ensure!(
            tour::active(machine).is_none(),
            "a tour is under way; see 'takt tour report', or end it with 'takt tour stop'"
        );
        ensure!(
            gate::standing(machine, plan)? != Outcome::OnTrial,
            "this boot is on trial; wait for the verdict, which 'takt status' shows"
        );
        let guarded = plan.guests.iter().filter(|_| !self.force);
        Guard::start(machine, guarded.collect())?;
        let is_wanted = |load: &Load| self.load.contains(load);
        Ok(Settings {
            guest,
            duration_s,
            period_us,
            loads: Load::ALL.into_iter().filter(is_wanted).collect(),
            patience_s: self.patience.as_secs().try_into()?,
        })
    }
}

pub fn run(command: Command) -> Result<bool> {
    let machine = Machine::live();
    match command {
        Command::Start {
            stages,
            rounds,
            how,
        } => start(&machine, &stages, rounds, &how).map(|()| true),
        Command::Stop => {
            let folder = tour::active(&machine).context("no tour is under way")?;
            warn_on_error(nixos::systemctl(&["stop", "takt-tour.service"]));
            finish(&machine, &folder).map(|()| true)
        }
        Command::Record { folder, name, how } => record(&machine, &folder, &name, &how),
        Command::Report {
            folder,
            against,
            page,
            output,
        } => {
            let folder = folder.map_or_else(|| latest(&machine), Ok)?;
            page.ensure_writable()?;
            let standings = Standings::read(&folder, &against)?;
            output.print(&standings)?;
            page.write(|| html::of_tour(&standings))?;
            Ok(standings.meets_targets())
        }
        Command::Step => step(&machine).map(|()| true),
    }
}

fn start(machine: &Machine, stages: &[String], rounds: u32, how: &How) -> Result<()> {
    let plan = RunState::of(machine).require_active_plan()?;
    let systems = route::systems(machine, &plan, stages)?;
    let settings = how.settings(machine, &plan)?;
    ensure!(
        gate::standing(machine, &plan)? == Outcome::Kept,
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
    let tour = Tour::new(settings, route::alternate(&systems, rounds));
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let folder = Path::new(TOURS_FOLDER).join(now.replace([':', '-'], ""));
    ensure!(!folder.exists(), "{} exists; try again", folder.display());
    tour::store(&folder, &tour)?;
    // Before the tour is under way, in case the firmware refuses.
    boot_loader::boot_once(tour.route[0].entry_id.as_deref())?;
    tour::activate(machine, &folder)?;
    let measured_s = (tour.route.len() as u64 + u64::from(rounds)) * how.duration.as_secs();
    println!(
        "Rebooting {} times, to measure for {} in all. No guest is released until the end.\n\
         The results go to {}. 'takt tour report' shows them, 'takt tour stop' ends the tour.",
        tour.route.len() + 1,
        humantime::format_duration(Duration::from_secs(measured_s)),
        folder.display()
    );
    nixos::reboot()
}

fn step(machine: &Machine) -> Result<()> {
    let folder = tour::active(machine).context("no tour is under way")?;
    let measure = |tour: &Tour, stop: &Stop| {
        let (number, count) = (tour.stops_done + 1, tour.route.len());
        eprintln!("takt: tour, boot {number} of {count}: {}", stop.name);
        if stop.entry_id.is_some() {
            visit::reset_if_stuck(&tour.settings);
        }
        visit::at_stop(machine, &folder, &tour.settings, stop)
    };
    let go_on = || {
        let then = tour::step(&folder, &nixos::booted(machine)?.system, measure)?;
        if let Then::Boot(stop) = &then {
            boot_loader::boot_once(stop.entry_id.as_deref())?;
        }
        anyhow::Ok(then)
    };
    match go_on() {
        Ok(Then::Boot(_)) => nixos::reboot(),
        Ok(Then::Finish) => finish(machine, &folder),
        Ok(Then::Leave) => {
            tour::deactivate(machine)?;
            bail!("the tour has ended early, because another system was installed")
        }
        Err(error) => {
            eprintln!("takt: the tour ends early: {error:#}");
            finish(machine, &folder)
        }
    }
}

fn finish(machine: &Machine, folder: &Path) -> Result<()> {
    let page = Standings::read(folder, FULL_SYSTEM)
        .and_then(|standings| html::write(&folder.join(PAGE_FILE), &html::of_tour(&standings)?));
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

fn record(machine: &Machine, folder: &Path, name: &str, how: &How) -> Result<bool> {
    model::check_name(name)?;
    let plan = RunState::of(machine).require_active_plan()?;
    let settings = how.settings(machine, &plan)?;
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
    let blank = Visit {
        name: name.into(),
        round,
        ..Visit::default()
    };
    let visit = visit::measure(machine, &plan, folder, &settings, Subject::Guest, blank)
        .unwrap_or_else(|error| Visit::failed(name, round, format!("{error:#}")));
    let failure = visit.failure.clone();
    tour.visits.push(visit);
    tour::store(folder, &tour)?;
    let outcome = failure.as_deref().unwrap_or("measured");
    println!(
        "{name}, round {round}: {}",
        crate::model::text::printable(outcome)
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
