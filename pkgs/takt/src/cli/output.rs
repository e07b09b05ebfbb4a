//! A command's result, as text or as JSON.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use takt_model::versioned::{self, Versioned};

#[derive(clap::Args)]
pub(super) struct Output {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Output {
    /// A reader that leaves early, as `head` does, does not change the exit status.
    pub(super) fn print(&self, result: &(impl Display + Serialize + Versioned)) -> Result<()> {
        let text = if self.json {
            versioned::to_json(result)?
        } else {
            result.to_string()
        };
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write to standard output"),
        }
    }
}
