//! Handing cards to a guest, and every reason not to.

use std::os::unix::fs::chown;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use takt_model::plan::{Guest, PciDevice, Plan};
use takt_sys::pci::{self, Device};
use takt_sys::{Machine, files, irqs, network, wait};

/// Host, ISA and PCI bridges. Fieldbus cards often call themselves "other bridge", 0x0680.
const CHIPSET_CLASSES: [&str; 3] = ["0x0600", "0x0601", "0x0604"];
const NETWORK_CLASS: &str = "0x02";
const HOST_NETWORK_TIMEOUT: Duration = Duration::from_secs(30);

/// From a link to a lease, on a slow switch.
const LEASE_TIMEOUT: Duration = Duration::from_secs(10);

/// Early in a boot a port of the host has no address or bridge yet, and looks as unused as
/// any card. A host may have no network at all, so no wait here ends in an error.
pub(crate) fn await_host_network(machine: &Machine, guest: &Guest) {
    let devices = guest.pci.iter().map(|it| Device::at(machine, &it.address));
    let at_stake: Vec<_> = devices
        .filter(|device| device.driver().as_deref() != Some(pci::VFIO_DRIVER))
        .flat_map(|device| device.group_members().unwrap_or_default())
        .filter(|device| device.is_of_class(NETWORK_CLASS))
        .collect();
    if at_stake.is_empty() {
        return;
    }
    let wait_until = |timeout, holds: &dyn Fn() -> bool| {
        let pause = Duration::from_millis(250);
        let _ = wait::retry(timeout, pause, || holds().then_some(()).context("not yet"));
    };
    if let Some(name) = &guest.host_network.management {
        // The host then keeps DHCP off the cards, so no lease is to come.
        return wait_until(HOST_NETWORK_TIMEOUT, &|| network::has_port(machine, name));
    }
    wait_until(HOST_NETWORK_TIMEOUT, &|| {
        network::reachable_interfaces(machine).is_ok_and(|names| !names.is_empty())
    });
    // Or the outcome would hang on which of two ports got its lease first.
    wait_until(LEASE_TIMEOUT, &|| {
        let mut names = at_stake
            .iter()
            .flat_map(|it| it.provides(network::INTERFACES));
        names.all(|name| !network::is_up(machine, &name))
    });
}

/// Which uses of a device by the host count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Uses {
    Present,
    /// For a live image, which has other disks and addresses than the system that it installs.
    Declared,
}

pub(crate) fn check(machine: &Machine, plan: &Plan, guest: &Guest) -> Result<()> {
    (guest.pci.iter()).try_for_each(|card| check_card(machine, plan, guest, card, Uses::Present))
}

pub(crate) fn check_card(
    machine: &Machine,
    plan: &Plan,
    guest: &Guest,
    declared: &PciDevice,
    uses: Uses,
) -> Result<()> {
    let device = identify(machine, declared)?;
    let address = &device.address;
    device.vfio_node()?;
    ensure!(
        irqs::are_remapped(machine)?,
        "the IOMMU does not remap interrupts, so the guest could raise any of the host's; \
         turn on interrupt remapping in the firmware, or update it, and remove intremap=off \
         from boot.kernelParams"
    );
    ensure!(
        !device.has_reserved_memory(),
        "{address} {}",
        pci::RESERVED_MEMORY
    );
    if let Some(usage) = host_use(machine, guest, &device, uses)? {
        bail!(
            "the host uses {address}: {usage}; correct the guest's pci option, or, if that is \
             the right card, stop the host from using it, as docs/guests.md says under Cards"
        );
    }
    let mut members = device.group_members()?;
    // A bridge first, or the advice on another member would lead to its refusal.
    members.sort_by_key(|member| !is_of_chipset(member));
    for member in members {
        check_neighbour(machine, plan, guest, &member, uses)
            .with_context(|| format!("{address} shares its IOMMU group with {}", member.address))?;
    }
    Ok(())
}

pub(crate) fn hand_over(machine: &Machine, guest: &Guest, uid: u32, gid: u32) -> Result<()> {
    for declared in &guest.pci {
        let device = Device::at(machine, &declared.address);
        device.bind_to_vfio()?;
        let node = machine.path(device.vfio_node()?);
        wait::retry(Duration::from_secs(5), Duration::from_millis(50), || {
            chown(&node, Some(uid), Some(gid))
                .with_context(|| format!("cannot give {} to QEMU's user", node.display()))
        })?;
    }
    Ok(())
}

