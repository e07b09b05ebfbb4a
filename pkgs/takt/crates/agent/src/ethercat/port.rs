//! Tuning the port, and saying how it is. One table serves both.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use takt_sys::port::{Driver, Port, Settings, Words};
use takt_sys::warning::warn_on_error;
use takt_sys::{Machine, files, wait};

use super::ETHER_TYPE;

pub(super) const PORTS: &str = "/sys/class/net";
pub(super) const IGH_MODULE: &str = "/sys/module/ec_master";
const TUNED_PORT: &str = "/run/takt-ethercat-port";
/// For the card's driver to load, and for udev to name the port.
const APPEARANCE_TIMEOUT: Duration = Duration::from_secs(60);

/// The settings, what is wrong with them, and the words of their structure with the most that
/// each may hold. Queues come first, since a change of them makes a driver start afresh.
type Tuning = (Settings, &'static str, &'static [usize], u32);
const TUNINGS: [Tuning; 4] = [
    // rx_count, tx_count and combined_count
    (Settings::Channels, "several queues", &[5, 6, 8], 1),
    // eee_enabled
    (Settings::EnergySaving, "energy saving", &[5], 0),
    // rx_pause and tx_pause
    (Settings::Pause, "pause frames", &[2, 3], 0),
    // rx_coalesce_usecs, tx_coalesce_usecs, and use_adaptive for both
    (Settings::Coalesce, "coalescing", &[1, 5, 10, 11], 0),
];

const PAUSE_AUTONEG: usize = 1;

/// The words to write, if the present ones are wrong.
fn correction(driver: &impl Driver, tuning: &Tuning) -> std::io::Result<Option<Words>> {
    let (settings, _, places, most) = *tuning;
    let correct = |found: Words| {
        let mut wanted = found;
        places
            .iter()
            .for_each(|&at| wanted[at] = found[at].min(most));
        (wanted != found).then_some(wanted)
    };
    Ok(driver.read(settings)?.and_then(correct))
}

pub fn faults(driver: &impl Driver) -> Vec<String> {
    let fault = |tuning: &Tuning| match correction(driver, tuning) {
        Ok(wanted) => wanted.map(|_| tuning.1.to_owned()),
        Err(error) => Some(format!("perhaps {} ({error})", tuning.1)),
    };
    TUNINGS.iter().filter_map(fault).collect()
}

/// Or the next link would bring them back. The audit cannot hold a port to this, since a Realtek
/// driver answers with whether the link itself negotiates.
fn stop_offering_pauses(driver: &impl Driver) -> std::io::Result<()> {
    let words = driver.read(Settings::Pause)?;
    if words.is_some_and(|it| it[PAUSE_AUTONEG] != 0) {
        driver.write(Settings::Pause, Words::default())?;
        // Intel's drivers tell the PHY only then. A port that is down refuses, and needs none.
        let _ = driver.renegotiate();
    }
    Ok(())
}

/// What a driver refuses is left to the audit, so that the rest is set all the same.
pub fn correct(driver: &impl Driver) {
    warn_on_error(stop_offering_pauses(driver).context("the port may negotiate pause frames"));
    for tuning in &TUNINGS {
        let outcome = correction(driver, tuning)
            .and_then(|wanted| wanted.map_or(Ok(()), |it| driver.write(tuning.0, it)));
        warn_on_error(outcome.with_context(|| format!("the port keeps its {}", tuning.1)));
    }
}

pub fn tune(machine: &Machine, name: &str) -> Result<()> {
    wait::retry(APPEARANCE_TIMEOUT, Duration::from_millis(100), || {
        ensure_present(machine, name)
    })?;
    correct(&Port(name));
    files::write_atomically(&machine.path(TUNED_PORT), name)
}

fn ensure_present(machine: &Machine, name: &str) -> Result<()> {
    ensure!(
        machine.has(format!("{PORTS}/{name}")),
        "the guest has no port {name}; its card must be a network card that has a driver in the \
         guest's kernel"
    );
    Ok(())
}

pub(crate) fn read(machine: &Machine, name: &str, file: &str) -> Result<String> {
    machine.read(format!("{PORTS}/{name}/{file}"))
}

/// The kernel refuses the question for a port that is down.
pub(crate) fn has_link(machine: &Machine, name: &str) -> bool {
    read(machine, name, "carrier").is_ok_and(|it| it == "1")
}

/// The master that has the port, if one does.
fn holder(machine: &Machine, name: &str) -> Result<Option<&'static str>> {
    // With IgH's own driver, the port is gone.
    if machine.has(IGH_MODULE) {
        return Ok(Some("IgH's master"));
    }
    ensure_present(machine, name)?;
    let (index, protocol) = (read(machine, name, "ifindex")?, format!("{ETHER_TYPE:04x}"));
    let listens = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, its_protocol, port, ..] => {
            its_protocol == protocol && ["0", &index].contains(&port)
        }
        _ => false,
    };
    let is_open = machine.read("/proc/net/packet")?.lines().any(listens);
    Ok(is_open.then_some("a program"))
}

pub fn ensure_free(machine: &Machine, name: &str) -> Result<()> {
    match holder(machine, name)? {
        None => Ok(()),
        Some(holder) => bail!(
            "{holder} holds {name}, and a bus takes one master; make the machine safe, and stop it \
             in the guest. For IgH's, that is 'systemctl stop takt-ethercat'"
        ),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum PortState {
    /// Its driver is then not asked, since that can keep it busy for milliseconds.
    Held,
    Free {
        faults: Vec<String>,
    },
}

/// Of the port that was tuned. No other port is asked.
pub fn state(machine: &Machine) -> Option<PortState> {
    let name = &machine.read(TUNED_PORT).ok()?;
    Some(match holder(machine, name).ok()? {
        Some(_) => PortState::Held,
        None => PortState::Free {
            faults: faults(&Port(name)),
        },
    })
}
