//! `takt status`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use takt_model::text::printable;
use takt_sys::Machine;

use super::output::Output;
use crate::lifecycle::status::Status;

/// Shows the booted, next and last good generation, the gate and the guests.
#[derive(clap::Args)]
pub(super) struct Args {
    /// After an update: wait this long, such as 30m, for the gate and the guests. Do not pass if
    /// the machine went back, or has not booted the next system
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Pass only if this system is the booted one, whatever became of earlier updates
    #[arg(long, value_name = "STORE-PATH")]
    expect: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let machine = Machine::live();
    let status = Status::once_settled(&machine, args.wait.unwrap_or_default())?;
    args.output.print(&status)?;
    // It may be a link, such as ./result.
    let expected = (args.expect).map(|path| path.canonicalize().unwrap_or(path));
    if (args.wait.is_some() || expected.is_some())
        && let Some(why) = status.why_not_updated(expected.as_deref())
    {
        eprintln!("takt: {}", printable(&why));
        return Ok(false);
    }
    Ok(status.is_in_service())
}
