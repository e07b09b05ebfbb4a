//! What the commands that save a machine in one file have in common.

use std::fmt;
use std::path::Path;

use anyhow::{Result, ensure};
use takt_model::text::printable;

use super::root::Root;
use crate::inspect::snapshot::Subject;

/// Refuses before any work is done.
pub(super) fn subject(root: &Root, out: &Path) -> Result<Subject> {
    let root = root.root.as_deref();
    ensure!(
        out.symlink_metadata().is_err(),
        "{} exists; choose another name for --out",
        out.display()
    );
    if let Some(root) = root {
        ensure!(
            root.is_dir(),
            "{} is no folder; name the one above sys/ and proc/",
            root.display()
        );
    }
    Subject::open(root)
}

pub(crate) fn write_warnings(out: &mut fmt::Formatter<'_>, warnings: &[String]) -> fmt::Result {
    (warnings.iter()).try_for_each(|it| writeln!(out, "Warning: {}", printable(it)))
}
