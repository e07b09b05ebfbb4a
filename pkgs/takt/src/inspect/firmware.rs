//! The firmware's settings, as far as their effects show in Linux.

use serde::Serialize;
use takt_model::plan::Vendor;
use takt_sys::paths::CPU;
use takt_sys::{Machine, cpuinfo, irqs, watchdog};

use super::devices::PciDevice;
use super::topology::{Topology, numbered};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    On,
    Off,
}

#[derive(Debug, Serialize)]
pub struct FirmwareSetting {
    pub id: &'static str,
    pub state: Option<State>,
    /// What Linux shows.
    pub evidence: Option<String>,
    pub wanted: State,
    /// Whether takt cannot work without it.
    pub required: bool,
    pub why: &'static str,
    pub intel_menu: &'static str,
    pub amd_menu: &'static str,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Off => "off",
        }
    }
}

impl FirmwareSetting {
    pub(crate) fn needs_change(&self) -> bool {
        self.state.is_some_and(|state| state != self.wanted)
    }

    /// What to do in the firmware's setup.
    pub(crate) fn instruction(&self, vendor: Option<Vendor>) -> String {
        let menu = match vendor {
            Some(Vendor::Intel) => self.intel_menu.to_owned(),
            Some(Vendor::Amd) => self.amd_menu.to_owned(),
            None => format!("{} (Intel) or {} (AMD)", self.intel_menu, self.amd_menu),
        };
        format!("Turn {} {menu}: {}.", self.wanted.word(), self.why)
    }
}

type Seen = Option<(State, String)>;

fn on(evidence: impl ToString) -> Seen {
    Some((State::On, evidence.to_string()))
}

fn off(evidence: impl ToString) -> Seen {
    Some((State::Off, evidence.to_string()))
}

pub(crate) fn settings(
    machine: &Machine,
    vendor: Option<Vendor>,
    topology: &Topology,
    pci: Option<&[PciDevice]>,
) -> Vec<FirmwareSetting> {
    let first_cpu = topology.online.as_ref().and_then(|cpus| cpus.first());
    let clues = Clues {
        machine,
        vendor,
        first_cpu: format!("{CPU}/cpu{}", first_cpu.unwrap_or(0)),
    };
    let setting = |id, seen: Seen, wanted, [intel_menu, amd_menu]: [_; 2], why| FirmwareSetting {
        id,
        state: seen.as_ref().map(|(state, _)| *state),
        evidence: seen.map(|(_, evidence)| evidence),
        wanted,
        required: wanted == State::On,
        why,
        intel_menu,
        amd_menu,
    };
    vec![
        setting(
            "smt",
            clues.smt(topology),
            State::Off,
            ["Hyper-Threading", "SMT Control"],
            "a core's two threads slow each other",
        ),
        setting(
            "frequency-scaling",
            clues.frequency_scaling(),
            State::Off,
            [
                "SpeedStep (EIST) and Speed Shift",
                "Cool'n'Quiet (PSS Support) and CPPC",
            ],
            "a core pauses while its frequency changes",
        ),
        setting(
            "turbo",
            clues.turbo(),
            State::Off,
            ["Turbo Boost (Turbo Mode)", "Core Performance Boost"],
            "the frequency follows the other cores' load and heat",
        ),
        setting(
            "c-states",
            clues.c_states(),
            State::Off,
            ["C-States and C1E", "Global C-state Control"],
            "a sleeping core or package wakes late",
        ),
        setting(
            "iommu",
            clues.iommu(pci),
            State::On,
            ["VT-d", "IOMMU"],
            "without it no card can go to a guest",
        ),
        setting(
            "virtualisation",
            clues.virtualisation(),
            State::On,
            ["Intel Virtualization Technology (VT-x)", "SVM Mode"],
            "without it no guest runs",
        ),
        setting(
            "interrupt-remapping",
            clues.interrupt_remapping(),
            State::On,
            ["Interrupt Remapping", "IOMMU"],
            "without interrupt remapping no card can go to a guest",
        ),
        setting(
            "watchdog",
            clues.watchdog(),
            State::On,
            ["Watchdog Timer (TCO, WDAT)", "Watchdog Timer"],
            "with no watchdog the first trial fails, unless takt.gate.watchdogSeconds = null",
        ),
        setting(
            "uefi",
            clues.uefi(),
            State::On,
            ["UEFI boot", "UEFI boot"],
            "the installed system starts in no other way",
        ),
    ]
}

struct Clues<'a> {
    machine: &'a Machine,
    vendor: Option<Vendor>,
    /// Its folder in sysfs.
    first_cpu: String,
}

