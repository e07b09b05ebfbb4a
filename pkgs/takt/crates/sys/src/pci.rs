//! PCI devices as sysfs shows them.

use anyhow::{Context, Result, ensure};

use crate::Machine;

pub const DEVICES: &str = "/sys/bus/pci/devices";
pub const VFIO_DRIVER: &str = "vfio-pci";
/// Drivers that do no DMA of their own, so that VFIO accepts them in a guest's group.
pub const HARMLESS_DRIVERS: [&str; 3] = [VFIO_DRIVER, "pci-stub", "pcieport"];
/// Follows the address of a device that [`Device::has_reserved_memory`].
pub const RESERVED_MEMORY: &str = "is in an IOMMU group for which the firmware reserves memory \
    (an RMRR), so VFIO cannot take it; use another card or slot, or update the firmware";
/// Follows a device that [`Device::has_io_ports`].
pub const IO_PORTS: &str = "has a BAR of I/O ports; if the guest's driver uses it, each access \
    leaves the guest for QEMU";

pub struct Device<'a> {
    machine: &'a Machine,
    pub address: String,
}

impl<'a> Device<'a> {
    pub fn at(machine: &'a Machine, address: &str) -> Self {
        Self {
            machine,
            address: address.to_owned(),
        }
    }

    fn file(&self, name: &str) -> String {
        format!("{DEVICES}/{}/{name}", self.address)
    }

    /// `vendor:device`, or `None` for an empty slot.
    pub fn id(&self) -> Result<Option<String>> {
        if !self.machine.list(DEVICES)?.contains(&self.address) {
            return Ok(None);
        }
        let half = |name| self.machine.read(self.file(name));
        let id = format!("{}:{}", half("vendor")?, half("device")?);
        Ok(Some(id.replace("0x", "")))
    }

    pub fn driver(&self) -> Option<String> {
        self.machine.link_name(self.file("driver"))
    }

    /// `prefix` is the start of a class code, such as `0x02`.
    pub fn is_of_class(&self, prefix: &str) -> bool {
        let class = self.machine.read(self.file("class"));
        class.is_ok_and(|class| class.starts_with(prefix))
    }

    /// The names in a folder of /sys/class that hang on this device, however far below it.
    pub fn provides(&self, class_folder: &str) -> Vec<String> {
        let mut names = self.machine.list(class_folder).unwrap_or_default();
        names.retain(|name| {
            let place = self.machine.link_target(format!("{class_folder}/{name}"));
            place.is_some_and(|place| place.iter().any(|part| *part == *self.address))
        });
        names
    }

    /// The file through which VFIO hands out the device's IOMMU group.
    pub fn vfio_node(&self) -> Result<String> {
        let group = self.machine.link_name(self.file("iommu_group"));
        let group = group.with_context(|| {
            let address = &self.address;
            format!(
                "{address} has no IOMMU group; turn on VT-d (Intel) or IOMMU (AMD) in the firmware"
            )
        })?;
        Ok(format!("/dev/vfio/{group}"))
    }

    /// The devices that the IOMMU cannot tell from this one, itself included.
    pub fn group_members(&self) -> Result<Vec<Device<'a>>> {
        let addresses = self.machine.list(self.file("iommu_group/devices"))?;
        let members = addresses
            .iter()
            .map(|address| Self::at(self.machine, address));
        Ok(members.collect())
    }

    /// The kernel gives no such group to VFIO. A `direct-relaxable` region is no obstacle.
    pub fn has_reserved_memory(&self) -> bool {
        let regions = self.machine.read(self.file("iommu_group/reserved_regions"));
        regions.is_ok_and(|regions| regions.lines().any(|it| it.ends_with(" direct")))
    }

    /// Itself, and the bridges between it and the processor.
    pub fn with_bridges_above(self) -> Vec<Device<'a>> {
        let machine = self.machine;
        let place = machine.read_link(format!("{DEVICES}/{}", self.address));
        let place = place.unwrap_or_default();
        let parts = place.iter().filter_map(|part| part.to_str());
        // A root bus, such as pci0000:00, names no function.
        let bridges =
            parts.filter(|it| it.contains(':') && it.contains('.') && *it != self.address);
        let bridges: Vec<_> = bridges.map(|it| Self::at(machine, it)).collect();
        [self].into_iter().chain(bridges).collect()
    }

    pub fn has_io_ports(&self) -> Option<bool> {
        const BARS: usize = 6;
        const IORESOURCE_IO: u64 = 0x100;
        let rows = self.machine.read(self.file("resource")).ok()?;
        let flags = |row: &str| u64::from_str_radix(row.rsplit_once(" 0x")?.1, 16).ok();
        let mut flags = rows.lines().take(BARS).filter_map(flags);
        Some(flags.any(|it| it & IORESOURCE_IO != 0))
    }

    /// `None` where the firmware names no node.
    pub fn numa_node(&self) -> Option<u32> {
        self.machine.read(self.file("numa_node")).ok()?.parse().ok()
    }

    /// Its message-signalled interrupts, or else its legacy one.
    pub fn irq_numbers(&self) -> Vec<u32> {
        // The folder stays, empty, when a driver goes back from MSI to the legacy line.
        let signalled = self.machine.list_numbers(self.file("msi_irqs")).ok();
        signalled.filter(|it| !it.is_empty()).unwrap_or_else(|| {
            let legacy = self.machine.read(self.file("irq")).ok();
            let number = legacy.and_then(|text| text.parse().ok());
            number.filter(|number| *number != 0).into_iter().collect()
        })
    }

    pub fn bind_to_vfio(&self) -> Result<()> {
        if self.driver().as_deref() == Some(VFIO_DRIVER) {
            return Ok(());
        }
        ensure!(
            self.machine
                .has(format!("/sys/bus/pci/drivers/{VFIO_DRIVER}")),
            "the {VFIO_DRIVER} module is not loaded; see 'journalctl -u systemd-modules-load'"
        );
        self.bind_to(Some(VFIO_DRIVER))
    }

    /// Binds by address: a driver's `new_id` would also take every twin of the card. With `None`,
    /// any driver that knows the card may take it.
    pub fn bind_to(&self, driver: Option<&str>) -> Result<()> {
        self.machine
            .write(self.file("driver_override"), driver.unwrap_or("\n"))?;
        if self.driver().is_some() {
            self.machine
                .write(self.file("driver/unbind"), &self.address)?;
        }
        self.machine
            .write("/sys/bus/pci/drivers_probe", &self.address)?;
        ensure!(
            (self.driver()).is_some_and(|found| driver.is_none_or(|it| it == found)),
            "{} did not take {}; 'dmesg' says why",
            driver.unwrap_or("its driver"),
            self.address
        );
        Ok(())
    }
}
