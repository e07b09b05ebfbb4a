//! Shutting a guest down cleanly, within a deadline.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use takt_model::guest::ShutdownRequest;
use takt_model::plan::{Guest, Plan};
use takt_sys::qmp::Qmp;
use takt_sys::warning::{warn, warn_on_error};
use takt_sys::{Machine, wait};

use crate::guest::console::shell::Shell;
use crate::guest::exit_counts::ExitCounts;
use crate::guest::{taps, user};

/// A guest that is still booting misses the request. systemd takes eight within two
/// seconds as an order to reboot at once, so they come slowly.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

/// `pid` is QEMU's.
pub(crate) fn shut_down(machine: &Machine, name: &str, guest: &Guest, pid: u32) -> Result<()> {
    let note = |change: fn(&mut ExitCounts)| {
        ExitCounts::update(machine, name, change).unwrap_or_else(warn);
    };
    note(|ends| ends.is_stopping = true);
    let timeout = Duration::from_secs(guest.shutdown.timeout_s.into());
    let started = Instant::now();
    let has_ended_within = |timeout| {
        let has_ended = || -> Result<()> {
            ensure!(!machine.has(format!("/proc/{pid}")), "still running");
            Ok(())
        };
        wait::retry(timeout, Duration::from_millis(100), has_ended).is_ok()
    };
    let mut has_typed = false;
    while let Some(left) = timeout.checked_sub(started.elapsed()) {
        if !has_typed {
            has_typed = request(guest).unwrap_or_else(|error| {
                warn(error);
                false
            });
        }
        if has_ended_within(left.min(REPEAT_AFTER)) {
            return Ok(());
        }
    }
    eprintln!(
        "takt: {name} did not shut down within {} s, so its power is cut; \
         check its shutdown.request, or raise shutdown.timeoutSeconds",
        timeout.as_secs()
    );
    note(|ends| ends.power_cuts += 1);
    // This still flushes the disks. If QEMU does not answer, systemd kills it.
    let _ = monitor(guest).and_then(|mut qmp| qmp.execute("quit"));
    Ok(())
}

fn monitor(guest: &Guest) -> Result<Qmp> {
    Qmp::greet(Qmp::dial(&guest.qmp_socket)?)
}

/// Returns whether a shell has taken the command, which then needs no repeating.
fn request(guest: &Guest) -> Result<bool> {
    if guest.shutdown.request == ShutdownRequest::Console {
        match Shell::open(guest).and_then(|mut shell| shell.type_line("poweroff")) {
            Ok(()) => return Ok(true),
            Err(error) => warn(error.context("pressing the power button instead")),
        }
    }
    let mut qmp = monitor(guest)?;
    if guest.shutdown.request == ShutdownRequest::CtrlAltDel {
        // Or an ordinary guest would only reboot.
        qmp.execute_with("set-action", json!({"reboot": "shutdown"}))?;
        let keys = ["ctrl", "alt", "delete"].map(|key| json!({"type": "qcode", "data": key}));
        qmp.execute_with("send-key", json!({ "keys": keys }))?;
    } else {
        qmp.execute("system_powerdown")?;
    }
    Ok(false)
}

/// After every end, asked for or not. The cards stay with VFIO, which keeps them quiet.
pub(crate) fn clean_up(machine: &Machine, plan: &Plan, name: &str) -> Result<()> {
    let said = |variable| std::env::var(variable).unwrap_or_default();
    ExitCounts::update(machine, name, |ends| {
        // An ordinary guest may power off when it likes.
        ends.is_stopping |=
            plan.ordinary_guests.contains_key(name) && said("SERVICE_RESULT") == "success";
        ends.record(&said("EXIT_CODE"), &said("EXIT_STATUS"))
    })?;
    warn_on_error(user::give_devices_back(plan, name));
    taps::remove(machine, plan.any_guest(name)?)
}