pub(crate) fn addresses_of(machine: &Machine, id: &str) -> Result<Vec<String>> {
    let mut places = machine.list(pci::DEVICES)?;
    places.retain(|it| Device::at(machine, it).id().ok().flatten().as_deref() == Some(id));
    Ok(places)
}

fn identify<'a>(machine: &'a Machine, declared: &PciDevice) -> Result<Device<'a>> {
    let PciDevice { address, id } = declared;
    let device = Device::at(machine, address);
    let found = device.id()?.unwrap_or_else(|| "no device".into());
    if found != *id {
        let remedy = match &addresses_of(machine, id)?[..] {
            [] => "this machine has no such card, so check that it is seated and powered".into(),
            places => format!(
                "a new card can renumber the bus, and there is one with that id at {}, \
                 so correct the guest's pci option",
                places.join(" and ")
            ),
        };
        bail!("expected {id} at {address}, found {found}; {remedy}");
    }
    ensure!(
        !is_of_chipset(&device),
        "{address} is a bridge of the host's own buses; give the guest the card behind it"
    );
    Ok(device)
}

fn is_of_chipset(device: &Device) -> bool {
    CHIPSET_CLASSES.iter().any(|it| device.is_of_class(it))
}

fn check_neighbour(
    machine: &Machine,
    plan: &Plan,
    guest: &Guest,
    member: &Device,
    uses: Uses,
) -> Result<()> {
    let has_it = |guest: &Guest| guest.pci.iter().any(|it| it.address == member.address);
    if has_it(guest) {
        return Ok(());
    }
    if let Some((owner, _)) = plan.all_guests().find(|(_, other)| has_it(other)) {
        bail!("guest {owner} has that one; move a card to another slot, or give one guest both");
    }
    let driver = member.driver();
    let Some(driver) = driver.filter(|it| !pci::HARMLESS_DRIVERS.contains(&it.as_str())) else {
        return Ok(());
    };
    ensure!(
        !is_of_chipset(member),
        "the host drives that bridge with {driver}; use another card or slot"
    );
    match host_use(machine, guest, member, uses)? {
        Some(usage) => bail!("the host uses that one: {usage}; move the card to another slot"),
        None => bail!(
            "the host drives that one with {driver}; \
             move the card to another slot, or give the guest both"
        ),
    }
}

/// By their names in /dev.
pub(crate) fn disks_on(device: &Device) -> Result<Vec<String>> {
    // With multipath, sysfs shows an NVMe disk under its controller by a path's name.
    let nvme_path = Regex::new(r"^(nvme\d+)c\d+(n\d+)$")?;
    let in_dev = |name: &String| nvme_path.replace(name, "$1$2").replace('!', "/");
    Ok(device
        .provides("/sys/class/block")
        .iter()
        .map(in_dev)
        .collect())
}

/// What the host would lose with the device: a disk in use, or a network interface.
fn host_use(
    machine: &Machine,
    guest: &Guest,
    device: &Device,
    uses: Uses,
) -> Result<Option<String>> {
    for disk in disks_on(device)? {
        if uses == Uses::Present
            && machine.ask(&format!("whether {disk} is in use"), || is_claimed(&disk))?
        {
            return Ok(Some(format!(
                "its disk {disk} is mounted, or otherwise in use"
            )));
        }
    }
    for name in device.provides(network::INTERFACES) {
        if guest.host_network.declared.contains(&name) {
            return Ok(Some(format!("{name} is in its networking options")));
        }
        if guest.host_network.management.as_ref() == Some(&name) {
            return Ok(Some(format!("{name} is takt.gate.managementInterface")));
        }
        if uses == Uses::Present
            && let Some(role) = network::role(machine, &name)?
        {
            return Ok(Some(format!("its interface {name} {role}")));
        }
    }
    Ok(None)
}

fn is_claimed(disk: &str) -> Result<bool> {
    files::is_claimed(&Path::new("/dev").join(disk))
        .with_context(|| format!("cannot tell whether the host uses /dev/{disk}"))
}
