//! What a machine has, and what it is fit for. All that a machine does not say is `None`.

mod core_kinds;
mod cpu_files;
pub(crate) mod devices;
pub(crate) mod firmware;
pub mod irqs;
pub(crate) mod pci_names;
pub(crate) mod qualify;
pub(crate) mod snapshot;
pub(crate) mod suggest;
mod text;
pub(crate) mod topology;

use serde::Serialize;
use takt_model::finding::{Finding, Status};
use takt_model::plan::Vendor;
use takt_model::versioned::Versioned;
use takt_sys::{Machine, cpuinfo, meminfo, network, posting};

use crate::audit::forecast;
use devices::PciDevice;
use firmware::FirmwareSetting;
use pci_names::PciNames;
use topology::Topology;

const DMI: &str = "/sys/class/dmi/id";

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub board: Board,
    pub processor: Processor,
    pub kernel: Option<String>,
    pub emulated: Option<bool>,
    /// What Linux can use, which is less than what is installed.
    pub memory_mib: Option<u64>,
    #[serde(flatten)]
    pub topology: Topology,
    pub pci: Option<Vec<PciDevice>>,
    /// Whether the IOMMU can hand a card's interrupts straight to a vCPU, as KVM is set now.
    pub posts_interrupts: Option<bool>,
    pub posting_obstacle: Option<String>,
    /// The network ports that are up and have a cable.
    pub linked_ports: Option<Vec<String>>,
    pub firmware: Vec<FirmwareSetting>,
    /// What is known to fail the first trial, besides the firmware's required settings.
    pub obstacles: Vec<Finding>,
}

impl Versioned for Inspection {
    const FORMAT: &'static str = "takt-inspection";
    const VERSION: u64 = 1;
}

#[derive(Debug, Serialize)]
pub struct Board {
    pub vendor: Option<String>,
    pub product: Option<String>,
    pub firmware_version: Option<String>,
    pub firmware_date: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Processor {
    /// `None` also for a maker that takt does not support.
    pub vendor: Option<Vendor>,
    pub model: Option<String>,
    pub microcode: Option<String>,
    pub pages_1gib: Option<bool>,
    pub invariant_tsc: Option<bool>,
}

impl Processor {
    pub fn of(machine: &Machine) -> Self {
        let value = |key| cpuinfo::value(machine, key).ok();
        Self {
            vendor: match value("vendor_id").as_deref() {
                Some("GenuineIntel") => Some(Vendor::Intel),
                Some("AuthenticAMD") => Some(Vendor::Amd),
                _ => None,
            },
            model: value("model name"),
            microcode: value("microcode"),
            pages_1gib: cpuinfo::has_flag(machine, "pdpe1gb").ok(),
            invariant_tsc: cpuinfo::has_flag(machine, "nonstop_tsc").ok(),
        }
    }
}

impl Inspection {
    /// Without `names`, it looks them up in this computer's pci.ids.
    pub fn of(machine: &Machine, names: Option<&PciNames>) -> Self {
        let machine = &machine.remembering();
        let dmi = |name| machine.read(format!("{DMI}/{name}")).ok();
        let processor = Processor::of(machine);
        let topology = Topology::of(machine);
        let pci = devices::all(machine, names);
        let mut obstacles = forecast::of_any_plan(machine);
        obstacles.retain(|it| it.status == Status::Fail);
        let posting_obstacle = posting::obstacle(machine).ok();
        Self {
            posts_interrupts: posting_obstacle.as_ref().map(Option::is_none),
            posting_obstacle: posting_obstacle.flatten(),
            board: Board {
                vendor: dmi("sys_vendor"),
                product: dmi("product_name"),
                firmware_version: dmi("bios_version"),
                firmware_date: dmi("bios_date"),
            },
            kernel: machine.read("/proc/sys/kernel/osrelease").ok(),
            emulated: cpuinfo::is_emulated(machine).ok(),
            memory_mib: meminfo::total_mib(machine, meminfo::OF_MACHINE).ok(),
            firmware: firmware::settings(machine, processor.vendor, &topology, pci.as_deref()),
            linked_ports: network::linked_ports(machine).ok(),
            obstacles,
            processor,
            topology,
            pci,
        }
    }
}
