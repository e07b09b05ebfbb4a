//! A machine in one file: all that `inspect`, `irqs` and `audit` ask of it, with the answers.
//! It is replayed in memory, so one from elsewhere can touch nothing here.

mod extra_paths;
mod privacy;

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use takt_model::plan::Plan;
use takt_model::versioned::{self, Versioned};
use takt_sys::recording::Recording;
use takt_sys::state::{self, RunState};
use takt_sys::{Machine, files, text};

use super::pci_names::PciNames;
use super::{Inspection, devices};
use crate::audit::Audit;
use crate::audit::scope::Scope;

/// Packed or not.
const MAX_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// Unparsed, so that a plan that is too new does not keep `inspect` from the rest.
    plan: Option<Value>,
    pci_names: PciNames,
    machine: Recording,
}

impl Versioned for Snapshot {
    const FORMAT: &'static str = "takt-snapshot";
    /// It grows with the machine, and is read under a cap on memory instead.
    const MAX_VALUES: usize = usize::MAX;
    const VERSION: u64 = 1;
}

/// The machine that a command looks at: this one, a saved tree, or a snapshot.
pub(crate) struct Subject {
    pub machine: Machine,
    /// What only a snapshot brings along.
    saved: Option<(Option<Value>, PciNames)>,
}

impl Subject {
    pub(crate) fn open(root: Option<&Path>) -> Result<Self> {
        let machine = match root {
            None => Machine::live(),
            Some(folder) if folder.is_dir() => Machine::at(folder)?,
            Some(file) => return Ok(Snapshot::read(file)?.replay()),
        };
        Ok(Self {
            machine,
            saved: None,
        })
    }

    pub(crate) fn inspect(&self) -> Inspection {
        let names = self.saved.as_ref().map(|(_, names)| names);
        Inspection::of(&self.machine, names.filter(|it| !it.0.is_empty()))
    }

    /// The plan in `file`, or else the machine's own.
    pub(crate) fn plan(&self, file: Option<&Path>) -> Result<Plan> {
        match (file, &self.saved) {
            (Some(file), _) => state::read_plan(file),
            (None, Some((plan, _))) => {
                let plan = plan
                    .as_ref()
                    .context("the snapshot holds no plan; name one with --plan")?;
                Plan::from_json(&plan.to_string()).context("cannot use the snapshot's plan")
            }
            (None, None) => match RunState::of(&self.machine).active_plan()? {
                Some(plan) => Ok(plan),
                None => state::read_plan(&self.machine.path(state::DECLARED_PLAN)),
            },
        }
    }
}

impl Snapshot {
    /// Also names the findings that read otherwise from the snapshot, for what it withholds.
    pub(crate) fn take(
        machine: &Machine,
        plan: Option<&Plan>,
        scope: Scope,
    ) -> Result<(Self, Vec<String>)> {
        let machine = &machine.remembering();
        let audit = plan.map(|plan| Audit::within(machine, plan, scope));
        let inspection = Inspection::of(machine, Some(&PciNames::default()));
        extra_paths::read_all(machine);

        let mut stored_plan = plan.cloned();
        if let Some(gate) = stored_plan.as_mut().and_then(|plan| plan.gate.as_mut()) {
            // The user's own commands may name anything, and no audit reads them.
            gate.checks.clear();
        }
        let mut snapshot = Self {
            plan: (stored_plan.as_ref())
                .map(|plan| anyhow::Ok(serde_json::from_str(&versioned::to_json(plan)?)?))
                .transpose()?,
            pci_names: devices::names_of(&inspection.pci.unwrap_or_default()),
            machine: machine.recording(),
        };
        privacy::protect(&mut snapshot.machine, snapshot.plan.as_mut())?;

        let mut changed = Vec::new();
        if let (Some(audit), Some(plan)) = (audit, &snapshot.plan) {
            let replay = Machine::replaying(snapshot.machine.clone());
            let again = Audit::of(&replay, &Plan::from_json(&plan.to_string())?).findings;
            let differing = (audit.findings.into_iter()).filter(|it| {
                !again
                    .iter()
                    .any(|other| (&other.id, other.status) == (&it.id, it.status))
            });
            changed.extend(differing.map(|finding| finding.id));
        }
        Ok((snapshot, changed))
    }

    pub(crate) fn to_gzip(&self) -> Result<Vec<u8>> {
        let text = versioned::to_json(self)?;
        ensure!(
            text.len() as u64 <= MAX_BYTES,
            "the snapshot would be over the limit of {} MiB; stop programs with many threads",
            MAX_BYTES >> 20
        );
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(text.as_bytes())?;
        Ok(packer.finish()?)
    }

    /// Reads it packed or, as a mail program or a curious user leaves it, unpacked.
    fn read(file: &Path) -> Result<Self> {
        let parse = || {
            let mut bytes = files::read_bytes(file, MAX_BYTES)?;
            if bytes.starts_with(&GZIP_MAGIC) {
                let mut unpacked = Vec::new();
                (GzDecoder::new(&bytes[..])
                    .take(MAX_BYTES + 1)
                    .read_to_end(&mut unpacked))
                .context("it is damaged or cut short")?;
                ensure!(
                    unpacked.len() as u64 <= MAX_BYTES,
                    "it unpacks to more than that"
                );
                bytes = unpacked;
            }
            versioned::from_json(&text::decode(&bytes))
        };
        parse().with_context(|| {
            format!(
                "cannot use {}; --root takes a folder with sys/ and proc/, \
                 or a file from 'takt snapshot' of at most {} MiB",
                file.display(),
                MAX_BYTES >> 20
            )
        })
    }

    fn replay(self) -> Subject {
        Subject {
            machine: Machine::replaying(self.machine),
            saved: Some((self.plan, self.pci_names)),
        }
    }
}
