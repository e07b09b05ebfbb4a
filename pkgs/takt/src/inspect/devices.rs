//! The PCI devices, with what decides whether one can go to a guest.

use serde::Serialize;
use takt_sys::Machine;
use takt_sys::pci::DEVICES;

use super::pci_names::PciNames;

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
            // -1 where the firmware names no node.
            numa_node: machine
                .read(file("numa_node"))
                .ok()
                .and_then(|it| it.parse().ok()),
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

    pub(crate) fn is_storage(&self) -> bool {
        self.class.as_ref().is_some_and(|it| it.starts_with("01"))
    }

    /// As `lspci` puts it, as far as the names are known.
    pub fn description(&self) -> String {
        let product = [&self.vendor_name, &self.name].map(Option::as_deref);
        let product = product.into_iter().flatten().collect::<Vec<_>>().join(" ");
        match &self.class_name {
            Some(class) if !product.is_empty() => format!("{class}: {product}"),
            Some(class) => class.clone(),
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