impl Clues<'_> {
    fn read(&self, folder: &str, file: &str) -> Option<String> {
        self.machine.read(format!("{folder}/{file}")).ok()
    }

    /// On if the processor shows any of these flags, which the firmware can withhold.
    fn by_flags(&self, flags: &[&str]) -> Seen {
        for flag in flags {
            if cpuinfo::has_flag(self.machine, flag).ok()? {
                return on(format!("CPU flag {flag}"));
            }
        }
        off(format!("no CPU flag {}", flags.join(" or ")))
    }

    fn smt(&self, topology: &Topology) -> Seen {
        let threads = topology.cores.iter().flatten().map(|core| core.len()).max();
        let (active, control) = (self.read(CPU, "smt/active"), self.read(CPU, "smt/control"));
        match (threads, active.as_deref(), control.as_deref()) {
            (Some(threads @ 2..), _, _) => on(format!("{threads} threads in a core")),
            (_, Some("1"), _) => on("SMT is active"),
            (_, _, Some("off" | "forceoff")) => on("Linux keeps the siblings offline"),
            (_, _, Some("on")) => on("the siblings are offline"),
            (Some(_), _, _) | (_, Some("0"), _) => off("1 thread in each core"),
            _ => None,
        }
    }

    fn frequency_scaling(&self) -> Seen {
        if let Some(driver) = self.read(&self.first_cpu, "cpufreq/scaling_driver") {
            return on(format!("driver {driver}"));
        }
        match self.vendor? {
            Vendor::Intel => self.by_flags(&["est", "hwp"]),
            // AMD's flags stay. Only a whole tree shows that there is no driver.
            Vendor::Amd => off("no frequency driver").filter(|_| {
                let has = |name| self.machine.has(format!("{}/{name}", self.first_cpu));
                has("power") && !has("cpufreq")
            }),
        }
    }

    fn turbo(&self) -> Seen {
        let no_turbo = self.read(CPU, "intel_pstate/no_turbo");
        let boost = self.read(CPU, "cpufreq/boost");
        if no_turbo.as_deref() == Some("0") || boost.as_deref() == Some("1") {
            return on("the frequency driver uses it");
        }
        self.by_flags(match self.vendor? {
            Vendor::Intel => &["ida"],
            Vendor::Amd => &["cpb"],
        })
    }

    /// Without an idle driver, as with idle=poll, Linux does not learn what is offered.
    fn c_states(&self) -> Seen {
        let folder = format!("{}/cpuidle", self.first_cpu);
        let names: Vec<String> = (numbered(self.machine, &folder, "state").iter())
            .map(|state| self.read(&folder, &format!("state{state}/name")))
            .collect::<Option<_>>()
            .filter(|names: &Vec<_>| !names.is_empty())?;
        let is_shallow = |name: &String| {
            let mut parts = name.split(['-', '_', ' ']);
            parts.any(|part| ["POLL", "C0", "C1", "haltpoll"].contains(&part))
        };
        let driver = self.read(CPU, "cpuidle/current_driver");
        let evidence = match driver.as_deref() {
            Some("intel_idle") => format!(
                "intel_idle, which can ignore the firmware, has {}",
                names.join(" ")
            ),
            driver => format!("{} has {}", driver.unwrap_or("Linux"), names.join(" ")),
        };
        if !names.iter().all(is_shallow) {
            return on(evidence);
        }
        // A kernel that is told to stop at C1 does not list what lies below.
        let module = if driver.as_deref() == Some("intel_idle") {
            "intel_idle"
        } else {
            "processor"
        };
        let limit = self.read("/sys/module", &format!("{module}/parameters/max_cstate"));
        off(evidence).filter(|_| !matches!(limit.as_deref(), Some("0" | "1")))
    }

    fn iommu(&self, pci: Option<&[PciDevice]>) -> Seen {
        let units = self.machine.list("/sys/class/iommu").unwrap_or_default();
        if !units.is_empty() || pci.into_iter().flatten().any(|it| it.iommu_group.is_some()) {
            return on("Linux uses it");
        }
        let tables = self.machine.list("/sys/firmware/acpi/tables").ok()?;
        match tables.iter().find(|it| *it == "DMAR" || *it == "IVRS") {
            Some(table) => on(format!("ACPI table {table}; this kernel does not use it")),
            None => off("no ACPI table DMAR or IVRS"),
        }
    }

    fn interrupt_remapping(&self) -> Seen {
        match irqs::are_remapped(self.machine).ok()? {
            true => on("Linux uses it"),
            false => off("no IR- in /proc/interrupts"),
        }
    }

    fn watchdog(&self) -> Seen {
        match watchdog::resetting(self.machine).ok()?.first() {
            Some(name) => on(watchdog::identity(self.machine, name).ok()?),
            None => off("Linux drives none that can reset"),
        }
    }

    fn uefi(&self) -> Seen {
        let firmware = self.machine.list("/sys/firmware").ok()?;
        match firmware.iter().any(|it| it == "efi") {
            true => on("this is a UEFI boot"),
            false => off("this is a BIOS boot"),
        }
    }

    fn virtualisation(&self) -> Seen {
        if self.machine.has("/sys/class/misc/kvm") {
            return on("KVM is loaded");
        }
        self.by_flags(&["vmx", "svm"])
    }
}
