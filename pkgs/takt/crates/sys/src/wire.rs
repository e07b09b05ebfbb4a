//! One JSON value a line over a socket, from a peer that may be silent, slow or hostile.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::io::Errno;
use rustix::net::RecvFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::Socket;

pub const MAX_LINE_BYTES: usize = 256 << 10;
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Wire {
    socket: Socket,
    unread: Vec<u8>,
}

impl Wire {
    pub fn new(socket: impl Into<Socket>) -> Result<Self> {
        let socket = socket.into();
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        Ok(Self {
            socket,
            unread: Vec::new(),
        })
    }

    pub fn send(&self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        (&self.socket)
            .write_all(line.as_bytes())
            .context("cannot send")
    }

    /// Tells the peer that nothing more will be sent.
    pub fn hang_up(&self) {
        // A peer that is already gone needs no telling.
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Whether the peer has hung up or gone. Does not wait.
    pub fn peer_hung_up(&self) -> bool {
        let flags = RecvFlags::DONTWAIT | RecvFlags::PEEK;
        let peeked = rustix::net::recv(&self.socket, &mut [0; 1], flags);
        !matches!(peeked, Ok((1, _)) | Err(Errno::AGAIN | Errno::INTR))
    }

    /// `None` when no whole message came in time.
    pub fn poll<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<Option<T>> {
        let started = Instant::now();
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                let message = serde_json::from_slice(&line).context("not a valid message")?;
                return Ok(Some(message));
            }
            ensure!(
                self.unread.len() <= MAX_LINE_BYTES,
                "a message is longer than {MAX_LINE_BYTES} bytes"
            );
            let Some(left) = timeout.checked_sub(started.elapsed()) else {
                return Ok(None);
            };
            // A timeout of zero would mean none at all.
            let timeout = left.max(Duration::from_millis(1));
            self.socket.set_read_timeout(Some(timeout))?;
            let mut chunk = [0; 16 << 10];
            match self.socket.read(&mut chunk) {
                Ok(0) => bail!("the connection was closed"),
                Ok(count) => self.unread.extend(&chunk[..count]),
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => {}
                    _ => return Err(error).context("the connection broke"),
                },
            }
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<T> {
        self.poll(timeout)?
            .with_context(|| format!("no answer within {} s", timeout.as_secs()))
    }
}
