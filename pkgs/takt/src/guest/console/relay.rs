//! The process between QEMU's serial port and the host. It never makes the guest wait for a
//! client, and it has no more rights than QEMU.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use takt_model::plan::Guest;

use super::log::Log;
use super::{Role, WELCOME};

const MAX_WATCHERS: usize = 8;
/// Bounds the CPU that a flood costs. The pipe holds more than a serial port sends meanwhile.
const PAUSE: Duration = Duration::from_millis(10);
const CHUNK_BYTES: usize = 16 << 10;

/// Starts the relay, and becomes QEMU, which so stays the service's main process.
/// Returns only what went wrong.
pub(crate) fn become_qemu(name: &str, guest: &Guest) -> Result<std::convert::Infallible> {
    let (from_guest, guest_output) = io::pipe()?;
    let (guest_input, to_guest) = io::pipe()?;
    // It ends when QEMU does, and systemd reaps it.
    #[allow(clippy::zombie_processes)]
    Command::new(std::env::current_exe()?)
        .args(["guest", "relay", name])
        .stdin(from_guest)
        .stdout(to_guest)
        .spawn()
        .context("cannot start the console's relay")?;
    let runner = guest.runner.join("bin/microvm-run");
    let error = Command::new(&runner)
        .stdin(guest_input)
        .stdout(guest_output)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", runner.display()))
}

struct Door {
    role: Role,
    listener: UnixListener,
    clients: Vec<UnixStream>,
}

impl Door {
    fn open(guest: &Guest, role: Role) -> Result<Self> {
        let path = role.socket(guest);
        // There is one only after a relay that was killed.
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            role,
            listener,
            clients: Vec::new(),
        })
    }

    fn admit(&mut self) {
        let room = if self.role == Role::Typist {
            1
        } else {
            MAX_WATCHERS
        };
        if let Ok((mut client, _)) = self.listener.accept()
            && self.clients.len() < room
            && client.set_nonblocking(true).is_ok()
            && client.write_all(&[WELCOME]).is_ok()
        {
            self.clients.push(client);
        }
    }

    /// Also forgets the clients that have left.
    fn pass_input(&mut self, to_guest: &mut File) {
        let mut keys = [0; 4096];
        self.clients
            .retain_mut(|client| match client.read(&mut keys) {
                Ok(0) => false,
                Ok(count) => {
                    if self.role == Role::Typist {
                        // A guest that reads nothing loses the keys, as on a real port.
                        let _ = to_guest.write(&keys[..count]);
                    }
                    true
                }
                Err(error) => error.kind() == ErrorKind::WouldBlock,
            });
    }
}

/// Runs until QEMU closes its end.
pub fn relay(
    guest: &Guest,
    mut from_guest: File,
    mut to_guest: File,
    mut log: Log<impl Write>,
) -> Result<()> {
    rustix::io::ioctl_fionbio(&from_guest, true)?;
    rustix::io::ioctl_fionbio(&to_guest, true)?;
    let mut doors = [
        Door::open(guest, Role::Typist)?,
        Door::open(guest, Role::Watcher)?,
    ];
    let mut chunk = [0; CHUNK_BYTES];
    loop {
        let mut awaited = vec![PollFd::new(&from_guest, PollFlags::IN)];
        for door in &doors {
            awaited.push(PollFd::new(&door.listener, PollFlags::IN));
            awaited.extend(door.clients.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        }
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;

        for door in &mut doors {
            door.pass_input(&mut to_guest);
            door.admit();
        }
        match from_guest.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Ok(count) => {
                let bytes = &chunk[..count];
                log.record(bytes);
                for door in &mut doors {
                    // One that does not keep up is dropped, and so knows that it missed something.
                    door.clients.retain_mut(|it| it.write_all(bytes).is_ok());
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error).context("cannot read the guest's console"),
        }
        std::thread::sleep(PAUSE);
    }
}
