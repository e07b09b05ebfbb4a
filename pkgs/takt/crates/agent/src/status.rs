//! What a guest says about itself.

use std::fmt;
use std::process::Command;

use serde::{Deserialize, Serialize};
use takt_model::text::printable;
use takt_model::versioned::Versioned;
use takt_sys::paths::{CLOCKSOURCE, RELEASE_MARK};
use takt_sys::pci::{self, Device};
use takt_sys::threads::field;
use takt_sys::{Machine, irqs, text};

use crate::ethercat::port::{self, PortState};

/// An image keeps the agent that was copied into it, so every key may be missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuestStatus {
    /// Changes when the guest restarts.
    pub boot_id: Option<String>,
    pub kernel_release: Option<String>,
    pub kernel_version: Option<String>,
    pub cobalt_version: Option<String>,
    /// In `corectl`'s words, such as `running`.
    pub cobalt_state: Option<String>,
    pub timer_gravity: Option<String>,
    pub clocksource: Option<String>,
    pub invariant_tsc: bool,
    #[serde(flatten)]
    pub tuning: Box<SelfTuning>,
    /// Whether its control services may run.
    pub released: bool,
    pub pci: Vec<GuestDevice>,
    /// `None` if the guest has none, or if the declared one is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ethercat_port: Option<PortState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SelfTuning {
    pub idle_polls: Option<bool>,
    pub online_vcpus: Option<String>,
    pub isolated_vcpus: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tickless_vcpus: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuestDevice {
    /// On the guest's own bus.
    pub address: String,
    pub id: String,
    pub driver: Option<String>,
    /// `None` over the console.
    pub interrupts: Option<u64>,
}

pub const CPU_INFO: &str = "/proc/cpuinfo";
pub const INVARIANT_TSC_FLAG: &str = "nonstop_tsc";
const COBALT_BOOT_STATE: &str = "/sys/module/xenomai/parameters/state";
pub const TICK_DEVICE: &str = "/sys/devices/system/clockevents/clockevent0/current_device";
/// Reading it crashes a Dovetail kernel whose core does not run.
pub const CORE_CLOCK: &str = "/proc/xenomai/clock/coreclk";
/// The small files that a status is made of.
pub const FILES: [&str; 10] = [
    "/proc/sys/kernel/random/boot_id",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/version",
    "/proc/xenomai/version",
    COBALT_BOOT_STATE,
    TICK_DEVICE,
    CLOCKSOURCE,
    "/proc/cmdline",
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/isolated",
];

impl GuestStatus {
    /// All that `FILES`, `CPU_INFO` and `CORE_CLOCK` tell.
    pub fn from_files(read: impl Fn(&str) -> Option<String>) -> Self {
        let [
            boot_id,
            kernel_release,
            kernel_version,
            cobalt_version,
            boot_state,
            tick_device,
            clocksource,
            command_line,
            online_vcpus,
            isolated_vcpus,
        ] = FILES.map(&read);
        let was_stopped = boot_state.as_ref().is_some_and(|state| state != "enabled");
        // On Dovetail, a running core hands Linux its ticks through a proxy.
        let cobalt_state = match tick_device.as_deref() {
            Some("proxy") => Some("running".into()),
            _ => boot_state.filter(|_| was_stopped),
        };
        let is_running = tick_device.as_deref() == Some("proxy");
        let core_clock = is_running.then(|| read(CORE_CLOCK)).flatten();
        let has_word = |text: String, word| text.split_whitespace().any(|it| it == word);
        Self {
            boot_id,
            kernel_release,
            kernel_version,
            cobalt_version,
            cobalt_state,
            timer_gravity: core_clock.and_then(|text| Some(field(&text, "gravity")?.to_owned())),
            clocksource,
            invariant_tsc: read(CPU_INFO).is_some_and(|text| has_word(text, INVARIANT_TSC_FLAG)),
            tuning: Box::new(SelfTuning {
                idle_polls: command_line.map(|line| has_word(line, "idle=poll")),
                online_vcpus,
                isolated_vcpus,
                tickless_vcpus: read(crate::polling::TICKLESS_VCPUS),
            }),
            ..Self::default()
        }
    }
}

pub fn gather(machine: &Machine) -> GuestStatus {
    let mut status = GuestStatus {
        released: machine.has(RELEASE_MARK),
        pci: devices(machine),
        ethercat_port: port::state(machine),
        ..GuestStatus::from_files(|path| machine.read(path).ok())
    };
    if machine.is_live() && status.cobalt_version.is_some() && status.cobalt_state.is_none() {
        status.cobalt_state = live_cobalt_state();
    }
    status
}

/// For a core that was stopped after boot, or that runs on the older I-pipe.
fn live_cobalt_state() -> Option<String> {
    let output = Command::new("corectl").arg("--status").output().ok()?;
    let state = text::decode(&output.stdout).trim().to_owned();
    Some(state).filter(|state| !state.is_empty())
}

fn devices(machine: &Machine) -> Vec<GuestDevice> {
    let irqs = irqs::all(machine).unwrap_or_default();
    let describe = |address: String| {
        let device = Device::at(machine, &address);
        let driver = device.driver();
        // Without a driver, counts on its legacy line belong to devices that share the line.
        let numbers = driver
            .as_ref()
            .map(|_| device.irq_numbers())
            .unwrap_or_default();
        let own_irqs = irqs.iter().filter(|irq| numbers.contains(&irq.number));
        Some(GuestDevice {
            id: device.id().ok()??,
            interrupts: Some(own_irqs.flat_map(|irq| irq.count_by_cpu.values()).sum()),
            driver,
            address,
        })
    };
    let addresses = machine.list(pci::DEVICES).unwrap_or_default();
    addresses.into_iter().filter_map(describe).collect()
}

impl Versioned for GuestStatus {
    const FORMAT: &'static str = "takt-guest-status";
    const VERSION: u64 = 1;
}

impl fmt::Display for GuestStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, value) in [
            ("kernel", &self.kernel_release),
            ("build", &self.kernel_version),
            ("cobalt", &self.cobalt_version),
            ("core", &self.cobalt_state),
            ("vcpus", &self.tuning.online_vcpus),
            ("isolated", &self.tuning.isolated_vcpus),
            ("gravity", &self.timer_gravity),
            ("clock", &self.clocksource),
        ] {
            writeln!(
                out,
                "{label:<9}{}",
                printable(value.as_deref().unwrap_or("-"))
            )?;
        }
        for device in &self.pci {
            let driver = device.driver.as_deref().unwrap_or("no driver");
            let line = printable(&format!("{} {} {driver}", device.address, device.id));
            let count = device
                .interrupts
                .map(|count| format!(", {count} interrupts"));
            writeln!(out, "device   {line}{}", count.unwrap_or_default())?;
        }
        Ok(())
    }
}
