//! Whether a guest's polling cycle really runs without exits. KVM counts them anyway, and reading
//! the counts disturbs no vCPU.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use takt_model::finding::{Answer, Finding};
use takt_model::plan::Guest;
use takt_sys::Machine;
use takt_sys::qmp::Qmp;

use crate::guest::{check_with_remedy, health};

/// An event on the host can spoil one of them. A tick or a cycle that sleeps spoils all.
const SECONDS: usize = 3;

pub(super) fn observe(machine: &Machine, name: &str, guest: &Guest, qemu_pid: u32) -> Finding {
    let answer = || {
        let cycle = health::current(machine, name, qemu_pid).and_then(|it| it.cycle);
        if !cycle.is_some_and(|it| it.is_running) {
            return Ok(Answer::NotApplicable("no program reports a cycle".into()));
        }
        // The question's wording is part of the snapshot's format.
        let exits = machine.ask(&format!("how often {name} exits"), || fewest_exits(guest))?;
        Ok(Answer::of(exits == 0, format!("{exits} in a second")))
    };
    let remedy = "Wait with takt_wait_until, in the only thread on the guest's last vCPU, and make no \
        call there that sleeps. 'takt exits' shows the reasons.";
    check_with_remedy(name, "exits", "a second without one", remedy).answer(answer())
}

/// Of the last vCPU, where the cycle belongs. Another may have none because it is unused.
fn fewest_exits(guest: &Guest) -> Result<u64> {
    let mut qmp = Qmp::greet_within(Qmp::dial(&guest.qmp_socket)?, Duration::from_secs(10))?;
    let mut exits = || qmp.exits()?.pop().context("QEMU has no vCPU");
    let (mut before, mut fewest) = (exits()?, u64::MAX);
    for _ in 0..SECONDS {
        sleep(Duration::from_secs(1));
        let now = exits()?;
        fewest = fewest.min(now.wrapping_sub(before));
        if fewest == 0 {
            break;
        }
        before = now;
    }
    Ok(fewest)
}
