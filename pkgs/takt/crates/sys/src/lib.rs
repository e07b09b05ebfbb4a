//! The kernel's and QEMU's interfaces. Reads go through a [`Machine`], so that
//! a saved tree serves as well as the live one.

mod boot_copies;
pub mod boot_entry;
pub mod boot_loader;
pub mod cpu_locks;
pub mod cpuinfo;
pub mod fair_server;
pub mod files;
pub mod history;
pub mod identity;
pub mod irqs;
pub mod kill_with_parent;
pub mod kvm;
mod machine;
pub mod meminfo;
pub mod network;
pub mod nixos;
pub mod paths;
pub mod pci;
pub mod port;
pub mod posting;
pub mod programs;
pub mod qmp;
pub mod recording;
pub mod resctrl;
pub mod run_order;
pub mod runs;
pub mod sched;
pub mod smi;
pub mod space;
pub mod state;
pub mod text;
pub mod threads;
pub mod tracefs;
pub mod wait;
pub mod warning;
pub mod watchdog;
pub mod way_back;
pub mod wire;

pub use machine::{Machine, is_absent};
