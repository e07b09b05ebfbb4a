//! The hardware and the kernels that a run was made on.

use anyhow::Result;
use sha2::{Digest, Sha256};
use takt_agent::protocol::GuestStatus;
use takt_model::plan::Plan;
use takt_model::run::Environment;
use takt_sys::paths::CLOCKSOURCE;
use takt_sys::{Machine, cpuinfo, meminfo, nixos};

/// `guest` is empty for a run on the host.
pub(super) fn describe(machine: &Machine, plan: &Plan, guest: GuestStatus) -> Result<Environment> {
    let read = |path: &str| machine.read(path).ok();
    let dmi = |files: &[&str]| {
        let parts = files.iter();
        let parts = parts.filter_map(|file| read(&format!("/sys/class/dmi/id/{file}")));
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        (!parts.is_empty()).then(|| parts.join(" "))
    };
    let identity = read("/etc/takt/identity.json").map(|it| serde_json::from_str(&it));
    let system = nixos::in_service(machine).ok();
    // systemd asks that the machine's id is never shown as it is.
    let digest = read("/etc/machine-id").map(|id| Sha256::digest(format!("takt {id}")));
    Ok(Environment {
        identity: identity.transpose()?,
        host_name: read("/etc/hostname"),
        system: system.and_then(|it| Some(it.system.file_name()?.display().to_string())),
        installation: digest.map(|it| hex::encode(&it[..8])),
        takt_version: env!("CARGO_PKG_VERSION").to_owned(),
        plan_sha256: plan.sha256()?,
        computer: dmi(&["sys_vendor", "product_name"]),
        mainboard: dmi(&["board_vendor", "board_name"]),
        firmware: dmi(&["bios_vendor", "bios_version", "bios_date"]),
        cpu_model: cpuinfo::value(machine, "model name").ok(),
        microcode: cpuinfo::value(machine, "microcode").ok(),
        online_cpus: read("/sys/devices/system/cpu/online"),
        memory_mib: meminfo::total_mib(machine, meminfo::OF_MACHINE).ok(),
        host_kernel: read("/proc/sys/kernel/osrelease"),
        host_kernel_build: read("/proc/sys/kernel/version"),
        host_command_line: read("/proc/cmdline"),
        host_clocksource: read(CLOCKSOURCE),
        guest_kernel: guest.kernel_release,
        guest_kernel_build: guest.kernel_version,
        guest_clocksource: guest.clocksource,
        cobalt_version: guest.cobalt_version,
        timer_gravity: guest.timer_gravity,
    })
}
