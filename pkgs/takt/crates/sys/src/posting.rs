//! Whether the IOMMU can post a card's interrupts straight to a running vCPU.

use anyhow::{Context, Result};

use crate::{Machine, irqs};

const IOMMUS: &str = "/sys/class/iommu";

/// What arch/x86/kvm and drivers/iommu ask for, on each maker's processors.
struct Needs {
    kvm_parameter: &'static str,
    feature: &'static str,
    /// An IOMMU's register, and the bit in it.
    register: (&'static str, u32),
    refusing_parameter: (&'static str, &'static str),
}

const NEEDS: [Needs; 2] = [
    Needs {
        kvm_parameter: "/sys/module/kvm_intel/parameters/enable_apicv",
        feature: "APICv",
        register: ("intel-iommu/cap", 59),
        refusing_parameter: ("intremap=", "nopost"),
    },
    Needs {
        kvm_parameter: "/sys/module/kvm_amd/parameters/avic",
        feature: "AVIC",
        register: ("amd-iommu/features", 21),
        refusing_parameter: ("amd_iommu_intr=", "legacy"),
    },
];

/// What prevents it, if anything does.
pub fn obstacle(machine: &Machine) -> Result<Option<String>> {
    let in_use = |needs: &'static Needs| Some((needs, machine.read(needs.kvm_parameter).ok()?));
    let (needs, is_on) = (NEEDS.iter().find_map(in_use)).context("KVM is not loaded")?;
    if is_on != "Y" {
        return Ok(Some(format!("KVM does not use {}", needs.feature)));
    }
    let (key, value) = needs.refusing_parameter;
    let parameters = machine.read("/proc/cmdline")?;
    let mut words = parameters.split_whitespace();
    if let Some(word) = words.find(|it| it.starts_with(key) && it.contains(value)) {
        return Ok(Some(format!("the kernel has {word}")));
    }
    let (iommus, (file, bit)) = (machine.list(IOMMUS)?, needs.register);
    for iommu in &iommus {
        let text = machine.read(format!("{IOMMUS}/{iommu}/{file}"))?;
        let register = u64::from_str_radix(text.split(':').next().unwrap_or_default(), 16)?;
        if register >> bit & 1 == 0 {
            return Ok(Some(format!("the IOMMU {iommu} cannot post")));
        }
    }
    let is_remapped = !iommus.is_empty() && irqs::are_remapped(machine)?;
    Ok((!is_remapped).then(|| "no IOMMU remaps interrupts".into()))
}
