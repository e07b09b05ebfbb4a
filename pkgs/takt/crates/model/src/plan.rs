//! plan.json: all that Nix decided. modules/host/plan.nix writes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cpu_set::{CpuSet, MAX_CPUS};
pub use crate::guest::{Flavor, Guest, Latency, PciDevice};
use crate::load::Load;
use crate::versioned::{self, Versioned};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub boot: Boot,
    pub live: Live,
    /// The real-time guests.
    pub guests: BTreeMap<String, Guest>,
    /// Those with no real-time claim, which are not pinned, measured or released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ordinary_guests: BTreeMap<String, Guest>,
    /// `None` when new systems are not tried.
    pub gate: Option<GateSettings>,
    pub programs: Programs,
}

impl Versioned for Plan {
    const FORMAT: &'static str = "takt-plan";
    const VERSION: u64 = 1;
}

/// What only a reboot can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Boot {
    pub vendor: Vendor,
    pub isolated_cpus: CpuSet,
    pub housekeeping_cpus: CpuSet,
    /// Those that ordinary guests have to themselves, and that are in neither set above.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ordinary_cpus: CpuSet,
    pub huge_pages_1gib: u32,
    pub kernel: PathBuf,
    pub initrd: PathBuf,
    pub kernel_parameters: Vec<String>,
    pub kernel_modules: Vec<String>,
    /// The installed memory, as declared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_mib: Option<u64>,
    /// What each of the kernel's workers may take from a guest in a millisecond.
    /// `None` leaves them to the scheduler's fair server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worker_budget_us: Option<u32>,
    /// `None` in the full system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Option<Stage>,
    /// Where the parameters of the tunings that are data show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads_back: Vec<FileValue>,
    /// Those parameters, which are takt's own and so hold no secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_parameters: Vec<String>,
}

/// Keeps a plan from before the field existed the same, and so its digest.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A system with only the tunings up to this one, to measure what they bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Untuned,
    Firmware,
    Kernel,
    Host,
    Qemu,
    /// The thesis' own recipe.
    Thesis,
    /// TuneD's.
    Peer,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vendor {
    Intel,
    Amd,
}

/// What `takt apply` sets on a running machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Live {
    pub sysctls: BTreeMap<String, String>,
    pub poll_isolated_cpus: bool,
    pub ignore_corrected_errors: bool,
    /// FIFO priorities of the kernel's own threads on each isolated CPU, by name.
    pub kernel_thread_priorities: BTreeMap<String, u8>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub full_speed: FullSpeed,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_turbo: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pin_uncore: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_aspm: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leave_ksm: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leave_workqueues: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hide_rcu_stalls: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold_timestamps: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_huge_pages_whole: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub halt_poll_ns: Option<u32>,
    /// How many ways of the cache a guest has to itself, by its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_ways: BTreeMap<String, u32>,
    /// In resctrl's unit: per cent on Intel, eighths of a GB/s on AMD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_bandwidth: Option<u32>,
    /// What the tunings that are data set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: Vec<FileValue>,
}

/// What a file of the kernel should hold, and the id of the finding on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileValue {
    pub id: String,
    pub path: String,
    pub value: String,
}

/// Which CPUs get the performance governor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FullSpeed {
    #[default]
    All,
    Isolated,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    pub stress_ng: PathBuf,
    pub nix_env: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateSettings {
    pub duration_s: u32,
    pub loads: Vec<Load>,
    pub tries: u32,
    /// How long the guests get to answer, and then the checks to pass.
    pub start_timeout_s: u32,
    /// Command lines, by name.
    pub checks: BTreeMap<String, Vec<String>>,
    pub watchdog_s: Option<u32>,
    pub accept_emulated: bool,
    /// The partition with loader.conf.
    pub esp: PathBuf,
    /// The partition with the entries and kernels: the ESP, or an XBOOTLDR.
    pub boot_partition: PathBuf,
    /// How many of the newest generations get a boot entry.
    pub menu_limit: Option<usize>,
    /// A system that another PC kept is released here without a new trial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trusts_other_machine: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_on_failed_audit: bool,
}

impl Plan {
    pub fn from_json(text: &str) -> Result<Self> {
        let plan: Self = versioned::from_json(text.trim_start_matches('\u{feff}'))?;
        plan.validate()?;
        Ok(plan)
    }

    /// A real-time guest.
    pub fn guest(&self, name: &str) -> Result<&Guest> {
        ensure!(
            !self.ordinary_guests.contains_key(name),
            "{name} is an ordinary guest, which has no agent and is not measured; \
             'takt status' shows whether it runs"
        );
        self.any_guest(name)
    }

