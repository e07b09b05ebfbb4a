//! Findings on one guest: its QEMU, its devices, and what its agent says.

use anyhow::{Context, Result};
use takt_model::finding::{Answer, Finding};
use takt_model::plan::{Guest, PciDevice, Plan};
use takt_sys::Machine;
use takt_sys::pci::{self, Device};
use takt_sys::sched::Policy;
use takt_sys::threads::{Thread, field};

use super::guest_status;
use super::scope::Scope;
use crate::guest::exit_counts::ExitCounts;
use crate::guest::process::Qemu;
use crate::guest::{check, client, interrupts, memory};

/// Whether the guest runs, and its QEMU if it does.
pub(super) fn running(
    machine: &Machine,
    plan: &Plan,
    name: &str,
    guest: &Guest,
) -> (Finding, Option<Qemu>) {
    let remark = ExitCounts::of(machine, name).remark();
    let (answer, qemu) = match Qemu::find(machine, name) {
        Ok(Some(qemu)) => {
            let found = format!("process {}{remark}", qemu.pid);
            (Ok(Answer::Right(found)), Some(qemu))
        }
        Ok(None) => {
            // Why it cannot start is more use than that it has not.
            let obstacle = super::preflight::check(machine, plan, guest).err();
            let found =
                obstacle.map_or("not running".into(), |why| format!("not running: {why:#}"));
            match plan.trial_needs(name) {
                true => (Ok(Answer::Wrong(found + &remark)), None),
                false => (Ok(Answer::NotApplicable(found + &remark)), None),
            }
        }
        Err(error) => (Err(error), None),
    };
    (check(name, "running", "QEMU with KVM").answer(answer), qemu)
}

pub(super) fn unprivileged(machine: &Machine, name: &str, qemu: &Qemu) -> Finding {
    check(name, "unprivileged", "not root, no capabilities").answer(privileges(machine, qemu.pid))
}

pub fn observe(
    machine: &Machine,
    plan: &Plan,
    name: &str,
    guest: &Guest,
    scope: Scope,
) -> Vec<Finding> {
    let (running, qemu) = running(machine, plan, name, guest);
    let mut findings = vec![running];
    let Some(qemu) = qemu else {
        return findings;
    };
    findings.extend(placement(plan, name, guest, &qemu));
    findings.extend(memory::observe(machine, name, guest, qemu.pid));
    findings.push(unprivileged(machine, name, &qemu));
    for device in &guest.pci {
        let expected = format!("{} on {}, held by QEMU", device.id, pci::VFIO_DRIVER);
        let found = passthrough(machine, device, qemu.pid);
        let answer = found.map(|found| Answer::of(found == expected, found));
        findings.push(check(name, &format!("pci.{}", device.address), expected).answer(answer));
    }
    findings.extend(interrupts::observe(machine, plan, name, guest));
    if guest.polling && guest.pinned {
        findings.push(super::polling::observe(machine, name, guest, qemu.pid));
    }
    if scope.asks_agents {
        findings.extend(agent(machine, name, guest));
    }
    findings
}

pub(crate) fn misplaced_helpers<'a>(plan: &Plan, qemu: &'a Qemu) -> Vec<&'a Thread> {
    let is_misplaced = |thread: &&Thread| {
        thread.allowed_cpus.overlaps(&plan.boot.isolated_cpus) || thread.policy != Policy::Normal
    };
    qemu.helpers.iter().filter(is_misplaced).collect()
}

pub fn placement(plan: &Plan, name: &str, guest: &Guest, qemu: &Qemu) -> Vec<Finding> {
    if !guest.pinned {
        let answer = Answer::NotApplicable("this stage does not pin".into());
        return vec![check(name, "misplaced-threads", "none").answer(Ok(answer))];
    }
    let mut findings = Vec::new();
    for (index, cpu) in guest.cpus.iter().enumerate() {
        let expected = format!("CPU {cpu}, {}", Policy::Fifo(guest.vcpu_priority));
        let found = qemu.vcpus.get(index).map_or("no thread".into(), |vcpu| {
            format!("CPU {}, {}", vcpu.allowed_cpus, vcpu.policy)
        });
        let answer = Answer::of(found == expected, found);
        findings.push(check(name, &format!("vcpu{index}"), expected).answer(Ok(answer)));
    }
    let surplus = qemu.vcpus.iter().skip(guest.cpus.len());
    let misplaced: Vec<_> = (misplaced_helpers(plan, qemu).into_iter().chain(surplus))
        .map(|thread| format!("{thread} at {}", thread.policy))
        .collect();
    findings.push(check(name, "misplaced-threads", "none").answer(Ok(Answer::none_of(&misplaced))));
    findings
}

fn privileges(machine: &Machine, pid: u32) -> Result<Answer> {
    let status = machine.read(format!("/proc/{pid}/status"))?;
    let value =
        |key| field(&status, key).with_context(|| format!("no {key} in the process status"));
    let uids: Vec<&str> = value("Uid")?.split_whitespace().collect();
    let capabilities = u64::from_str_radix(value("CapPrm")?, 16)?;
    Ok(Answer::of(
        !uids.contains(&"0") && capabilities == 0,
        format!(
            "user {}, capabilities {capabilities:#x}",
            uids.first().unwrap_or(&"?")
        ),
    ))
}

fn passthrough(machine: &Machine, declared: &PciDevice, pid: u32) -> Result<String> {
    let device = Device::at(machine, &declared.address);
    let Some(id) = device.id()? else {
        return Ok("no device".into());
    };
    let is_held = machine.open_files(pid)?.contains(&device.vfio_node()?);
    Ok(format!(
        "{id} on {}, {} by QEMU",
        device.driver().as_deref().unwrap_or("no driver"),
        if is_held { "held" } else { "not held" }
    ))
}

fn agent(machine: &Machine, name: &str, guest: &Guest) -> Vec<Finding> {
    let answers = check(name, "agent", "answers");
    // The question's wording is part of the snapshot's format.
    let reply = machine.ask(&format!("the agent of {name}"), || {
        match client::status(guest) {
            Err(error) if !rustix::process::geteuid().is_root() => Err(error),
            outcome => Ok(outcome.map_err(|error| format!("{error:#}"))),
        }
    });
    match reply {
        Ok(Ok(status)) => {
            let mut findings = vec![answers.answer(Ok(Answer::Right("answers".into())))];
            findings.extend(guest_status::observe(name, guest, &status));
            findings
        }
        Ok(Err(why)) => vec![answers.answer(Ok(Answer::Wrong(why)))],
        Err(error) => vec![answers.answer(Err(error))],
    }
}
