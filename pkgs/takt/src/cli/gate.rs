//! `takt gate`.

use std::path::PathBuf;

use anyhow::Result;
use takt_sys::Machine;

use crate::gate::live::{abort, check_network, stage, with_gate};

/// The boot gate, which keeps a new system or goes back to the last good one.
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Keeps a rejected system that has stayed up, and releases its guests.
    Keep,
    /// Passes when the host has a link and an address. This is the default check.
    Network {
        /// Require this interface [default: any]
        interface: Option<String>,
    },
    /// Tries this boot's system, unless it was kept before. takt-gate.service runs this.
    Run,
    /// Rejects the system on trial. Emergency mode and the trial's deadline run this.
    Abort {
        reason: String,
        /// takt.gate.tries, for where no plan can be read
        #[arg(long)]
        tries: u32,
    },
    /// Ties the next boot to the last good system. The boot loader's installer runs this.
    Stage {
        #[arg(long, value_name = "FILE")]
        plan: PathBuf,
    },
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = Machine::live();
    match command {
        Command::Keep => with_gate(&machine, |gate| gate.keep_by_hand()).map(|()| true),
        Command::Network { interface } => check_network(&machine, interface),
        Command::Run => with_gate(&machine, |gate| gate.run()),
        Command::Abort { reason, tries } => abort(&machine, &reason, tries).map(|()| true),
        Command::Stage { plan } => stage(&machine, &plan).map(|()| true),
    }
}
