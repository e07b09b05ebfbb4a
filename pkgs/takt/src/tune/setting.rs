//! One value that the kernel holds, and what it should be.

use std::fmt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::FileValue;
use takt_sys::sched::{self, Policy};
use takt_sys::{Machine, fair_server, resctrl, threads};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Knob {
    File(String),
    /// The scheduling policy of the kernel thread of this name.
    KernelThread(String),
    /// A file that lists its choices, the present one in brackets.
    Choice(String),
    /// One of the scheduler's switches, which is off under its name with `NO_`.
    SchedulerFeature(String),
    /// The runtime of this CPU's fair server.
    FairServer(u32),
    /// The CPUs of this resctrl group, which exists only while it has some.
    GroupCpus(String),
    /// A resctrl group's share of a resource. The host's group has no name.
    Share {
        group: String,
        resource: String,
    },
}

const SCHEDULER_FEATURES: &str = "/sys/kernel/debug/sched/features";

impl Knob {
    /// `None` when the machine has no such knob.
    pub(crate) fn read(&self, machine: &Machine) -> Result<Option<String>> {
        match self {
            Self::File(path) => machine.read_if_present(path),
            Self::Choice(path) => Ok(machine.read_if_present(path)?.map(|text| {
                let chosen = text
                    .split_once('[')
                    .and_then(|(_, rest)| rest.split_once(']'));
                chosen.map_or(text.as_str(), |(word, _)| word).to_owned()
            })),
            Self::SchedulerFeature(name) => {
                let features = machine
                    .read_if_present(SCHEDULER_FEATURES)?
                    .unwrap_or_default();
                let mut words = features.split_whitespace();
                Ok(words
                    .find(|word| word.trim_start_matches("NO_") == name)
                    .map(str::to_owned))
            }
            Self::FairServer(cpu) => machine.read_if_present(&fair_server::runtime_file(*cpu)),
            Self::GroupCpus(group) => resctrl::read_cpus(machine, group),
            Self::Share { group, resource } => resctrl::read_share(machine, group, resource),
            Self::KernelThread(name) => {
                Ok(threads::of_kernel(machine, name)?.map(|thread| thread.policy.to_string()))
            }
        }
    }

    /// A knob that refused takt's value still has its own, and would refuse that too.
    pub(crate) fn restore(&self, machine: &Machine, original: &str) -> Result<()> {
        let is_plain = matches!(self, Self::File(_) | Self::Choice(_));
        match self.read(machine) {
            Ok(Some(present)) if is_plain && present == original => Ok(()),
            _ => self.write(machine, original),
        }
    }

    pub(crate) fn write(&self, machine: &Machine, value: &str) -> Result<()> {
        match self {
            Self::File(path) | Self::Choice(path) => machine.write(path, value),
            Self::SchedulerFeature(_) => machine.write(SCHEDULER_FEATURES, value),
            Self::FairServer(cpu) => fair_server::write_runtime(machine, *cpu, value),
            Self::GroupCpus(group) => resctrl::write_cpus(machine, group, value),
            Self::Share { group, resource } => {
                resctrl::write_share(machine, group, resource, value)
            }
            Self::KernelThread(name) => {
                let thread = threads::of_kernel(machine, name)?;
                let thread = thread.with_context(|| format!("there is no thread {name}"))?;
                sched::set_policy(machine, thread.tid, Policy::parse(value)?)
            }
        }
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(name) | Self::Choice(name) | Self::KernelThread(name) => out.write_str(name),
            Self::SchedulerFeature(name) => write!(out, "{name} in {SCHEDULER_FEATURES}"),
            Self::FairServer(cpu) => out.write_str(&fair_server::runtime_file(*cpu)),
            Self::GroupCpus(group) => out.write_str(&resctrl::file(group, "cpus_list")),
            Self::Share { group, resource } => {
                write!(out, "{resource} in {}", resctrl::file(group, "schemata"))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// Compared word by word: the kernel parts a sysctl's numbers with tabs.
    Text(String),
    CpuList(CpuSet),
    CpuMask(CpuSet),
}

impl Value {
    pub(crate) fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string())
    }

    fn for_kernel(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::CpuList(cpus) => cpus.to_string(),
            Self::CpuMask(cpus) => cpus.to_mask(),
        }
    }

    fn compare(&self, found: &str) -> Result<Answer> {
        let (wanted, found) = match self {
            Self::Text(wanted) => {
                let is_same = wanted.split_whitespace().eq(found.split_whitespace());
                return Ok(Answer::of(is_same, found));
            }
            Self::CpuList(wanted) => (wanted, CpuSet::from_list(found)?),
            Self::CpuMask(wanted) => (wanted, CpuSet::from_mask(found)?),
        };
        Ok(Answer::of(*wanted == found, Self::CpuList(found)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::CpuList(cpus) | Self::CpuMask(cpus) if cpus.is_empty() => write!(out, "no CPU"),
            Self::CpuList(cpus) | Self::CpuMask(cpus) => write!(out, "CPU {cpus}"),
        }
    }
}

pub(crate) struct Setting {
    pub knob: Knob,
    id: String,
    wanted: Value,
    remedy: String,
    optional: Option<Optional>,
}

/// All that a plan asks of a machine's knobs.
#[derive(Default)]
pub(crate) struct WantedSettings {
    pub settings: Vec<Setting>,
    /// Set like the others, but judged by a finding on their effect.
    pub means: Vec<Setting>,
    /// On those effects, and on the demands that this machine has no knob for.
    pub findings: Vec<Finding>,
}

/// A knob that some machines rightly lack.
struct Optional {
    /// Must exist, or the knob may only be missing from a partial tree.
    parent_path: String,
    why: &'static str,
}

impl Setting {
    pub(crate) fn new(id: impl ToString, knob: Knob, wanted: Value) -> Self {
        Self {
            id: id.to_string(),
            remedy: format!("Run 'takt apply'. If it comes back, find what else sets {knob}."),
            knob,
            wanted,
            optional: None,
        }
    }

    pub(crate) fn file(id: impl ToString, path: impl ToString, wanted: Value) -> Self {
        Self::new(id, Knob::File(path.to_string()), wanted)
    }

    pub(crate) fn declared(file: &FileValue) -> Self {
        Self::file(&file.id, &file.path, Value::text(&file.value))
    }

    pub(crate) fn remedy(mut self, remedy: impl ToString) -> Self {
        self.remedy = remedy.to_string();
        self
    }

    pub(crate) fn optional(mut self, parent_path: impl ToString, why: &'static str) -> Self {
        let parent_path = parent_path.to_string();
        self.optional = Some(Optional { parent_path, why });
        self
    }

    fn answer(&self, machine: &Machine) -> Result<Answer> {
        match (self.knob.read(machine)?, &self.optional) {
            (Some(found), _) => self.wanted.compare(&found),
            (None, Some(optional)) if machine.has(&optional.parent_path) => {
                Ok(Answer::NotApplicable(optional.why.into()))
            }
            (None, _) => anyhow::bail!("{} does not exist", self.knob),
        }
    }

    pub(crate) fn observe(&self, machine: &Machine) -> Finding {
        Check::new(&self.id, &self.wanted, &self.remedy).answer(self.answer(machine))
    }

    /// Writes only what is wrong: some writes interrupt every CPU, the guest's too.
    pub(crate) fn set(&self, machine: &Machine) -> Result<()> {
        match self.answer(machine)? {
            Answer::Wrong(_) => self.knob.write(machine, &self.wanted.for_kernel()),
            Answer::Right(_) | Answer::NotApplicable(_) => Ok(()),
        }
    }
}
