//! The load inside a guest: what a logger or a web server does beside a control program.
//! It runs at normal priority, on the vCPUs that the guest's own services get.

use std::hint::black_box;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::Result;
use takt_sys::wire::Wire;

use crate::protocol::Reply;

/// More than the allocator keeps, so each turn maps and unmaps it.
const MEMORY_BYTES: usize = 33 << 20;
const TOUCHED_BYTES: usize = 4 << 20;
const MESSAGES: usize = 100;

pub(crate) fn serve(wire: &Wire) -> Result<()> {
    wire.send(&Reply::Loading)?;
    let work = || {
        while !wire.peer_hung_up() {
            one_turn()?;
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism()?.get() {
            // The host takes the end of the connection for the end of the load.
            scope.spawn(|| work().map_err(|_| wire.hang_up()));
        }
        work().inspect_err(|_| wire.hang_up())
    })
}

/// Page faults, a thread's start and end, switches between threads, and system calls.
fn one_turn() -> Result<()> {
    let mut memory = vec![0u8; MEMORY_BYTES];
    black_box(&mut memory[..TOUCHED_BYTES]).fill(1);
    let (mut near, far) = UnixStream::pair()?;
    thread::Builder::new().spawn(move || std::io::copy(&mut &far, &mut &far))?;
    for message in memory.chunks_mut(64).take(MESSAGES) {
        near.write_all(message)?;
        near.read_exact(message)?;
    }
    Ok(())
}
