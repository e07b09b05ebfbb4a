//! One file for whoever helps from afar.
//!
//! No filter knows a secret when it sees one. So no log goes in, and no other text that a
//! user or a guest is free to write: only figures, takt's own words, and the kernel's state.

mod kernel_log;
mod records;
mod scrub;

use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use takt_model::plan::Plan;
use takt_model::versioned::{self, Versioned};
use takt_sys::{Machine, programs};

use super::metrics::Metrics;
use crate::audit::Audit;
use crate::audit::scope::Scope;
use crate::inspect::snapshot::Snapshot;

const FOLDER: &str = "takt-bundle";

#[derive(Serialize)]
pub(crate) struct Manifest {
    takt_version: &'static str,
    created_at: String,
    pub files: Vec<&'static str>,
    /// What could not be gathered. Why stays out, since an error may quote a file.
    pub missing: Vec<&'static str>,
}

impl Versioned for Manifest {
    const FORMAT: &'static str = "takt-bundle";
    const VERSION: u64 = 1;
}

#[derive(Default)]
pub(crate) struct Bundle {
    files: Vec<(&'static str, String)>,
    pub errors: Vec<(&'static str, anyhow::Error)>,
}

impl Bundle {
    /// A machine that needs help is partly broken, so each part may fail by itself.
    pub(crate) fn gather(machine: &Machine, plan: Option<&Plan>, ask_guests: bool) -> Self {
        let mut bundle = Self::default();
        let scope = Scope {
            asks_agents: ask_guests,
            ..Scope::WHOLE
        };
        let snapshot =
            Snapshot::take(machine, plan, scope).and_then(|(it, _)| scrub::snapshot(&it));
        let mut finding_ids = Vec::new();
        match snapshot {
            Ok(scrubbed) => {
                // From what is in the bundle, so that it can quote nothing else.
                if let Some(plan) = &scrubbed.plan {
                    let audit = Audit::of(&scrubbed.machine, plan);
                    bundle.add("audit.txt", Ok(audit.to_string()));
                    finding_ids.extend(audit.findings.into_iter().map(|it| it.id));
                }
                bundle.add("snapshot.json", Ok(scrubbed.text));
            }
            Err(error) => bundle.add("snapshot.json", Err(error)),
        }
        bundle.add("metrics.prom", Ok(metrics(machine)));
        bundle.add("trials.json", records::trials(machine, &finding_ids));
        bundle.add("runs.json", records::runs(machine, &finding_ids));
        bundle.add("kernel-signs.txt", kernel_log::signs(machine));
        if machine.is_live() {
            bundle.add("units.txt", units());
        }
        bundle
    }

    fn add(&mut self, name: &'static str, content: Result<String>) {
        match content {
            Ok(content) => self.files.push((name, content)),
            Err(error) => self.errors.push((name, error)),
        }
    }

    pub(crate) fn pack(&self) -> Result<(Manifest, Vec<u8>)> {
        let now = SystemTime::now();
        let manifest = Manifest {
            takt_version: env!("CARGO_PKG_VERSION"),
            created_at: humantime::format_rfc3339_seconds(now).to_string(),
            files: self.files.iter().map(|(name, _)| *name).collect(),
            missing: self.errors.iter().map(|(name, _)| *name).collect(),
        };
        let first = ("manifest.json", versioned::to_json(&manifest)?);
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (name, content) in std::iter::once(&first).chain(&self.files) {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(now.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
            archive.append_data(&mut header, format!("{FOLDER}/{name}"), content.as_bytes())?;
        }
        Ok((manifest, archive.into_inner()?.finish()?))
    }
}

/// Interrupts and findings can be named after a network address. The snapshot has them without.
fn metrics(machine: &Machine) -> String {
    let text = Metrics::of(machine, false, None).to_string();
    let is_wanted = |line: &&str| !line.contains("takt_audit_") && !line.contains("takt_isolated_");
    text.split_inclusive('\n').filter(is_wanted).collect()
}

fn units() -> Result<String> {
    let properties = "--property=Id,ActiveState,SubState,Result,NRestarts,ExecMainStatus";
    let arguments = ["show", "--all", properties, "takt-*", "microvm@*"];
    programs::quietly(Command::new("systemctl").args(arguments))
}
