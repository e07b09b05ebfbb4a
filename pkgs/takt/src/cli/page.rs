//! The flag that also writes a command's result as a page.

use std::path::PathBuf;

use anyhow::Result;
use takt_report::html;

#[derive(clap::Args)]
pub(super) struct Page {
    /// Also write the result as one self-contained, printable page
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

impl Page {
    pub(super) fn ensure_writable(&self) -> Result<()> {
        self.html.as_deref().map_or(Ok(()), html::ensure_writable)
    }

    pub(super) fn write(&self, render: impl FnOnce() -> Result<String>) -> Result<()> {
        (self.html.as_deref()).map_or(Ok(()), |path| html::write(path, &render()?))
    }
}
