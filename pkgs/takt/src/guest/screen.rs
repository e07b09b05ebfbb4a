//! The password of a guest's screen.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use takt_sys::qmp::Qmp;

/// VNC ignores all that follows.
const MAX_PASSWORD_BYTES: usize = 8;

pub fn password_in(file: &Path) -> Result<String> {
    let password = super::password_in(file).context("put the screen's password file in place")?;
    ensure!(
        (1..=MAX_PASSWORD_BYTES).contains(&password.len()) && password.is_ascii(),
        "VNC takes a password of 1 to {MAX_PASSWORD_BYTES} ASCII characters; correct the first line of {}",
        file.display()
    );
    Ok(password)
}

/// Until then QEMU lets nobody in.
pub(crate) fn set_password(qmp: &mut Qmp, file: &Path) -> Result<()> {
    let arguments = json!({"protocol": "vnc", "password": password_in(file)?});
    qmp.execute_with("set_password", arguments).map(drop)
}
