//! How a card's interrupts and accesses reach its guest. Like the shared caches, these are remarks
//! and no failures: a machine may have no other card, and the trial measures what they cost.

use takt_model::finding::{Answer, Finding};
use takt_model::plan::{Guest, PciDevice, Plan};
use takt_sys::pci::{self, Device};
use takt_sys::{Machine, posting};

use crate::guest::{check, interrupts};

fn delivery(machine: &Machine, plan: &Plan, guest: &Guest, card: &PciDevice) -> Option<Answer> {
    if interrupts::is_legacy(machine, card)? {
        let wait = match &guest.interrupts.cpus {
            Some(cpus) if cpus.is_subset(&plan.interrupt_cpus()) => "has its CPU to itself",
            Some(cpus) if cpus.overlaps(&guest.cpus) => {
                "waits behind the vCPU, which is the worst place; use MSI, or interrupts.isolate on another CPU"
            }
            _ => "can wait for milliseconds; use MSI, or interrupts.isolate",
        };
        return Some(Answer::NotApplicable(format!(
            "INTx is not injected at real-time priority, but by an ordinary kworker that {wait}"
        )));
    }
    Some(match posting::obstacle(machine) {
        Ok(None) => Answer::Right("posted, by the IOMMU's and KVM's settings".into()),
        Ok(Some(why)) => Answer::NotApplicable(format!(
            "not posted, so each passes through a thread of the host: {why}"
        )),
        Err(_) => Answer::NotApplicable("the machine does not say whether they are posted".into()),
    })
}

pub(super) fn observe(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, guest) in &plan.guests {
        for card in &guest.pci {
            let has_io_ports = Device::at(machine, &card.address).has_io_ports() == Some(true);
            let io_ports =
                has_io_ports.then(|| Answer::NotApplicable(format!("it {}", pci::IO_PORTS)));
            for (aspect, expected, answer) in [
                ("delivery", "posted", delivery(machine, plan, guest, card)),
                ("io-ports", "none", io_ports),
            ] {
                let check = check(name, &format!("{aspect}.{}", card.address), expected);
                findings.extend(answer.map(|it| check.answer(Ok(it))));
            }
        }
    }
    findings
}
