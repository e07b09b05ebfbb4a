//! Whether two things in the Nix store are the same but for some of their parts.
//!
//! A change deep in a system renames all that refers to it. So two files count as the same if
//! they differ only in store paths, and those in turn are the same.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex::bytes::Regex;
use takt_sys::files;

/// No script or unit is larger, and reading a kernel would churn the guests' cache.
const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct Sameness {
    store_path: Regex,
    /// The parts that may differ, and the pairs that have been or are being compared.
    assumed: HashSet<(PathBuf, PathBuf)>,
}

impl Sameness {
    pub fn new(
        store: &Path,
        excused: impl IntoIterator<Item = (PathBuf, PathBuf)>,
    ) -> Result<Self> {
        let store = regex::escape(&store.to_string_lossy());
        Ok(Self {
            store_path: Regex::new(&format!("{store}/[0-9a-z]{{32}}-[0-9A-Za-z+._?=-]+"))?,
            assumed: excused.into_iter().collect(),
        })
    }

    /// The error names the first difference.
    pub fn ensure(&mut self, old: &Path, new: &Path) -> Result<()> {
        if old == new || !self.assumed.insert((old.into(), new.into())) {
            return Ok(());
        }
        let differs = || anyhow::anyhow!("{} has changed", new.display());
        let kind_of = |path: &Path| {
            let entry = path.symlink_metadata().map_err(|_| differs())?;
            anyhow::Ok((entry.file_type(), entry.permissions()))
        };
        let kind = kind_of(new)?;
        ensure!(kind_of(old)? == kind, differs());
        if kind.0.is_dir() {
            let mut names = Vec::new();
            for entry in old.read_dir()?.chain(new.read_dir()?) {
                names.push(entry?.file_name());
            }
            names.sort();
            return (names.iter())
                .try_for_each(|name| self.ensure(&old.join(name), &new.join(name)));
        }
        let content_of = |path: &Path| match kind.0.is_symlink() {
            true => fs::read_link(path).map(|it| it.into_os_string().into_encoded_bytes()),
            false => files::read_bytes(path, MAX_FILE_BYTES),
        };
        let (Ok(old), Ok(new)) = (content_of(old), content_of(new)) else {
            return Err(differs());
        };
        ensure!(
            self.store_path.split(&old).eq(self.store_path.split(&new)),
            differs()
        );
        let paths_in = |content| -> Vec<&Path> {
            let found = self.store_path.find_iter(content);
            found
                .map(|it| Path::new(std::ffi::OsStr::from_bytes(it.as_bytes())))
                .collect()
        };
        let pairs = paths_in(&old).into_iter().zip(paths_in(&new));
        pairs
            .into_iter()
            .try_for_each(|(old, new)| self.ensure(old, new))
    }
}
