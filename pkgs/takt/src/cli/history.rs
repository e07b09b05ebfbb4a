//! `takt history`.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use takt_model::text::printable;
use takt_model::trial::Trial;
use takt_model::versioned::Versioned;
use takt_sys::history::History;

use super::output::Output;
use super::root::Root;

/// Lists every trial and program update with its verdict, its reasons and its runs.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    root: Root,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing {
    trials: Vec<Trial>,
    unreadable: Vec<String>,
}

impl Versioned for Listing {
    const FORMAT: &'static str = "takt-history";
    const VERSION: u64 = 1;
}

pub(super) fn run(args: Args) -> Result<bool> {
    let machine = args.root.open()?;
    let History { trials, damage, .. } = History::read(&machine);
    let is_whole = damage.is_empty();
    args.output.print(&Listing {
        trials,
        unreadable: damage,
    })?;
    Ok(is_whole)
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |text: String| writeln!(out, "{}", printable(&text));
        if self.trials.is_empty() {
            line("No system has been on trial.".into())?;
        }
        for trial in &self.trials {
            let Trial {
                number,
                verdict,
                generation,
                ..
            } = trial;
            let time = trial.started_at.as_deref().unwrap_or("-");
            let mark = if trial.emulated == Some(true) {
                " (emulated)"
            } else {
                ""
            };
            line(format!(
                "{number:>4}  {time:<20}  {verdict:<11}  {generation}{mark}"
            ))?;
            if !trial.updated_guests.is_empty() {
                line(format!(
                    "      a program update of {}",
                    trial.updated_guests.join(" and ")
                ))?;
            }
            if trial.is_repeat {
                line("      a new trial, as another machine had kept it".into())?;
            }
            for reason in &trial.reasons {
                line(format!("      reason: {reason}"))?;
            }
            for run in &trial.runs {
                line(format!("      run: {}", run.display()))?;
            }
            if let Some(fallback) = &trial.fell_back_to {
                line(format!("      fell back to {fallback}"))?;
            }
        }
        (self.unreadable.iter()).try_for_each(|why| line(format!("Left out: {why}")))
    }
}
