//! What the kernel has complained of, in fixed words. Its log itself holds the command line,
//! addresses, and whatever programs wrote to it.

use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use takt_sys::{Machine, text};

/// The kernel refuses to give a record to a shorter read.
const RECORD_BYTES: usize = 8192;
/// Against a log that grows as fast as it is read.
const MAX_BYTES: u64 = 64 << 20;
const SIGNS: [&str; 14] = [
    "WARNING: CPU",
    "BUG:",
    "detected stalls on CPUs",
    "self-detected stall",
    "blocked for more than",
    "RT throttling activated",
    "hrtimer: interrupt took",
    "Marking TSC unstable",
    "[Hardware Error]",
    "temperature is above threshold",
    "handling fault status",
    "IO_PAGE_FAULT",
    "nobody cared",
    "invoked oom-killer",
];

pub(super) fn signs(machine: &Machine) -> Result<String> {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    let log = (options.open(machine.path("/dev/kmsg"))).context("cannot open /dev/kmsg")?;
    let log = BufReader::with_capacity(RECORD_BYTES, log).take(MAX_BYTES);
    let mut tallies = [(0u64, 0u64); SIGNS.len()];
    for record in log.split(b'\n') {
        let record = match record {
            Ok(record) => text::decode(&record).into_owned(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            // Some were overwritten meanwhile.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => continue,
            Err(error) => return Err(error).context("cannot read /dev/kmsg"),
        };
        let at_us = record.split(',').nth(2).and_then(|it| it.parse().ok());
        for (sign, tally) in SIGNS.iter().zip(&mut tallies) {
            if record.contains(sign) {
                *tally = (tally.0 + 1, at_us.unwrap_or(tally.1));
            }
        }
    }
    let mut text = String::new();
    for (sign, (count, last_us)) in SIGNS.iter().zip(tallies) {
        match count {
            0 => writeln!(text, "{sign:?}: none")?,
            _ => writeln!(
                text,
                "{sign:?}: {count}, last {} s after boot",
                last_us / 1_000_000
            )?,
        }
    }
    Ok(text)
}
