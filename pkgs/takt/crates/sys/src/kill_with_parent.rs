//! Ending the programs of a benchmark when takt is killed, which may be hours before their time.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Goes before a command. All the tools and stress-ng clean up on SIGINT.
pub const WORDS: [&str; 3] = ["setpriv", "--pdeathsig", "INT"];

pub fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut files = env::split_paths(&path).map(|folder| folder.join(program));
    files.find(|file| file.is_file())
}

pub fn is_on_path(program: &str) -> bool {
    on_path(program).is_some()
}

/// A unit's PATH may lack setpriv, but there systemd ends what is left.
pub fn command(program: &Path) -> Command {
    let [setpriv, arguments @ ..] = WORDS;
    if !is_on_path(setpriv) || !program.is_file() {
        return Command::new(program);
    }
    let mut command = Command::new(setpriv);
    command.args(arguments).arg(program);
    command
}
