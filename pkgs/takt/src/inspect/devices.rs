//! The PCI devices, with what decides whether one can go to a guest.

use serde::Serialize;
use takt_sys::pci::{DEVICES, Device};
use takt_sys::{Machine, watchdog};

use super::pci_names::PciNames;

const INPUTS: &str = "/sys/class/input";
/// EV_REP in linux/input-event-codes.h. Of the inputs with keys, only keyboards repeat them.
const REPEATS_KEYS: u64 = 1 << 0x14;

/// For a computer without pci.ids, by the start of the class code.
const PLAIN_CLASS_NAMES: [(&str, &str); 8] = [
    ("01", "Disk controller"),
    ("02", "Network controller"),
    ("03", "Display controller"),
    ("04", "Sound or video device"),
    ("06", "Bridge"),
    ("07", "Communication controller"),
    ("0c03", "USB controller"),
    ("0c05", "SMBus controller"),
];

#[derive(Clone, Debug, Serialize)]
pub struct PciDevice {
    pub address: String,
    /// `vendor:device`.
    pub id: Option<String>,
    /// Class and subclass, as in `0200`.
    pub class: Option<String>,
    pub vendor_name: Option<String>,
    pub name: Option<String>,
    pub class_name: Option<String>,
    pub driver: Option<String>,
    pub iommu_group: Option<u32>,
    pub numa_node: Option<u32>,
    /// The host's network interfaces on it.
    pub interfaces: Vec<String>,
    pub holds_keyboard: bool,
    /// One that can reset the machine.
    pub holds_watchdog: bool,
    /// By the firmware, for its IOMMU group, which VFIO then refuses.
    pub has_reserved_memory: bool,
    pub has_io_ports: Option<bool>,
}

fn is_keyboard(machine: &Machine, input: &str) -> bool {
    let events = machine.read(format!("{INPUTS}/{input}/capabilities/ev"));
    events.is_ok_and(|it| u64::from_str_radix(&it, 16).is_ok_and(|it| it & REPEATS_KEYS != 0))
}

impl PciDevice {
    fn read(machine: &Machine, address: String) -> Self {
        let file = |name: &str| format!("{DEVICES}/{address}/{name}");
        // Only hexadecimal digits get through: the id ends up in Nix.
        let hex = |name| {
            let text = machine.read(file(name)).ok()?;
            u32::from_str_radix(text.strip_prefix("0x")?, 16).ok()
        };
        let half = |name| u16::try_from(hex(name)?).ok();
        let halves = half("vendor").zip(half("device"));
        let device = Device::at(machine, &address);
        Self {
            id: halves.map(|(vendor, device)| format!("{vendor:04x}:{device:04x}")),
            class: hex("class").map(|class| format!("{:04x}", class >> 8 & 0xffff)),
            vendor_name: None,
            name: None,
            class_name: None,
            driver: machine.link_name(file("driver")),
            iommu_group: machine
                .link_name(file("iommu_group"))
                .and_then(|it| it.parse().ok()),
            numa_node: device.numa_node(),
            holds_keyboard: (device.provides(INPUTS).iter()).any(|it| is_keyboard(machine, it)),
            holds_watchdog: (device.provides(watchdog::FOLDER).iter())
                .any(|it| watchdog::can_reset(machine, it).unwrap_or(true)),
            has_reserved_memory: device.has_reserved_memory(),
            has_io_ports: device.has_io_ports(),
            interfaces: machine.list(file("net")).unwrap_or_default(),
            address,
        }
    }

    /// Of its vendor, itself, its class and its subclass.
    fn name_keys(&self) -> [Option<String>; 4] {
        let class = self.class.as_ref().map(|class| class.split_at(2));
        [
            self.id.as_ref().map(|id| id[..4].to_owned()),
            self.id.clone(),
            class.map(|(class, _)| format!("C {class}")),
            class.map(|(class, subclass)| format!("C {class}:{subclass}")),
        ]
    }

    pub(crate) fn is_bridge(&self) -> bool {
        matches!(self.class.as_deref(), Some("0600" | "0601" | "0604"))
    }

    /// `prefix` is the start of a class code, such as `02`.
    pub(crate) fn is_of_class(&self, prefix: &str) -> bool {
        self.class.as_ref().is_some_and(|it| it.starts_with(prefix))
    }

    /// As `lspci` puts it, as far as the names are known.
    pub fn description(&self) -> String {
        let product = [&self.vendor_name, &self.name].map(Option::as_deref);
        let product = product.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let plain = PLAIN_CLASS_NAMES.iter().find(|it| self.is_of_class(it.0));
        let class = (self.class_name.clone())
            .or(plain.map(|(_, name)| (*name).to_owned()))
            .or(self
                .class
                .as_ref()
                .map(|it| format!("Device of class {it}")));
        match class {
            Some(class) if !product.is_empty() => format!("{class}: {product}"),
            Some(class) => class,
            None => product,
        }
    }
}

pub(crate) fn names_of(devices: &[PciDevice]) -> PciNames {
    PciNames::look_up(
        &devices
            .iter()
            .flat_map(PciDevice::name_keys)
            .flatten()
            .collect(),
    )
}

pub(crate) fn all(machine: &Machine, names: Option<&PciNames>) -> Option<Vec<PciDevice>> {
    let addresses = machine.list(DEVICES).ok()?.into_iter();
    let mut devices: Vec<_> = addresses.map(|it| PciDevice::read(machine, it)).collect();
    let names = names.cloned().unwrap_or_else(|| names_of(&devices));
    for device in &mut devices {
        let [vendor, name, class, subclass] =
            device.name_keys().map(|it| names.0.get(&it?).cloned());
        (device.vendor_name, device.name, device.class_name) = (vendor, name, subclass.or(class));
    }
    Some(devices)
}
