//! `takt console`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use takt_sys::Machine;
use takt_sys::state::RunState;

use crate::guest::console::{self, Role, attach, log};

const RECALLED_LINES: usize = 20;

/// Connects the terminal to a guest's serial console. Ctrl-] leaves it.
#[derive(clap::Args)]
pub(crate) struct Args {
    guest: String,
    /// Only look, which leaves the keyboard to takt and to others; Ctrl-C leaves
    #[arg(long)]
    watch: bool,
    /// Print the kept log, also of a guest that is down
    #[arg(long, conflicts_with_all = ["watch", "raw"])]
    log: bool,
    /// Pass all escape sequences, with which a guest can misuse the terminal
    #[arg(long)]
    raw: bool,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let plan = RunState::of(&Machine::live()).require_active_plan()?;
    let guest = plan.any_guest(&args.guest)?;
    let kept = || log::read(&log::folder_of(&args.guest).join(log::CONSOLE));
    if args.log {
        // A reader that leaves early, as `head` does, is no error.
        let _ = io::stdout().write_all(kept()?.as_bytes());
        return Ok(true);
    }
    let role = if args.watch {
        Role::Watcher
    } else {
        Role::Typist
    };
    let stream = console::connect(guest, role)?;
    if io::stdout().is_terminal() {
        let kept = kept().unwrap_or_default();
        let mut recent: Vec<_> = kept.lines().rev().take(RECALLED_LINES).collect();
        recent.reverse();
        let key = if args.watch { "Ctrl-C" } else { "Ctrl-]" };
        println!(
            "{}\nConnected to {}. {key} leaves.",
            recent.join("\n"),
            args.guest
        );
    }
    attach::attach(stream, role, args.raw).map(|()| true)
}
