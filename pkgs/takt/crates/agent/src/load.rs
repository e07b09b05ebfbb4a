//! The load inside a guest, at normal priority and on the vCPUs that its own services get.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use takt_sys::wire::Wire;

use crate::protocol::Reply;

/// Starts of programs, page faults, and switches through a pipe. It is no thread of the agent, as
/// each change to the agent's memory would interrupt a vCPU on which that measures.
const TURN: &str = "dd if=/dev/zero bs=4M count=1 | md5sum";

pub(crate) fn serve(wire: &Wire) -> Result<()> {
    let side_by_side = format!("{TURN} & ").repeat(available_parallelism()?.get() - 1);
    let mut shell = Command::new("/bin/sh")
        .args([
            "-ec",
            &format!("while :; do {side_by_side}{TURN}; wait; done"),
        ])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    let is_heard = wire.send(&Reply::Loading).is_ok();
    while is_heard && !wire.peer_hung_up() {
        // The host takes the end of the connection for the end of the load.
        let has_ended = shell.try_wait()?.is_some();
        ensure!(!has_ended, "the load needs the programs dd and md5sum");
        sleep(Duration::from_millis(500));
    }
    kill_process_group(Pid::from_child(&shell), Signal::KILL)?;
    Ok(shell.wait().map(drop)?)
}
