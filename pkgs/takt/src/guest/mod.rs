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
pub mod screen;
mod serial;
pub(crate) mod taps;
pub mod usb;
pub mod user;
pub(crate) mod vfio;

use std::path::Path;

use anyhow::Result;
use takt_model::finding::Check;
use takt_sys::files;

/// microvm.nix's name for the guest's service.
pub(crate) fn unit_name(guest_name: &str) -> String {
    format!("microvm@{guest_name}.service")
}

fn password_in(file: &Path) -> Result<String> {
    let text = files::read_text(file, 1024)?;
    let first_line = text.trim_start_matches('\u{feff}').lines().next();
    Ok(first_line.unwrap_or_default().to_owned())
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
