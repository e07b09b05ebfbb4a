//! A guest's serial console. A relay beside QEMU logs it, and serves it on two sockets.

pub(crate) mod attach;
mod filter;
pub mod log;
pub mod relay;
pub(crate) mod shell;

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_model::plan::Guest;
use takt_sys::wait;

/// The relay's first byte to a client that it serves. It hangs up on the others.
const WELCOME: u8 = b'+';
/// Long enough for another of takt's own questions to end.
const TURN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// One at a time, so that takt never types into a person's command, nor they into takt's.
    Typist,
    Watcher,
}

impl Role {
    fn socket(self, guest: &Guest) -> PathBuf {
        guest.qmp_socket.with_file_name(match self {
            Self::Typist => "console.sock",
            Self::Watcher => "console-watch.sock",
        })
    }
}

pub fn connect(guest: &Guest, role: Role) -> Result<UnixStream> {
    let dial = || {
        let stream = UnixStream::connect(role.socket(guest))
            .context("cannot reach the console; run as root, and see that the guest is running")?;
        stream.set_read_timeout(Some(TURN_TIMEOUT))?;
        stream.set_write_timeout(Some(TURN_TIMEOUT))?;
        anyhow::Ok(stream)
    };
    let mut first = Some(dial()?);
    wait::retry(TURN_TIMEOUT, Duration::from_millis(200), || {
        let mut stream = first.take().map_or_else(dial, Ok)?;
        let mut greeting = [0];
        ensure!(
            stream.read_exact(&mut greeting).is_ok() && greeting == [WELCOME],
            "the console is taken, by 'takt console' or a benchmark; leave it with Ctrl-], \
             or only look, with 'takt console --watch'"
        );
        Ok(stream)
    })
}
