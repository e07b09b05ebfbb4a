//! `takt guest`.

use std::env;

use anyhow::Result;
use takt_sys::Machine;
use takt_sys::state::{self, RunState};

use crate::cli::output::Output;
use crate::guest::client;
use crate::lifecycle::{control, pin, prepare, provide, serve, stop};

/// Acts on one guest.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Shows what the guest says of its kernel, clock and devices.
    Status {
        name: String,
        #[command(flatten)]
        output: Output,
    },
    /// Stops the guest, and starts it as the system last switched to declares it.
    Restart { name: String },
    /// Makes the disks and shares of a first start. The guest's service runs this.
    #[command(hide = true)]
    Provide { name: String },
    /// Starts the console's relay, and becomes QEMU. The guest's service runs this.
    #[command(hide = true)]
    Run { name: String },
    /// Logs and serves the console that is on its standard input and output.
    #[command(hide = true)]
    Relay { name: String },
    /// Serves the channel's memory, and prints a line once QEMU can connect.
    #[command(hide = true)]
    ServeChannel { name: String },
    /// Shuts the guest down within its deadline. The guest's service runs this.
    #[command(hide = true)]
    Stop { name: String },
    /// Records how the guest ended, and removes its taps. The guest's service runs this.
    #[command(hide = true)]
    CleanUp { name: String },
    /// Checks the machine and binds the guest's devices. The guest's service runs this.
    Prepare { name: String },
    /// Pins the paused guest, then lets it run. The guest's service runs this.
    Pin { name: String },
    /// Lets the guest's control services start once this boot is kept. takt-release@ runs this.
    Release { name: String },
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = Machine::live();
    let plan = RunState::of(&machine).require_active_plan()?;
    match command {
        Command::Status { name, output } => {
            output.print(&client::status(plan.guest(&name)?)?)?;
        }
        Command::Prepare { name } => prepare::prepare(&machine, &plan, plan.guest(&name)?)?,
        Command::Restart { name } => {
            let next = state::read_plan(&machine.path(state::DECLARED_PLAN))?;
            control::restart(&machine, &next, &name)?;
        }
        Command::Release { name } => control::release(&machine, &plan, &name)?,
        Command::Pin { name } => pin::pin_and_run(&machine, &plan, &name)?,
        Command::Provide { name } => provide::provide(plan.guest(&name)?)?,
        Command::Run { name } => serve::become_qemu(&name, plan.guest(&name)?)?,
        Command::ServeChannel { name } => serve::serve_channel(&name, plan.guest(&name)?)?,
        Command::Relay { name } => serve::relay_standard_streams(&name, plan.guest(&name)?)?,
        Command::Stop { name } => {
            // systemd runs this also when QEMU has ended by itself, and then names no process.
            if let Ok(pid) = env::var("MAINPID") {
                stop::shut_down(&machine, &name, plan.guest(&name)?, pid.parse()?)?;
            }
        }
        Command::CleanUp { name } => stop::clean_up(&machine, &name, plan.guest(&name)?)?,
    }
    Ok(true)
}
