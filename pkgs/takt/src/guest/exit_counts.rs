//! How a guest has ended since the host booted, so that a crash loop is seen.

use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use takt_model::versioned::Versioned;
use takt_sys::state::RunState;
use takt_sys::{Machine, paths};

#[derive(Default, Serialize, Deserialize)]
pub struct ExitCounts {
    /// Crashes, the guest's own reboots, and starts that failed.
    pub unasked: u64,
    pub last_unasked: Option<String>,
    /// Shutdowns that missed their deadline.
    pub power_cuts: u64,
    /// The end that comes next was asked for.
    pub is_stopping: bool,
}

impl Versioned for ExitCounts {
    const FORMAT: &'static str = "takt-guest-ends";
    const VERSION: u64 = 1;
}

fn file_name(guest_name: &str) -> String {
    format!(
        "{}{guest_name}.json",
        paths::in_run_folder(paths::GUEST_EXITS_PREFIX)
    )
}

impl ExitCounts {
    /// A record that cannot be read must not keep a guest from stopping or starting.
    pub fn of(machine: &Machine, guest_name: &str) -> Self {
        let record = RunState::of(machine).load(&file_name(guest_name));
        record.ok().flatten().unwrap_or_default()
    }

    /// Needs no lock: systemd runs a service's commands one at a time.
    pub fn update(
        machine: &Machine,
        guest_name: &str,
        change: impl FnOnce(&mut Self),
    ) -> Result<()> {
        let mut ends = Self::of(machine, guest_name);
        change(&mut ends);
        RunState::of(machine).store(&file_name(guest_name), &ends)
    }

    /// Takes what systemd says in `EXIT_CODE` and `EXIT_STATUS`.
    pub fn record(&mut self, exit_code: &str, exit_status: &str) {
        if std::mem::take(&mut self.is_stopping) {
            return;
        }
        let how = match (exit_code, exit_status) {
            ("", _) => "its start was refused".into(),
            ("exited", "0") => "it rebooted, panicked, powered off or could not be pinned".into(),
            ("exited", status) => format!("QEMU failed with status {status}"),
            (_, signal) => format!("QEMU was ended by SIG{signal}"),
        };
        let when = humantime::format_rfc3339_seconds(SystemTime::now());
        self.unasked += 1;
        self.last_unasked = Some(format!("{how}, at {when}"));
    }

    /// A clause to append to the guest's state; empty when all went well.
    pub fn remark(&self) -> String {
        let mut remark = String::new();
        if let Some(last) = &self.last_unasked {
            remark += &format!("; unasked ends since boot: {} (last: {last})", self.unasked);
        }
        if self.power_cuts > 0 {
            remark += &format!("; shutdowns cut off at the deadline: {}", self.power_cuts);
        }
        remark
    }
}
