//! The load on a real port. Pings need no server on the peer, load both directions, and go no
//! faster than it answers.

use std::net::{IpAddr, UdpSocket};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_sys::{Machine, kill_with_parent, programs};

use super::steady::Program;

const PINGS_IN_FLIGHT: &str = "16";
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// ping goes on when its cable is pulled, so this watches the answers.
pub(super) struct Flood {
    machine: Machine,
    peer: IpAddr,
    answers: u64,
    looked_at: Instant,
}

impl Flood {
    pub(super) fn start(
        machine: &Machine,
        peer: IpAddr,
        limit: Duration,
    ) -> Result<(Self, Program)> {
        let any: IpAddr = if peer.is_ipv4() { "0.0.0.0" } else { "::" }.parse()?;
        // Connecting sends nothing, and picks the route.
        let route = UdpSocket::bind((any, 0))?;
        (route.connect((peer, 9)))
            .with_context(|| format!("no port leads to {peer}; plug it in"))?;
        let own = route.local_addr()?.ip();
        ensure!(
            !own.is_loopback() && own != peer && !peer.is_multicast(),
            "{peer} is no other computer; give nic the address of one, such as your laptop"
        );
        let ping = kill_with_parent::on_path("ping").context("ping is not on the PATH")?;
        programs::quietly(Command::new(&ping).args(["-c1", "-w5", &peer.to_string()]))
            .with_context(|| format!("{peer} answers no ping; give nic an address that does"))?;
        let flood = Self {
            machine: machine.clone(),
            peer,
            answers: answers(machine, peer)?,
            looked_at: Instant::now(),
        };
        let mut command = kill_with_parent::command(&ping);
        command
            .args(["-nqf", "-s1400", "-l", PINGS_IN_FLIGHT])
            .args(["-w", &limit.as_secs().to_string(), &peer.to_string()]);
        Ok((flood, Program::start(&mut command, &ping)?))
    }

    pub(super) fn ensure_answered(&mut self) -> Result<()> {
        /// More than another program's pings would bring.
        const FEWEST: u64 = 100;
        if self.looked_at.elapsed() >= LOOK_EVERY {
            let before = std::mem::replace(&mut self.answers, answers(&self.machine, self.peer)?);
            self.looked_at = Instant::now();
            ensure!(
                self.answers.wrapping_sub(before) >= FEWEST,
                "the load on the port ended, as its peer stopped answering"
            );
        }
        Ok(())
    }
}

/// The answers to all pings since the boot.
fn answers(machine: &Machine, peer: IpAddr) -> Result<u64> {
    let (file, row, name) = match peer {
        IpAddr::V4(_) => ("/proc/net/snmp", "Icmp:", "InEchoReps"),
        IpAddr::V6(_) => ("/proc/net/snmp6", "Icmp6InEchoReplies", ""),
    };
    let text = machine.read(file)?;
    let rows = text.lines().filter_map(|it| it.strip_prefix(row));
    let count = match Vec::from_iter(rows.map(str::split_whitespace)).as_mut_slice() {
        [names, counts] => names.zip(counts).find(|it| it.0 == name).map(|it| it.1),
        [count] => count.next(),
        _ => None,
    };
    Ok(count
        .with_context(|| format!("{file} counts no pings"))?
        .parse()?)
}
