//! The kernel's and QEMU's interfaces. Reads go through a [`Machine`], so that
//! a saved tree serves as well as the live one.

pub mod boot_entry;
pub mod boot_loader;
pub mod cpuinfo;
pub mod files;
pub mod irqs;
mod machine;
pub mod network;
pub mod nixos;
pub mod pci;
pub mod qmp;
pub mod recording;
pub mod sched;
pub mod smi;
pub mod threads;
pub mod wait;
pub mod warning;
pub mod wire;

pub use machine::{Machine, is_absent};

pub const CPU: &str = "/sys/devices/system/cpu";
pub const TRACEFS: &str = "/sys/kernel/tracing";
pub const RUN_FOLDER: &str = "/run/takt";
