//! Findings on what a guest says of itself.

use anyhow::{Context, Result};
use takt_agent::ethercat::port::PortState;
use takt_agent::protocol::GuestStatus;
use takt_model::bus::port_name;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Finding};
use takt_model::guest::{Core, Idle};
use takt_model::plan::Guest;

use super::boot::is_preempt_rt;
use crate::guest::{check, check_with_remedy};

fn stated<T: Clone>(value: &Option<T>) -> Result<T> {
    value.clone().context("the guest does not say")
}

pub fn observe(name: &str, guest: &Guest, status: &GuestStatus) -> Vec<Finding> {
    let remedy = "Give the guest a kernel with that core, or correct its flavor or image.core.";
    let kernel = |expected| check_with_remedy(name, "kernel", expected, remedy);
    let kernel = match guest.core() {
        Core::Cobalt => kernel("a running Cobalt core").answer(cobalt(status)),
        Core::Mercury | Core::PreemptRt => kernel("PREEMPT_RT")
            .answer(stated(&status.kernel_version).map(|it| Answer::of(is_preempt_rt(&it), it))),
    };
    let remedy = "Boot the guest with clocksource=tsc. The host's processor needs an invariant \
        TSC, which 'takt inspect' shows.";
    let mut findings = vec![
        kernel,
        check_with_remedy(name, "clock", "tsc, invariant", remedy).answer(clock(status)),
        check(name, "missing-devices", "none").answer(Ok(missing_devices(guest, status))),
    ];
    if let Some(idle) = guest.idle {
        let word = |polls| if polls { "spins" } else { "halts" };
        let wanted = idle == Idle::Poll;
        let found = stated(&status.tuning.idle_polls).map(|it| Answer::of(it == wanted, word(it)));
        findings.push(check(name, "idle", word(wanted)).answer(found));
    }
    if let Some(isolated) = &guest.isolated_vcpus {
        let describe = |online: &CpuSet, isolated: &CpuSet| match isolated.is_empty() {
            true => format!("{online} online, none isolated"),
            false => format!("{online} online, {isolated} isolated"),
        };
        let wanted = describe(&(0..).take(guest.cpus.len()).collect(), isolated);
        let answer = || -> Result<Answer> {
            let list = |value: &Option<String>| CpuSet::from_list(&stated(value)?);
            let found = describe(
                &list(&status.tuning.online_vcpus)?,
                &list(&status.tuning.isolated_vcpus)?,
            );
            Ok(Answer::of(found == wanted, found))
        };
        findings.push(check(name, "vcpus", &wanted).answer(answer()));
    }
    if let Some(isolated) = guest.isolated_vcpus.as_ref().filter(|_| guest.polling) {
        let remedy = "Give the guest a kernel with NO_HZ_FULL, and restart it.";
        let (wanted, found) = (isolated.to_string(), stated(&status.tuning.tickless_vcpus));
        let check = check_with_remedy(name, "tickless-vcpus", &wanted, remedy);
        findings.push(check.answer(found.map(|it| Answer::of(it == wanted, it))));
    }
    if let Some(bus) = guest.ethercat {
        let remedy = "Read 'journalctl -u takt-ethercat-port' in the guest. If the card's driver \
            refuses a setting, use another card.";
        let expected = "one queue, and no coalescing, pause frames or energy saving";
        let check = check_with_remedy(name, "bus-port", expected, remedy);
        findings.push(check.answer(Ok(bus_port(&port_name(bus.port), status))));
    }
    findings
}

fn bus_port(name: &str, status: &GuestStatus) -> Answer {
    match &status.ethercat_port {
        None => Answer::Wrong(format!("no port {name}")),
        Some(PortState::Held) => Answer::NotApplicable(format!("a master holds {name}")),
        Some(PortState::Free { faults }) if faults.is_empty() => {
            Answer::Right(format!("{name} is tuned"))
        }
        Some(PortState::Free { faults }) => Answer::none_of(faults),
    }
}

/// A core that is stopped still has its files in /proc.
fn cobalt(status: &GuestStatus) -> Result<Answer> {
    let Some(version) = &status.cobalt_version else {
        return Ok(Answer::Wrong("Linux alone".into()));
    };
    let state = (status.cobalt_state.as_ref())
        .context("the guest does not say whether its core runs; it needs corectl on its PATH")?;
    Ok(Answer::of(
        state == "running",
        format!("Cobalt {version}, {state}"),
    ))
}

fn clock(status: &GuestStatus) -> Result<Answer> {
    let source = stated(&status.clocksource)?;
    let kind = match status.invariant_tsc {
        true => "invariant",
        false => "not invariant",
    };
    let is_right = source == "tsc" && status.invariant_tsc;
    Ok(Answer::of(is_right, format!("{source}, {kind}")))
}

/// Twin cards count as two.
fn missing_devices(guest: &Guest, status: &GuestStatus) -> Answer {
    let mut missing: Vec<_> = guest.pci.iter().map(|card| &card.id).collect();
    for seen in &status.pci {
        if let Some(index) = missing.iter().position(|id| **id == seen.id) {
            missing.remove(index);
        }
    }
    Answer::none_of(&missing)
}
