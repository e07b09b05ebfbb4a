//! The audit and the metrics, run far more often than in service, so that a comparison shows
//! what watching a machine costs its guest.

use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use takt_model::tour::MonitorCounts;
use takt_sys::nixos;

const PAUSE: Duration = Duration::from_secs(5);

pub(super) fn beside<T>(work: impl FnOnce() -> T) -> (T, MonitorCounts) {
    let (working, ended) = mpsc::channel::<()>();
    let monitor = std::thread::spawn(move || {
        let is_due = || ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout);
        let mut looks = MonitorCounts::default();
        while is_due() {
            let metrics = nixos::systemctl(&["start", "takt-metrics.service"]);
            looks.metrics += u32::from(metrics.is_ok());
            looks.audits += u32::from(is_due() && audit().is_ok());
        }
        looks
    });
    let outcome = work();
    drop(working);
    (outcome, monitor.join().unwrap_or_default())
}

/// The audit of a stage never passes, so its exit status is ignored.
fn audit() -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("audit").stdout(Stdio::null()).status()?;
    Ok(())
}
