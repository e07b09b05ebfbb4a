//! Trouble that must not keep a job from its next step. An error may quote a guest.

use anyhow::{Error, Result};

use crate::model::text::printable;

pub fn warn(error: Error) {
    eprintln!("takt: warning: {}", printable(&format!("{error:#}")));
}

pub fn warn_on_error(outcome: Result<()>) {
    outcome.unwrap_or_else(warn);
}
