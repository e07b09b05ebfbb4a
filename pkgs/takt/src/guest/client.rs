//! The host's calls to an agent. All that comes back is untrusted.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, SockAddr, Socket, Type};
use takt_agent::protocol::{self, GuestStatus, Reply, Request};
use takt_model::plan::Guest;
use takt_model::text::printable;
use takt_sys::wire::Wire;

/// Parts of it end up in the gate's records.
const MAX_STATUS_BYTES: usize = 16 << 10;
const CONNECT_ATTEMPTS: u32 = 4;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

fn privileged_socket() -> Result<Socket> {
    let socket = Socket::new(Domain::VSOCK, Type::STREAM, None)
        .context("this host has no vsock; load the vhost_vsock module")?;
    // A guest may still hold the last connection from a port, so each call starts its search somewhere else.
    let ports = protocol::PRIVILEGED_PORTS;
    let offset = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_micros() as usize;
    for port in ports
        .clone()
        .cycle()
        .skip(offset % ports.len())
        .take(ports.len())
    {
        match socket.bind(&SockAddr::vsock(libc::VMADDR_CID_ANY, port)) {
            Ok(()) => return Ok(socket),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            Err(error) => return Err(error).context("only root may call a guest's agent"),
        }
    }
    bail!("every privileged vsock port is in use")
}

pub fn call(guest: &Guest, request: &Request) -> Result<Wire> {
    if guest.console_login.is_some() {
        return super::serial::call(guest, request);
    }
    // The kernel gives up on a call after 2 s, which a busy guest can miss.
    let mut attempts_left = CONNECT_ATTEMPTS;
    let socket = loop {
        let socket = privileged_socket()?;
        attempts_left -= 1;
        match socket.connect(&SockAddr::vsock(guest.vsock_cid, protocol::PORT)) {
            Ok(()) => break socket,
            Err(error) if error.kind() == ErrorKind::TimedOut && attempts_left > 0 => {}
            Err(error) => {
                return Err(error)
                    .context("the guest's agent does not answer; the guest may still be booting");
            }
        }
    };
    let wire = Wire::new(socket)?;
    wire.send(request)?;
    Ok(wire)
}

/// The error for a reply that was not the one asked for.
pub(crate) fn unexpected(reply: &Reply) -> anyhow::Error {
    match reply {
        Reply::Refused { reason } => anyhow::anyhow!("the agent refused: {}", printable(reason)),
        _ => anyhow::anyhow!("the agent answered something that was not asked"),
    }
}

pub fn status(guest: &Guest) -> Result<GuestStatus> {
    ask_for_status(guest, &Request::Status {})
}

pub fn release(guest: &Guest) -> Result<GuestStatus> {
    ask_for_status(guest, &Request::Release {})
}

fn ask_for_status(guest: &Guest, request: &Request) -> Result<GuestStatus> {
    let typing = (guest.console_login.as_ref()).map(|_| super::serial::STATUS_TIMEOUT);
    let reply = call(guest, request)?.receive(ANSWER_TIMEOUT + typing.unwrap_or_default());
    match reply.context("the guest's agent does not answer")? {
        Reply::Status(status) => {
            let size_bytes = serde_json::to_string(&status)?.len();
            ensure!(
                size_bytes <= MAX_STATUS_BYTES,
                "the guest's status is over {MAX_STATUS_BYTES} bytes"
            );
            Ok(status)
        }
        other => Err(unexpected(&other)),
    }
}
