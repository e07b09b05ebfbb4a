//! Asking a person before running control is interrupted.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use takt_model::plan::Plan;
use takt_sys::Machine;

use crate::lifecycle::interlock::application;

#[derive(clap::Args)]
pub(crate) struct Consent {
    /// Interrupt running control without asking
    #[arg(long)]
    pub(super) yes: bool,
}

/// A script inherits its caller's keyboard, but one that takes the output would hide the question.
pub(super) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
}

impl Consent {
    /// Whether the guests may be stopped.
    pub(super) fn is_given(
        &self,
        machine: &Machine,
        plan: &Plan,
        names: &[String],
    ) -> Result<bool> {
        let mut running = Vec::new();
        // An ordinary guest controls nothing.
        for name in names
            .iter()
            .filter(|it| !plan.ordinary_guests.contains_key(*it))
        {
            let guest = plan.guest(name)?;
            if !self.yes {
                // A guest that does not answer may still be cycling.
                let what =
                    application(machine, name, guest).unwrap_or(Some("its control program".into()));
                running.extend(what.map(|it| format!("{name} may be running {it}")));
            }
        }
        if running.is_empty() {
            return Ok(true);
        }
        let running = running.join(", and ");
        ensure!(
            can_ask(),
            "{running}; make the machine safe, then add --yes"
        );
        eprint!("{running}. Is the machine safe to stop? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}
