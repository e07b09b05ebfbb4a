//! Shell completions and man pages, both made from the command line's definition.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Prints the completions for a shell. The Nix package installs them.
    Completions { shell: clap_complete::Shell },
    /// Writes a man page for each command. The package's build runs this.
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

pub(super) fn run(command: Command) -> Result<bool> {
    let mut definition = super::Command::command();
    match command {
        Command::Completions { shell } => {
            // Given standard output, the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition, "takt", &mut script);
            match io::stdout().write_all(&script) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                outcome => outcome.context("cannot write to standard output")?,
            }
        }
        Command::ManPages { folder } => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(definition, &folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?,
    }
    Ok(true)
}