    pub fn all_guests(&self) -> impl Iterator<Item = (&String, &Guest)> + Clone {
        self.guests.iter().chain(&self.ordinary_guests)
    }

    pub fn any_guest(&self, name: &str) -> Result<&Guest> {
        let found = self.guests.get(name).or(self.ordinary_guests.get(name));
        found.with_context(|| {
            let names: Vec<_> = self.all_guests().map(|it| it.0).collect();
            format!("the plan has no guest {name:?}; its guests are {names:?}")
        })
    }

    /// Whether the audit, and so a trial, fails while that guest is down.
    pub fn trial_needs(&self, name: &str) -> bool {
        (self.ordinary_guests.get(name)).is_none_or(|it| it.required_in_trials)
    }

    /// The isolated CPUs that run a vCPU.
    pub fn guest_cpus(&self) -> CpuSet {
        let declared = self.guests.values().flat_map(|guest| guest.cpus.iter());
        declared
            .filter(|cpu| self.boot.isolated_cpus.contains(*cpu))
            .collect()
    }

    /// The isolated CPUs that run only the interrupts of guests' cards.
    pub fn interrupt_cpus(&self) -> CpuSet {
        let lists = self.guests.values().flat_map(|it| &it.interrupts.cpus);
        let declared: CpuSet = lists.flat_map(CpuSet::iter).collect();
        (declared.within(&self.boot.isolated_cpus)).without(&self.guest_cpus())
    }

    /// The isolated CPUs that a cycle runs through.
    pub fn real_time_cpus(&self) -> CpuSet {
        self.boot.isolated_cpus.without(&self.idle_cpus())
    }

    /// The isolated CPUs that run nothing: the other threads of those CPUs' cores.
    pub fn idle_cpus(&self) -> CpuSet {
        (self.boot.isolated_cpus.without(&self.guest_cpus())).without(&self.interrupt_cpus())
    }

    pub fn highest_vcpu_priority(&self) -> u8 {
        let priorities = self.guests.values().map(|guest| guest.vcpu_priority);
        priorities.max().unwrap_or(0)
    }

    pub fn sha256(&self) -> Result<String> {
        let digest = Sha256::digest(versioned::to_json(self)?);
        Ok(hex::encode(digest))
    }

    /// Nix has checked all this, with better messages. A plan can also be edited by
    /// hand, and its names become paths that root writes to.
    fn validate(&self) -> Result<()> {
        let (isolated, housekeeping) = (&self.boot.isolated_cpus, &self.boot.housekeeping_cpus);
        ensure!(
            !housekeeping.is_empty() && !housekeeping.overlaps(isolated),
            "housekeeping CPUs [{housekeeping}] must exist and be apart from isolated CPUs [{isolated}]"
        );
        ensure!(
            self.boot.all_cpus().iter().all(|cpu| cpu < MAX_CPUS),
            "CPU numbers must be below {MAX_CPUS}"
        );
        // The first stages isolate nothing, and pin no guest.
        let mut unclaimed = match isolated.is_empty() {
            true => housekeeping.clone(),
            false => isolated.clone(),
        };
        for (name, guest) in &self.guests {
            ensure!(
                !guest.cpus.is_empty() && guest.cpus.is_subset(&unclaimed),
                "guest {name:?} needs isolated CPUs of its own, but has [{}]",
                guest.cpus
            );
            unclaimed = unclaimed.without(&guest.cpus);
        }
        for (name, guest) in &self.ordinary_guests {
            ensure!(
                !guest.pinned && !guest.cpus.overlaps(isolated) && !self.guests.contains_key(name),
                "the ordinary guest {name:?} must have a name of its own, and no isolated CPU"
            );
        }
        for FileValue { path, .. } in self.live.writes.iter().chain(&self.boot.reads_back) {
            ensure!(
                ["/sys/", "/proc/sys/"]
                    .iter()
                    .any(|top| path.starts_with(top))
                    && path.split('/').all(|part| part != ".."),
                "{path:?} is no setting of the kernel; give a path under /sys or /proc/sys"
            );
        }

        let addresses = self.all_guests().flat_map(|(_, guest)| &guest.pci);
        let names = (self.all_guests().map(|it| it.0))
            .chain(self.live.sysctls.keys())
            .chain(addresses.map(|device| &device.address));
        for name in names {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
            ensure!(
                name.chars().all(is_plain) && name.split('.').all(|part| !part.is_empty()),
                "{name:?} is not a valid name: use letters, digits, '_' and '-'"
            );
        }
        Ok(())
    }
}

impl Boot {
    pub fn all_cpus(&self) -> CpuSet {
        let housekeeping = self.housekeeping_cpus.iter();
        let others = self.isolated_cpus.iter().chain(self.ordinary_cpus.iter());
        housekeeping.chain(others).collect()
    }
}
