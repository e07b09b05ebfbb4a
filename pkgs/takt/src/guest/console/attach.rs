//! A person, or a script, at a guest's console.

use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Role;
use super::filter::Filter;

/// Ctrl-], as in telnet and virsh.
const LEAVE_KEY: u8 = 0x1d;
/// How long the guest's answer is still shown after piped input has ended.
const LINGER: Duration = Duration::from_secs(2);
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 200_000_000,
};

/// Passes every key to the guest, until it is dropped.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> Result<Self> {
        let original = tcgetattr(io::stdin())?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(original))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // Both fail only on a terminal that has gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
        let _ = io::stderr().write_all(b"\x1b[0m\n");
    }
}

/// With `is_unfiltered`, the guest's bytes reach the terminal as they are.
pub(crate) fn attach(mut console: UnixStream, role: Role, is_unfiltered: bool) -> Result<()> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    let (keyboard, mut screen) = (io::stdin(), io::stdout());
    let mut reads_keys = role == Role::Typist;
    let _raw = (reads_keys && keyboard.is_terminal())
        .then(RawTerminal::enter)
        .transpose()?;
    let mut filter = match screen.is_terminal() {
        true => Filter::for_terminal(),
        false => Filter::for_text(),
    };
    let (mut chunk, mut leaves_at) = ([0; 4096], None);
    while !is_stopped.load(Ordering::Relaxed) && leaves_at.is_none_or(|it| Instant::now() < it) {
        let mut awaited = vec![PollFd::new(&console, PollFlags::IN)];
        awaited.extend(reads_keys.then(|| PollFd::new(&keyboard, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut awaited, Some(&TICK)))?;
        let is_ready = |index: usize| {
            awaited
                .get(index)
                .is_some_and(|it| !it.revents().is_empty())
        };
        let (has_output, has_keys) = (is_ready(0), is_ready(1));

        if has_keys {
            let count = rustix::io::read(&keyboard, &mut chunk)?;
            let leave_index = chunk[..count].iter().position(|key| *key == LEAVE_KEY);
            console.write_all(&chunk[..leave_index.unwrap_or(count)])?;
            if leave_index.is_some() {
                break;
            }
            if count == 0 {
                (reads_keys, leaves_at) = (false, Some(Instant::now() + LINGER));
            }
        }
        if has_output {
            let count = console.read(&mut chunk).unwrap_or(0);
            ensure!(
                count > 0,
                "the console closed: the guest has stopped, or wrote faster than it could be shown"
            );
            match is_unfiltered {
                true => screen.write_all(&chunk[..count])?,
                false => screen.write_all(filter.pass(&chunk[..count]).as_bytes())?,
            }
            screen.flush()?;
        }
    }
    Ok(())
}
