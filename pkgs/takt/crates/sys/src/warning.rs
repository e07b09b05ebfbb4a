//! Errors as the user sees them. One may quote a guest or a file.

use std::process::ExitCode;

use anyhow::{Error, Result};
use takt_model::text::printable;

/// For trouble that must not keep a job from its next step.
pub fn warn(error: Error) {
    note(&format!(
        "takt: warning: {}\n",
        printable(&format!("{error:#}"))
    ));
}

pub fn warn_on_error(outcome: Result<()>) {
    outcome.unwrap_or_else(warn);
}

/// Of a command that returned whether it passed.
pub fn exit_code(outcome: Result<bool>) -> ExitCode {
    match outcome {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            note(&format!("takt: {}\n", printable(&format!("{error:#}"))));
            ExitCode::from(2)
        }
    }
}

/// Unlike `eprint!`, survives a full disk and a terminal that has gone, so that the job goes on.
pub fn note(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
