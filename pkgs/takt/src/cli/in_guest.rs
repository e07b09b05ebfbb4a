//! The commands that run in a guest. Built without the feature `host`, takt has no others.

use anyhow::Result;
use takt_agent::ethercat::{master, port};
use takt_agent::server::Agent;
use takt_sys::Machine;
use takt_sys::warning::warn_on_error;

/// takt's part in a guest.
#[derive(clap::Parser)]
#[command(version)]
pub(super) enum Command {
    /// Answers the host over vsock. A guest's takt-agent.service runs this.
    Agent {
        /// First make the vCPUs that have no tick ready for a cycle that polls
        #[arg(long)]
        polling: bool,
    },
    /// Shows the host that this guest lives, and passes its journal on.
    Heartbeat {
        /// The control services to report on, in the order of the declaration
        services: Vec<String>,
        /// Also report how far this guest's clock is from the host's
        #[arg(long)]
        clock: bool,
    },
    /// Waits, in a guest, until the host lets control services start.
    AwaitRelease {
        /// Then set this guest's clock to the host's
        #[arg(long)]
        clock: bool,
    },
    /// Tunes a guest's EtherCAT port, or starts or stops IgH's master on it.
    Ethercat {
        step: EthercatStep,
        /// The port's name, such as fieldbus0
        port: String,
        /// How many slaves a start waits for
        #[arg(long, value_name = "N", default_value_t = 1)]
        slaves: usize,
    },
}

#[derive(Clone, clap::ValueEnum)]
pub(super) enum EthercatStep {
    Tune,
    /// Start the master on Linux' driver
    StartGeneric,
    /// Start it on its own driver for the card
    StartNative,
    Stop,
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = &Machine::live();
    match command {
        Command::Agent { polling } => {
            if polling {
                // The host's audit sees the exits that would follow.
                warn_on_error(takt_agent::polling::prepare(machine));
            }
            Agent::new(Machine::live()).listen()?;
        }
        Command::Ethercat {
            step,
            port: name,
            slaves,
        } => match step {
            EthercatStep::Tune => port::tune(machine, &name)?,
            EthercatStep::StartGeneric | EthercatStep::StartNative => {
                master::start(machine, &name, matches!(step, EthercatStep::StartNative))?;
                master::await_slaves(slaves)?;
            }
            EthercatStep::Stop => master::stop(machine, &name)?,
        },
        Command::Heartbeat { services, clock } => {
            takt_agent::heartbeat::run(machine, &services, clock)?;
        }
        Command::AwaitRelease { clock } => {
            takt_agent::await_release(machine);
            if clock {
                // A wrong time of day is no reason to hold the plant.
                warn_on_error(takt_agent::clock::step_to_host());
            }
        }
    }
    Ok(true)
}

#[cfg(not(feature = "host"))]
pub(crate) fn main() -> std::process::ExitCode {
    takt_sys::warning::exit_code(run(clap::Parser::parse()))
}
