//! `takt install`, and what a live image and an installed machine run by themselves.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use takt_sys::{Machine, files, state, text};

use crate::backup::Backup;
use crate::backup::restore::RESTORED_FLAKE;
use crate::cli::output::Output;
use crate::install::payload::{self, Payload};
use crate::install::proposal::Proposal;
use crate::install::{Installer, data, live};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Install(Args),
    /// Says what to run next on a live image, and how the PC differs from the declaration.
    Welcome,
    /// Reserves the guests' 2 MiB pages. A live image runs this.
    #[command(hide = true)]
    ReservePages,
    /// Writes the data partition's mount unit. systemd runs this as a generator.
    #[command(hide = true)]
    GenerateDataMount {
        folder: PathBuf,
    },
}

/// Installs the system that the ISO carries, with no network. Without a disk, lists them.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A whole disk, as sda, /dev/nvme0n1 or /dev/disk/by-id/…
    disk: Option<PathBuf>,
    /// Erase without asking, and set no password: for unattended use
    #[arg(long, requires = "disk")]
    yes: bool,
    /// Also erase the data partition of an earlier installation
    #[arg(long)]
    erase_data: bool,
    /// Put this folder from 'takt backup' on the new system
    #[arg(long, value_name = "FOLDER")]
    restore: Option<PathBuf>,
    /// Do not ask for root's password
    #[arg(long)]
    no_root_password: bool,
    /// Only show what would happen to the disk
    #[arg(long)]
    dry_run: bool,
    /// What to install
    #[arg(long, value_name = "FILE", default_value = payload::FILE, hide = true)]
    payload: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(command: Command) -> Result<bool> {
    let machine = Machine::live();
    let plan = || state::read_plan(Path::new(state::DECLARED_PLAN));
    match command {
        Command::Install(args) => return install(&machine, &args),
        Command::Welcome => {
            ensure!(
                machine.has("/iso"),
                "this is no live image; 'takt status' shows an installed machine"
            );
            let booted = machine.has(state::DECLARED_PLAN).then(plan).transpose()?;
            let payload = Payload::read(Path::new(payload::FILE)).ok();
            let text = live::welcome(&machine, booted.as_ref(), payload.as_ref())?;
            io::stdout().write_all(text.as_bytes())?;
        }
        Command::ReservePages => live::reserve_small_pages(&machine, &plan()?)?,
        Command::GenerateDataMount { folder } => data::generate_mount(&machine, &folder)?,
    }
    Ok(true)
}

fn is_confirmed(proposal: &Proposal, host: &str) -> Result<bool> {
    const MAX_ANSWER_BYTES: u64 = 256;
    let name = &proposal.disk.name;
    let extent = match proposal.kept.is_empty() {
        true => "ALL of",
        false => "the system on",
    };
    eprint!("To erase {extent} {name} and install {host}, type {name}: ");
    let mut answer = Vec::new();
    (io::stdin().lock().take(MAX_ANSWER_BYTES)).read_until(b'\n', &mut answer)?;
    let answer = text::decode(&answer);
    Ok(answer.trim().trim_start_matches("/dev/") == name)
}

fn open_backup(folder: &Path, payload: &Payload) -> Result<Backup> {
    eprintln!("takt: reading the backup through");
    let backup = Backup::open(folder)?;
    let host = files::read_text(&payload.system.join("etc/hostname"), 1024).ok();
    let host = host.as_deref().map(str::trim);
    if let Some(reason) = backup.manifest.foreign_to(host, payload.plan().as_ref()) {
        bail!("the backup does not fit: {reason}; use that machine's own stick");
    }
    eprint!("{}", backup.manifest);
    Ok(backup)
}

fn install(machine: &Machine, args: &Args) -> Result<bool> {
    let payload = Payload::read(&args.payload)?;
    let host = &payload.host;
    let backup = (args.restore.as_deref().map(|it| open_backup(it, &payload)))
        .transpose()
        .context("nothing was written")?;
    let installer = Installer::new(machine, &payload, args.erase_data, backup.as_ref())?;
    let mut proposals = installer.proposals(args.disk.as_deref())?;
    let asks_for_password =
        payload.keeps_passwords && !args.yes && !args.no_root_password && io::stdin().is_terminal();
    if !payload.has_login && !asks_for_password {
        proposals.warnings.push(format!(
            "{host} declares no SSH key and no password, so nobody will be able to log in"
        ));
    }
    if !payload.has_lock_file() {
        let warning = "the flake has no flake.lock, so a rebuild will need a network";
        proposals.warnings.push(warning.into());
    }
    let is_reinstall = proposals.disks.iter().any(|it| !it.kept.is_empty());
    if let Some(backup) = &backup {
        proposals
            .warnings
            .extend((backup.manifest.system != payload.system).then(|| {
            format!(
                "the machine ran another system than this one, perhaps with other programs; its \
                 own flake will be in {RESTORED_FLAKE}"
            )
        }));
        proposals.warnings.extend(is_reinstall.then(|| {
            "what the data partition holds will move to /var/lib/takt/before-restore-N".into()
        }));
    }
    let plan = payload.plan().filter(|_| is_reinstall);
    let lost = plan.as_ref().map(data::files_on_root).unwrap_or_default();
    proposals.warnings.extend(lost.iter().map(|file| {
        let path = file.path.display();
        format!("a guest's {path} is outside /var/lib/takt, and WILL BE ERASED with the root")
    }));
    args.output.print(&proposals)?;
    let (Some(_), [proposal]) = (&args.disk, proposals.disks.as_slice()) else {
        eprintln!("To install {host}, run 'takt install DISK'. It asks before it erases.");
        return Ok(true);
    };
    let name = &proposal.disk.name;
    if let Some(reason) = proposal.refusals.first() {
        bail!("nothing was written to {name}: {reason}");
    }
    ensure!(
        !args.yes || !lost.iter().any(|file| file.writable),
        "nothing was written to {name}: a guest has data on the root; copy it off, and confirm \
         by typing the disk's name instead of --yes"
    );
    if args.dry_run {
        return Ok(true);
    }
    if !args.yes && !is_confirmed(proposal, host)? {
        eprintln!("\ntakt: that was not {name}, so nothing was written. --yes does not ask.");
        return Ok(false);
    }
    installer.install(proposal, asks_for_password)?;
    eprintln!(
        "takt: {host} is installed on {name}, and its flake is in /etc/nixos{}. \
         Run 'poweroff', remove the stick, and switch on.",
        payload.flake_folder
    );
    Ok(true)
}
