//! What a rebuild cannot bring back, as a folder of tar archives that open without takt.

pub mod contents;
pub mod restore;
pub mod save;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use takt_model::versioned::Versioned;
use takt_sys::{files, state};

const MANIFEST: &str = "backup.json";
/// In the form of `sha256sum`. It is written last.
const CHECKSUMS: &str = "SHA256SUMS";
const FLAKE: &str = "/etc/nixos";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub host: Option<String>,
    pub guests: Vec<String>,
    pub system: PathBuf,
    /// RFC 3339, UTC.
    pub made_at: String,
    pub takt_version: String,
    pub archives: Vec<Archive>,
    /// Devices that guests write to.
    pub left_out: Vec<PathBuf>,
}

impl Versioned for Manifest {
    const FORMAT: &'static str = "takt-backup";
    const VERSION: u64 = 1;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub file: String,
    pub bytes: u64,
    pub paths: Vec<PathBuf>,
    /// They write to these paths, and so are down while the archive is made.
    pub guests: Vec<String>,
    /// `None` if none of them was running.
    pub stopped_s: Option<u64>,
}

impl Manifest {
    pub fn bytes(&self) -> u64 {
        (self.archives.iter()).fold(0, |sum, it| sum.saturating_add(it.bytes))
    }
}

/// One that has been read through, and is whole.
pub struct Backup {
    folder: PathBuf,
    pub manifest: Manifest,
}

impl Backup {
    pub fn open(folder: &Path) -> Result<Self> {
        ensure!(
            folder.is_dir(),
            "{} is no folder; mount the drive, and name the folder that holds {MANIFEST}",
            folder.display()
        );
        let manifest = verify(folder).with_context(|| {
            let folder = folder.display();
            format!("{folder} is no whole backup; copy it again, or use another")
        })?;
        let folder = folder.to_owned();
        Ok(Self { folder, manifest })
    }
}

fn verify(folder: &Path) -> Result<Manifest> {
    let checksums = files::read_text(&folder.join(CHECKSUMS), 1 << 20)?;
    let check = |name: &str| {
        let mut file = File::open(folder.join(name))?;
        // So that the drive is read, and not the memory of what was written to it.
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        let line = copy_with_checksum(&mut file, &mut io::sink(), name, &|| Ok(()))?;
        let is_listed = checksums.lines().any(|it| it == line);
        ensure!(is_listed, "it differs from its line in {CHECKSUMS}");
        Ok(())
    };
    check(MANIFEST).context(MANIFEST)?;
    let manifest: Manifest = state::load(&folder.join(MANIFEST))?.context(MANIFEST)?;
    // First what shows at once.
    for Archive { file, bytes, .. } in &manifest.archives {
        let found = folder.join(file).metadata().context(file.clone())?.len();
        ensure!(found == *bytes, "{file} has {found} of {bytes} bytes");
    }
    for Archive { file, .. } in &manifest.archives {
        check(file).context(file.clone())?;
    }
    Ok(manifest)
}

/// Returns the line for the list of checksums.
fn copy_with_checksum(
    from: &mut impl Read,
    to: &mut impl Write,
    name: &str,
    may_go_on: &dyn Fn() -> Result<()>,
) -> Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
    while let count @ 1.. = from.read(&mut buffer)? {
        may_go_on()?;
        digest.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    Ok(format!("{}  {name}", hex::encode(digest.finalize())))
}

/// Owners go by number. NixOS' list of those numbers is in the backup too.
fn tar(root: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--numeric-owner", "--acls", "--xattrs", "--directory"]);
    tar.arg(root).env_remove("TAR_OPTIONS").env("LC_ALL", "C");
    tar
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
