//! A guest in the plan. modules/host/guests/plan.nix writes it.
//!
//! A key with a default is one that older plans lack, and the default is what they meant.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bus::Bus;
use crate::cpu_set::CpuSet;
use crate::health::Supervision;
use crate::run::Tool;

pub const GIB_PAGE_KIB: u64 = 1 << 20;
pub const ORDINARY_PAGE_KIB: u64 = 4;
/// What an ordinary guest's QEMU and disk cache may take besides, as in modules/host/guests/layout.nix.
pub const OVERHEAD_MIB: u64 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guest {
    pub flavor: Flavor,
    /// An image's; the other flavors imply theirs.
    #[serde(default)]
    pub core: Option<Core>,
    /// vCPU 0 runs on the lowest, and so on. An ordinary guest's threads run on any of them.
    pub cpus: CpuSet,
    /// False for an ordinary guest, and in the stages that leave the vCPUs to the scheduler.
    #[serde(default = "yes")]
    pub pinned: bool,
    pub vcpu_priority: u8,
    /// `None` when takt does not tune the guest's inside.
    #[serde(default)]
    pub idle: Option<Idle>,
    #[serde(default)]
    pub isolated_vcpus: Option<CpuSet>,
    /// Its isolated vCPUs have no tick, and its cycle spins there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub polling: bool,
    pub memory_mib: u64,
    #[serde(default = "gib_page_kib")]
    pub page_kib: u64,
    #[serde(default)]
    pub numa_node: Option<u32>,
    pub pci: Vec<PciDevice>,
    #[serde(default)]
    pub interrupts: InterruptPolicy,
    #[serde(default)]
    pub host_network: HostNetwork,
    #[serde(default)]
    pub interfaces: Vec<Interface>,
    pub vsock_cid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    /// Set for a guest without an agent, which is reached through its console.
    #[serde(default)]
    pub console_login: Option<Login>,
    #[serde(default = "console_log_mib")]
    pub console_log_mib: u64,
    #[serde(default)]
    pub first_start_files: Vec<FirstStartFile>,
    #[serde(default)]
    pub needed_files: Vec<NeededFile>,
    /// The package whose bin/microvm-run starts QEMU.
    pub runner: PathBuf,
    /// The link through which microvm.nix's units find the runner.
    pub runner_link: PathBuf,
    pub qmp_socket: PathBuf,
    #[serde(default)]
    pub shutdown: Shutdown,
    pub latency: Latency,
    /// The guest's services that move outputs, and so wait for the gate.
    pub control_services: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Supervision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ethercat: Option<Bus>,
    /// The store paths behind `runner` that a program update may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub user_space: Vec<PathBuf>,
    /// They lie among those, and are no user space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_modules: Option<PathBuf>,
    /// Whether a trial fails while this ordinary guest is down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required_in_trials: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub usb: Vec<UsbDevice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tpm: Option<Tpm>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen_password_file: Option<PathBuf>,
    /// Its heartbeat then reports how far its clock is from the host's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_host_clock: bool,
}

fn yes() -> bool {
    true
}

fn gib_page_kib() -> u64 {
    GIB_PAGE_KIB
}

fn console_log_mib() -> u64 {
    8
}

impl Guest {
    /// Of a real-time guest.
    pub fn core(&self) -> Core {
        match self.flavor {
            Flavor::Cobalt => Core::Cobalt,
            Flavor::Mercury => Core::Mercury,
            Flavor::PreemptRt => Core::PreemptRt,
            Flavor::Image | Flavor::Nixos => self.core.unwrap_or(Core::Cobalt),
        }
    }

    /// Where QEMU's sockets are.
    pub fn runtime_folder(&self) -> &Path {
        self.qmp_socket.parent().unwrap_or(&self.qmp_socket)
    }

    pub fn has_health_memory(&self) -> bool {
        self.health.as_ref().is_some_and(Supervision::has_memory)
    }

    pub fn benchmark_tool(&self) -> Tool {
        match self.core() {
            Core::Cobalt | Core::Mercury => Tool::Latency,
            Core::PreemptRt => Tool::Cyclictest,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flavor {
    Cobalt,
    Mercury,
    PreemptRt,
    Image,
    /// With NixOS' usual kernel, and so always an ordinary guest.
    Nixos,
}

/// What makes a guest real-time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Core {
    Cobalt,
    Mercury,
    PreemptRt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Idle {
    Poll,
    HaltInGuest,
    Halt,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PciDevice {
    pub address: String,
    /// `vendor:device`, in lower case.
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsbDevice {
    /// `vendor:product`, in lower case.
    Id(String),
    /// Its name in /sys/bus/usb/devices.
    Port(String),
}

/// An emulated TPM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tpm {
    pub swtpm: PathBuf,
    pub state_folder: PathBuf,
    pub socket: PathBuf,
}

/// The interfaces that the host's configuration names, which no card of the guest may hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostNetwork {
    pub management: Option<String>,
    /// Those with a fixed address, or under a bridge, bond or VLAN.
    pub declared: Vec<String>,
}

/// Where the host handles the interrupts of the guest's cards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InterruptPolicy {
    /// `None` means any housekeeping CPU.
    pub cpus: Option<CpuSet>,
    pub priority: u8,
}

impl Default for InterruptPolicy {
    /// The kernel's own priority for an interrupt's thread.
    fn default() -> Self {
        Self {
            cpus: None,
            priority: 50,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    pub tap: String,
    pub bridge: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub user: String,
    pub password_file: Option<PathBuf>,
}

/// The shared-memory link to the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    /// Where its sockets are.
    pub folder: PathBuf,
    pub slots: u32,
    pub max_message_bytes: u32,
    pub doorbell: bool,
}

/// Guest data: made when it is missing, and never touched again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum FirstStartFile {
    /// A copy of `seed`.
    File { path: PathBuf, seed: PathBuf },
    /// A new disk, which takes all of its room at once.
    Blank { path: PathBuf, size_mib: u64 },
    /// Empty, or filled from the tarball `seed`.
    Folder {
        path: PathBuf,
        seed: Option<PathBuf>,
    },
}

impl FirstStartFile {
    pub fn path_and_seed(&self) -> (&Path, Option<&Path>) {
        match self {
            Self::File { path, seed } => (path, Some(seed)),
            Self::Blank { path, .. } => (path, None),
            Self::Folder { path, seed } => (path, seed.as_deref()),
        }
    }
}

/// A file, folder or device that QEMU uses where it lies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NeededFile {
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shutdown {
    pub request: ShutdownRequest,
    pub timeout_s: u32,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            request: ShutdownRequest::CtrlAltDel,
            timeout_s: 60,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ShutdownRequest {
    CtrlAltDel,
    PowerButton,
    Console,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latency {
    pub max_us: f64,
    pub period_us: u32,
}
