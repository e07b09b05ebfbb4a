//! A guest as the host sees it: its QEMU, memory, cards, console and agent.

pub mod client;
pub mod console;
pub mod exit_counts;
pub mod health;
pub(crate) mod ide;
pub mod interrupts;
pub mod memory;
pub(crate) mod numa;
pub mod process;
mod serial;
pub(crate) mod taps;
pub(crate) mod vfio;

use takt_model::finding::Check;

/// microvm.nix's name for the guest's service.
pub(crate) fn unit_name(guest_name: &str) -> String {
    format!("microvm@{guest_name}.service")
}

pub(crate) fn check(name: &str, aspect: &str, expected: impl ToString) -> Check {
    let unit = unit_name(name);
    let remedy = format!("Read 'journalctl -u {unit}', then 'takt guest restart {name}'.");
    check_with_remedy(name, aspect, expected, &remedy)
}

/// For what a restart does not mend.
pub(crate) fn check_with_remedy(
    name: &str,
    aspect: &str,
    expected: impl ToString,
    remedy: &str,
) -> Check {
    Check::new(format!("guest.{name}.{aspect}"), expected, remedy)
}
