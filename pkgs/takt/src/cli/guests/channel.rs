//! `takt channel`, and the start of the channel's server.

use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use takt_channel::{self as channel, Link, pipe};

/// Sends each line of standard input to a guest's program, and prints each message from it.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("peer").required(true)))]
pub(crate) struct Args {
    #[arg(group = "peer")]
    guest: Option<String>,
    /// Use the channel at this socket, in place of a guest's
    #[arg(long, group = "peer")]
    socket: Option<PathBuf>,
    /// Print takt_channel.h, the C header for the guest's program
    #[arg(long, group = "peer")]
    header: bool,
    /// Print takt_health.h, with which the program reports its cycle, as one file
    #[arg(long, group = "peer")]
    health_header: bool,
    /// Read and write messages as hexadecimal digits, which keeps every byte
    #[arg(long)]
    hex: bool,
    /// How long the guest gets to open the channel, or to make room in a full ring
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// How long to go on printing once the guest has read all the input
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    linger: Duration,
    /// Go on printing until Ctrl-C
    #[arg(long, conflicts_with = "linger")]
    follow: bool,
}

pub(super) fn run(args: Args) -> Result<bool> {
    let mut link = match (args.guest, args.socket) {
        (Some(name), _) => Link::to_guest(&name)?,
        (_, Some(socket)) => Link::connect(&socket)?,
        _ => {
            let header = match args.health_header {
                true => channel::c_header_with_health(),
                false => channel::C_HEADER.into(),
            };
            io::stdout().write_all(header.as_bytes())?;
            return Ok(true);
        }
    };
    let settings = pipe::Settings {
        is_hex: args.hex,
        patience: args.wait,
        linger: (!args.follow).then_some(args.linger),
    };
    let (input, output) = (BufReader::new(io::stdin()), BufWriter::new(io::stdout()));
    pipe::run(&mut link, settings, input, output, |warning| {
        eprintln!("takt: {warning}");
    })
}
