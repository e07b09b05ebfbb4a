//! What an ISO carries. modules/iso/installer.nix writes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use takt_model::plan::Plan;
use takt_model::versioned::Versioned;
use takt_sys::{files, state};

pub(crate) const FILE: &str = "/etc/takt/installer.json";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// Its name in the flake's `nixosConfigurations`.
    pub host: String,
    pub system: PathBuf,
    /// The flake's inputs, and what a rebuild needs.
    pub rebuild_kit: PathBuf,
    /// The source tree, and the flake's folder within it.
    pub source: PathBuf,
    pub flake_folder: String,
    /// A file that holds the size of the system and the kit together, in bytes.
    pub closure_size_file: PathBuf,
    /// The labels by which the system finds its file systems.
    pub root_label: String,
    pub esp_label: String,
    pub medium_label: String,
    pub initrd_modules: Vec<String>,
    /// Whether the system declares a key, a password or an automatic login.
    pub has_login: bool,
    /// Whether a password that is set by hand outlasts a boot.
    pub keeps_passwords: bool,
    /// The PATH of the programs that do the work.
    pub search_path: String,
}

impl Versioned for Payload {
    const FORMAT: &'static str = "takt-installer";
    const VERSION: u64 = 1;
}

impl Payload {
    pub fn read(file: &Path) -> Result<Self> {
        state::load(file)?.with_context(|| {
            format!(
                "there is no system to install, since {} is missing; boot an ISO that was built \
                 with takt.installer.flake and takt.installer.host",
                file.display()
            )
        })
    }

    pub(crate) fn closure_bytes(&self) -> Result<u64> {
        let file = &self.closure_size_file;
        (files::read_text(file, 1024)?.trim().parse())
            .with_context(|| format!("{} holds no number of bytes", file.display()))
    }

    pub(crate) fn has_lock_file(&self) -> bool {
        let folder = self.source.join(self.flake_folder.trim_start_matches('/'));
        folder.join("flake.lock").is_file()
    }

    /// `None` for a system without takt.
    pub fn plan(&self) -> Option<Plan> {
        state::read_plan(&self.system.join("etc/takt/plan.json")).ok()
    }
}
