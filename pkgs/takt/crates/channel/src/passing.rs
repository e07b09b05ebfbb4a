//! The server's messages, in ivshmem's form: a little-endian 64-bit number, with or without a file.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use socket2::{Domain, SockAddr, Socket, Type};

/// In place of the version, to a host program that is not served.
pub(crate) const TAKEN: i64 = -1;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) fn send(socket: impl AsFd, number: i64, file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let bytes = number.to_le_bytes();
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, flags)?;
    Ok(())
}

fn receive(socket: &Socket) -> Result<(i64, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = [0; 8];
    let received = rustix::io::retry_on_intr(|| {
        let parts = &mut [IoSliceMut::new(&mut bytes)];
        recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)
    });
    ensure!(
        received.is_ok_and(|it| it.bytes == bytes.len()),
        "the channel's server does not answer; restart the guest"
    );
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((i64::from_le_bytes(bytes), file))
}

/// A host program's sole use of a device, which lasts as long as the connection.
pub(crate) struct Lease {
    socket: Socket,
    pub memory: OwnedFd,
    pub bell: OwnedFd,
    /// The memory's own header is no source for these, since the guest can write it.
    pub slots: u32,
    pub max_message_bytes: u32,
}

impl Lease {
    pub(crate) fn take(path: &Path, version: u32) -> Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        if let Err(error) = socket.connect(&SockAddr::unix(path)?) {
            let remedy = match error.kind() {
                io::ErrorKind::PermissionDenied => "run as root, or join the guest's channel.group",
                _ => "see that the guest is running",
            };
            return Err(error).context(format!("cannot reach {}; {remedy}", path.display()));
        }
        match receive(&socket)?.0 {
            TAKEN => bail!("another program on the host has the channel; end it first"),
            found => ensure!(
                found == i64::from(version),
                "the guest was started with version {found} of the channel, and this program \
                 knows version {version}; restart the guest"
            ),
        }
        let number_and_file = || {
            let (number, file) = receive(&socket)?;
            let both = u32::try_from(number).ok().zip(file);
            both.context("the channel's server sent nonsense; restart the guest")
        };
        let ((slots, memory), (max_message_bytes, bell)) = (number_and_file()?, number_and_file()?);
        Ok(Self {
            socket,
            memory,
            bell,
            slots,
            max_message_bytes,
        })
    }

    /// The server ends with QEMU.
    pub(crate) fn has_ended(&self) -> bool {
        has_hung_up(&self.socket)
    }
}

impl Drop for Lease {
    /// Closing is not enough while a child that has yet to exec holds a copy.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

/// Nobody has more to say after the greeting, so anything to read counts as the end.
pub(crate) fn has_hung_up(socket: impl AsFd) -> bool {
    let awaited = &mut [PollFd::new(&socket, PollFlags::IN)];
    poll(awaited, Some(&Timespec::default())) == Ok(1)
}

/// The PCI devices, as in modules/host/guests/hardware.nix. The doorbell is one of its own,
/// because a driver that lets go of a device turns its memory off for a moment.
pub const RINGS: &str = "channel";

pub const DOORBELL: &str = "doorbell";

pub(crate) const HEALTH: &str = "health";

pub fn socket_of(folder: &Path, device: &str) -> PathBuf {
    folder.join(format!("{device}.sock"))
}
