//! Keeping the PCIe links to the guests' cards awake (ASPM).
//!
//! Where the firmware keeps ASPM to itself, the kernel refuses every policy. Mostly it still
//! shows each link's states in link/, and takes a 0 there. So the links are judged, not the policy.

use anyhow::Result;
use takt_model::finding::{Answer, Check};
use takt_model::plan::Plan;
use takt_sys::Machine;
use takt_sys::pci::{DEVICES, Device};

use super::setting::{Knob, Setting, Value, WantedSettings};

const ID: &str = "pcie.aspm";
const POLICY: &str = "/sys/module/pcie_aspm/parameters/policy";

pub(super) fn demand(machine: &Machine, plan: &Plan, wanted: &mut WantedSettings) {
    if !plan.live.disable_aspm || plan.guests.values().all(|guest| guest.pci.is_empty()) {
        return;
    }
    let answer = sleep_states(machine, plan).and_then(|states| {
        if states.is_empty() {
            let lack =
                "no card has link power that Linux may control; 'lspci -vv' shows the firmware's";
            return Ok(Answer::NotApplicable(lack.into()));
        }
        let policy = Knob::Choice(POLICY.into());
        (wanted.means).push(Setting::new(ID, policy, Value::text("performance")));
        let mut enabled = Vec::new();
        for (address, state) in states {
            let path = format!("{DEVICES}/{address}/link/{state}");
            enabled.extend((machine.read(&path)? != "0").then(|| format!("{state} of {address}")));
            wanted.means.push(Setting::file(ID, path, Value::text(0)));
        }
        Ok(Answer::none_of(&enabled))
    });
    let remedy = "Run 'takt apply'. If it stays, turn off ASPM in the firmware, or set \
        takt.tuning.disableAspm = false.";
    let check = Check::new(ID, "no sleep state on a card's link", remedy);
    wanted.findings.push(check.answer(answer));
}

/// Each state that a link on the way to a card offers, with the device below that link.
fn sleep_states(machine: &Machine, plan: &Plan) -> Result<Vec<(String, String)>> {
    let present = machine.list(DEVICES)?;
    let cards = plan.guests.values().flat_map(|guest| &guest.pci);
    let devices = cards.flat_map(|card| Device::at(machine, &card.address).with_bridges_above());
    let mut states = Vec::new();
    // A missing card is its guest's finding.
    for device in devices.filter(|it| present.contains(&it.address)) {
        let folder = format!("{DEVICES}/{}", device.address);
        if machine.list(&folder)?.iter().any(|name| name == "link") {
            let names = machine.list(format!("{folder}/link"))?.into_iter();
            let names = names.filter(|name| name.ends_with("_aspm"));
            states.extend(names.map(|name| (device.address.clone(), name)));
        }
    }
    states.sort();
    states.dedup();
    Ok(states)
}
