//! Finding the cards that a guest is to have, and what stands in their way.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use takt_sys::pci::VFIO_DRIVER;

use crate::inspect::devices::PciDevice;

/// `wanted` is an address, with or without its domain, or a `vendor:device` id.
fn find<'a>(devices: &'a [PciDevice], wanted: &str) -> Result<&'a PciDevice> {
    let wanted = wanted.to_ascii_lowercase();
    let matches: Vec<_> = (devices.iter())
        .filter(|it| {
            [
                Some(&*it.address),
                it.address.strip_prefix("0000:"),
                it.id.as_deref(),
            ]
            .contains(&Some(&wanted))
        })
        .collect();
    match matches[..] {
        [] => bail!("there is no PCI device {wanted}; 'takt inspect' lists the addresses"),
        [device] => Ok(device),
        _ => {
            let addresses: Vec<_> = matches.iter().map(|it| &*it.address).collect();
            bail!(
                "{wanted} is at {}; name the one you mean",
                addresses.join(" and ")
            )
        }
    }
}

pub(super) fn choose(devices: Option<&[PciDevice]>, wanted: &[String]) -> Result<Vec<PciDevice>> {
    let address_syntax = Regex::new(r"^[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f]\.[0-7]$")?;
    let mut cards: Vec<PciDevice> = Vec::new();
    for name in wanted {
        let devices =
            devices.context("its PCI devices are unknown; run this on the machine itself")?;
        let card = find(devices, name)?;
        let address = &card.address;
        ensure!(
            address_syntax.is_match(address) && card.id.is_some(),
            "the address or the id of {address} is unreadable; run this on the machine itself"
        );
        ensure!(
            !card.is_bridge(),
            "{address} is a bridge; name the card behind it"
        );
        if !cards.iter().any(|it| it.address == *address) {
            cards.push(card.clone());
        }
    }
    for other in devices.into_iter().flatten() {
        let is_hosts = !cards.iter().any(|card| card.address == other.address);
        let shares_group =
            |card: &&PciDevice| card.iommu_group.is_some() && card.iommu_group == other.iommu_group;
        if let Some(card) = cards.iter().find(shares_group).filter(|_| is_hosts)
            && let Some(driver) = other.driver.as_deref()
            && ![VFIO_DRIVER, "pci-stub", "pcieport"].contains(&driver)
        {
            bail!(
                "{} shares its IOMMU group with {1}, which the host drives with {driver}; \
                 move the card to another slot, or add --card {1}",
                card.address,
                other.address
            );
        }
    }
    Ok(cards)
}

pub(super) fn warnings(card: &PciDevice) -> impl Iterator<Item = String> {
    let address = &card.address;
    let interfaces = card.interfaces.join(" and ");
    [
        card.iommu_group.is_none().then(|| {
            format!("{address} has no IOMMU group yet, so what shares it is unknown. Run this again with the IOMMU in use.")
        }),
        (!interfaces.is_empty()).then(|| {
            format!("The host loses {interfaces} with {address}. Make sure that you do not reach it through that port.")
        }),
        card.is_storage().then(|| {
            format!("The host loses the disks on {address}. Make sure that it does not boot from them.")
        }),
    ]
    .into_iter()
    .flatten()
}
