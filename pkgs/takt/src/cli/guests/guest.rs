//! `takt guest`.

use std::env;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use takt_model::plan::{Guest, Plan};
use takt_model::trial::Outcome;
use takt_sys::Machine;
use takt_sys::state::RunState;

use super::confirm::{Consent, can_ask};
use crate::cli::output::Output;
use crate::gate;
use crate::guest::{client, unit_name, user};
use crate::lifecycle::signals::stop_on_signals;
use crate::lifecycle::update::{self, Change};
use crate::lifecycle::{control, pin, prepare, provide, release, serve, stop};
use crate::supervise::supervise;

/// Acts on one guest.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Shows what the guest says of its kernel, clock and devices.
    Status {
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Takes the next system if it changes only programs, with a probation and no reboot.
    Update(Programs),
    /// Goes back to the programs from before the last update.
    Rollback(Programs),
    /// Stops the guest, and starts it as the system last switched to declares it.
    Restart {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Shuts the guest down. It stays down until 'start', a switch or a reboot, also if an update fails.
    Stop {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Starts the guest as it last ran, also after too many starts.
    Start { name: String },
    /// Watches one start of the guest. takt-supervise@ runs this.
    #[command(hide = true)]
    Supervise { name: String },
    /// Tries the update that was asked for. takt-update.service runs this.
    #[command(hide = true)]
    TryUpdate,
    /// Keeps that update, or goes back. takt-update.service runs this.
    #[command(hide = true)]
    EndUpdate,
    /// Makes the disks and shares of a first start. The guest's service runs this.
    #[command(hide = true)]
    Provide(Step),
    /// Starts the console's relay, and becomes QEMU. The guest's service runs this.
    #[command(hide = true)]
    Run(Step),
    /// Logs and serves the console that is on its standard input and output.
    #[command(hide = true)]
    Relay { name: String },
    /// Serves the channel's memory, and prints a line once QEMU can connect.
    #[command(hide = true)]
    ServeChannel { name: String },
    /// Records how the guest ended, and removes its taps. The guest's service runs this.
    #[command(hide = true)]
    CleanUp { name: String },
    /// Checks the machine and binds the guest's devices. The guest's service runs this.
    Prepare(Step),
    /// Pins the paused guest, then lets it run. The guest's service runs this.
    Pin { name: String },
    /// Audits, and lets the control services start once the gate allows it. takt-release@ runs this.
    Release {
        name: String,
        /// Release also if gate.holdOnFailedAudit would hold the guest
        #[arg(long)]
        force: bool,
    },
}

/// A step of a guest's start.
#[derive(clap::Args)]
pub(crate) struct Step {
    name: String,
    /// QEMU runs as the guest's own user
    #[arg(long, hide = true)]
    own_user: bool,
}

impl Step {
    /// The guest, once this process is the user that its QEMU runs as.
    fn enter<'a>(&self, plan: &'a Plan) -> Result<&'a Guest> {
        if self.own_user {
            user::enter(plan, &self.name)?;
        }
        plan.any_guest(&self.name)
    }
}

#[derive(clap::Args)]
pub(crate) struct Programs {
    /// Refuse if any other guest would restart
    name: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Programs {
    fn allow(&self, machine: &Machine, plan: &Plan, change: &Change) -> Result<bool> {
        ensure!(
            self.name.iter().all(|name| change.guests == [name.clone()]),
            "that changes {}; leave the name out to take all of it",
            change.guests.join(" and ")
        );
        self.consent.is_given(machine, plan, &change.guests)
    }
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = Machine::live();
    let plan = RunState::of(&machine).require_active_plan()?;
    match command {
        Command::Status { name, output } => {
            output.print(&client::status(plan.guest(&name)?)?)?;
        }
        Command::Prepare(Step { name, own_user }) => {
            prepare::prepare(&machine, &plan, &name, own_user)?;
            control::forget_stop(&machine, &name)?;
        }
        Command::Update(programs) => {
            let Some(change) = Change::staged(&machine)? else {
                eprintln!("takt: no update is waiting; 'nixos-rebuild boot' installs one");
                // Or a repeated command would let the next wave of a fleet go ahead.
                let failed = gate::rolled_back(&machine, &plan)?;
                failed
                    .iter()
                    .for_each(|it| eprintln!("takt: the last update, {it}, was rolled back"));
                return Ok(failed.is_none());
            };
            return Ok(programs.allow(&machine, &plan, &change)? && change.update(&machine)?);
        }
        Command::Rollback(programs) => {
            let change = Change::back(&machine)?;
            if !programs.allow(&machine, &plan, &change)? {
                return Ok(false);
            }
            change.roll_back(&machine)?;
        }
        Command::TryUpdate => update::try_requested(&machine)?,
        Command::EndUpdate => update::end(&machine)?,
        Command::Restart { name, mut consent } => {
            // Scripts were written before it asked.
            consent.yes |= !can_ask();
            if !consent.is_given(&machine, &plan, std::slice::from_ref(&name))? {
                return Ok(false);
            }
            control::restart(&machine, &name)?;
        }
        Command::Start { name } => plan
            .any_guest(&name)
            .and_then(|_| control::start(&[name]))?,
        Command::Supervise { name } => {
            let is_stopped = stop_on_signals(&machine)?;
            supervise(&machine, &plan, &name, &|| {
                is_stopped.load(Ordering::Relaxed)
            })?;
        }
        Command::Release { name, force } => release::release(&machine, &name, force)?,
        Command::Pin { name } => pin::pin_and_run(&machine, &plan, &name)?,
        Command::Provide(step) => provide::provide(step.enter(&plan)?)?,
        Command::Run(step) => step
            .enter(&plan)
            .and_then(|_| serve::become_qemu(&machine, &plan, &step.name))?,
        Command::ServeChannel { name } => serve::serve_channel(plan.any_guest(&name)?)?,
        Command::Relay { name } => serve::relay_standard_streams(&name, plan.any_guest(&name)?)?,
        // The guest's own service, which has always run this command. It does so also when QEMU
        // has ended by itself, and then names no process.
        Command::Stop { name, .. } if is_run_by_service_of(&machine, &name) => {
            if let Ok(pid) = env::var("MAINPID") {
                stop::shut_down(&machine, &name, plan.any_guest(&name)?, pid.parse()?)?;
            }
        }
        Command::Stop { name, consent } => {
            let gate = RunState::of(&machine).gate()?;
            plan.any_guest(&name)?;
            if plan.trial_needs(&name)
                && gate.is_some_and(|it| it.state == Outcome::OnTrial && it.update.is_none())
            {
                eprintln!(
                    "takt: this fails the trial, so the machine reboots into its last good system, which starts {name}"
                );
            }
            if !consent.is_given(&machine, &plan, std::slice::from_ref(&name))? {
                return Ok(false);
            }
            control::stop_by_hand(&machine, &name)?;
        }
        Command::CleanUp { name } => stop::clean_up(&machine, &plan, &name)?,
    }
    Ok(true)
}

fn is_run_by_service_of(machine: &Machine, name: &str) -> bool {
    let cgroups = machine.read("/proc/self/cgroup").unwrap_or_default();
    cgroups
        .split(['/', '\n'])
        .any(|part| part == unit_name(name))
}
