//! Signals that ask a long command to end in order.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use takt_sys::Machine;
use takt_sys::threads::field;

/// From now on they only set the flag.
pub(crate) fn stop_on_signals(machine: &Machine) -> Result<Arc<AtomicBool>> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in stopping_signals(&machine.read("/proc/self/status")?) {
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    Ok(is_stopped)
}

/// A handler for SIGHUP would undo `nohup`.
fn stopping_signals(status: &str) -> Vec<c_int> {
    let ignored = field(status, "SigIgn").and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let is_under_nohup = ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1);
    let mut signals = vec![SIGINT, SIGTERM, SIGQUIT];
    signals.extend((!is_under_nohup).then_some(SIGHUP));
    signals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_terminal_stops_a_command_unless_under_nohup() {
        // A shell's `&` ignores SIGINT and SIGQUIT, and `nohup` adds SIGHUP.
        let in_background = stopping_signals("SigIgn:\t0000000000001006\n");
        assert_eq!(in_background, [SIGINT, SIGTERM, SIGQUIT, SIGHUP]);
        let under_nohup = stopping_signals("SigIgn:\t0000000000001007\n");
        assert_eq!(under_nohup, [SIGINT, SIGTERM, SIGQUIT]);
    }
}
