//! The agent, which runs in the guest.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use socket2::{Domain, SockAddr, Socket, Type};
use takt_model::bus::port_name;
use takt_sys::paths::RELEASE_MARK;
use takt_sys::wire::Wire;
use takt_sys::{Machine, files, wait};

use crate::job::Job;
use crate::protocol::{self, Reply, Request};
pub use crate::tools::run as run_tools;
use crate::{bus_bench, status};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const TURN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Agent {
    machine: Machine,
    benchmark: Mutex<()>,
}

/// Only root on the host is served: not the guest's own programs, nor the host's other users.
fn is_privileged_host(peer: &SockAddr) -> bool {
    peer.as_vsock_address().is_some_and(|(cid, port)| {
        cid == libc::VMADDR_CID_HOST && protocol::PRIVILEGED_PORTS.contains(&port)
    })
}

impl Agent {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            benchmark: Mutex::new(()),
        }
    }

    pub fn listen(&self) -> Result<()> {
        let address = SockAddr::vsock(libc::VMADDR_CID_ANY, protocol::PORT);
        let listener = Socket::new(Domain::VSOCK, Type::STREAM, None)
            .and_then(|socket| {
                socket
                    .bind(&address)
                    .and(socket.listen(16))
                    .map(|()| socket)
            })
            .context("cannot listen on vsock; run as root, in a guest with a vsock device")?;
        thread::scope(|scope| {
            loop {
                match listener.accept() {
                    Ok((connection, peer)) if is_privileged_host(&peer) => {
                        scope.spawn(|| self.serve(connection));
                    }
                    Ok(_) => {}
                    Err(error) => return Err(error).context("cannot accept a connection"),
                }
            }
        })
    }

    pub fn serve(&self, connection: impl Into<Socket>) {
        let Ok(mut wire) = Wire::new(connection) else {
            return;
        };
        if let Err(error) = self.answer(&mut wire) {
            let reason = format!("{error:#}");
            takt_sys::warning::note(&format!("takt: {reason}\n"));
            // The host may be gone, and the log has the reason.
            let _ = wire.send(&Reply::Refused { reason });
        }
    }

    fn answer(&self, wire: &mut Wire) -> Result<()> {
        match wire.receive(REQUEST_TIMEOUT)? {
            Request::Status {} => wire.send(&Reply::Status(status::gather(&self.machine))),
            Request::Release {} => {
                files::write_atomically(&self.machine.path(RELEASE_MARK), "")?;
                wire.send(&Reply::Status(status::gather(&self.machine)))
            }
            Request::CoreDump {} => crate::core_dump::send_newest(&self.machine, wire),
            Request::Load {} => crate::load::serve(wire),
            Request::Trace { watch } => {
                let _turn = self.take_turn()?;
                crate::trace::in_guest::serve(&self.machine, wire, &watch)
            }
            Request::Bus { method, port, vcpu } => {
                protocol::validate_schedule(&method)?;
                let _turn = self.take_turn()?;
                bus_bench::serve(&self.machine, wire, &method, &port_name(port), vcpu)
            }
            Request::Bench { method, vcpus } => {
                protocol::validate_for_guest(&method, vcpus)?;
                let _turn = self.take_turn()?;
                run_tools(&self.machine, wire, &Job::in_guest(method, vcpus))
            }
        }
    }

    /// Two measurements would disturb each other.
    fn take_turn(&self) -> Result<MutexGuard<'_, ()>> {
        // The host hears of the last one's end a moment before its turn is over.
        wait::retry(TURN_TIMEOUT, TURN_TIMEOUT / 20, || {
            match self.benchmark.try_lock() {
                Ok(turn) => Ok(turn),
                Err(TryLockError::Poisoned(turn)) => Ok(turn.into_inner()),
                Err(TryLockError::WouldBlock) => {
                    bail!("another benchmark is running; wait for it to end")
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serves_only_root_on_the_host() {
        assert!(is_privileged_host(&SockAddr::vsock(2, 1023)));
        for (cid, port) in [(2, 1024), (1, 1023), (3, 1023)] {
            assert!(
                !is_privileged_host(&SockAddr::vsock(cid, port)),
                "{cid}:{port}"
            );
        }
    }
}
