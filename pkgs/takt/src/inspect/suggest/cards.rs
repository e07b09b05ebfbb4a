//! Finding the cards that a guest is to have, and what stands in their way.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use takt_sys::pci::{HARMLESS_DRIVERS, RESERVED_MEMORY};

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
        ensure!(
            !card.has_reserved_memory,
            "{} {RESERVED_MEMORY}",
            named(card)
        );
        if !cards.iter().any(|it| it.address == *address) {
            cards.push(card.clone());
        }
    }
    for card in &cards {
        check_group(card, &cards, devices.unwrap_or_default())?;
    }
    Ok(cards)
}

fn named(device: &PciDevice) -> String {
    match device.description().as_str() {
        "" => device.address.clone(),
        description => format!("{} ({description})", device.address),
    }
}

/// Advises more cards only if all that stands in the way can go to the guest.
fn check_group(card: &PciDevice, cards: &[PciDevice], devices: &[PciDevice]) -> Result<()> {
    let driver_in_the_way = |other: &PciDevice| {
        let is_hosts = !cards.iter().any(|card| card.address == other.address);
        let shares_group = card.iommu_group.is_some() && card.iommu_group == other.iommu_group;
        (other.driver.clone())
            .filter(|it| is_hosts && shares_group && !HARMLESS_DRIVERS.contains(&it.as_str()))
    };
    let (others, uses): (Vec<_>, Vec<_>) = (devices.iter())
        .filter_map(|other| {
            let driver = driver_in_the_way(other)?;
            Some((
                other,
                format!("{}, which the host drives with {driver}", named(other)),
            ))
        })
        .unzip();
    if others.is_empty() {
        return Ok(());
    }
    let mut remedy = "use another card or slot".to_owned();
    if others.iter().any(|it| it.is_bridge()) {
        remedy += ", since no guest can have a bridge";
    } else {
        remedy += ", or add";
        remedy.extend(others.iter().map(|it| format!(" --card {}", it.address)));
        let losses = others.iter().flat_map(|it| losses(it));
        remedy.extend(losses.map(|it| format!(". {}", it.trim_end_matches('.'))));
    }
    bail!(
        "{} shares its IOMMU group with {}; {remedy}",
        named(card),
        uses.join(", and ")
    )
}

/// What the host gives up with the card.
fn losses(card: &PciDevice) -> impl Iterator<Item = String> {
    let interfaces = card.interfaces.join(" and ");
    let without_watchdog =
        "Without one the first trial fails, unless takt.gate.watchdogSeconds = null.";
    let losses = [
        (
            !interfaces.is_empty(),
            format!("loses {interfaces}"),
            "Make sure that you do not reach it through that port.",
        ),
        (
            card.is_of_class("01"),
            "loses its disks".into(),
            "Make sure that it does not boot from them.",
        ),
        (
            card.is_of_class("03"),
            "loses a display".into(),
            "If its console is there, the screen goes dark when the guest starts.",
        ),
        (
            card.holds_keyboard,
            "loses its keyboard".into(),
            "Make sure that you can log in another way.",
        ),
        (
            card.is_of_class("0c03"),
            "loses USB ports".into(),
            "Any keyboard, stick or disk on them goes to the guest.",
        ),
        (
            card.holds_watchdog,
            "loses its watchdog".into(),
            without_watchdog,
        ),
        // AMD's is not below the controller in sysfs, and Intel's driver may not be loaded.
        (
            card.is_of_class("0c05") && !card.holds_watchdog,
            "may lose its watchdog".into(),
            without_watchdog,
        ),
    ];
    let address = &card.address;
    (losses.into_iter().filter(|(applies, ..)| *applies))
        .map(move |(_, loss, advice)| format!("The host {loss} with {address}. {advice}"))
}

pub(super) fn warnings(card: &PciDevice) -> impl Iterator<Item = String> {
    let address = &card.address;
    let no_group = card.iommu_group.is_none().then(|| {
        format!("{address} has no IOMMU group yet, so what shares it is unknown. Run this again with the IOMMU in use.")
    });
    let io_ports = (card.has_io_ports == Some(true))
        .then(|| format!("{address} {}.", takt_sys::pci::IO_PORTS));
    no_group.into_iter().chain(io_ports).chain(losses(card))
}
