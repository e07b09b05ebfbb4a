//! The processes beside a guest's QEMU: the server of its shared memory, its TPM, and the
//! console's relay.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use takt_channel::Geometry;
use takt_channel::server::Server;
use takt_model::guest::Tpm;
use takt_model::plan::{Guest, Plan};
use takt_sys::{Machine, programs, sched};

use crate::guest::console::log::{self, Log};
use crate::guest::console::relay;

/// Returns only if QEMU cannot be started.
pub(crate) fn become_qemu(machine: &Machine, plan: &Plan, name: &str) -> Result<()> {
    let guest = plan.any_guest(name)?;
    if plan.ordinary_guests.contains_key(name) {
        sched::set_cpus(machine, std::process::id(), &guest.cpus)?;
    }
    if guest.channel.is_some() || guest.has_health_memory() {
        start_channel_server(name)?;
    }
    guest.tpm.iter().try_for_each(start_tpm)?;
    match relay::become_qemu(name, guest)? {}
}

/// swtpm returns once QEMU can connect, and ends when QEMU does.
fn start_tpm(tpm: &Tpm) -> Result<()> {
    let state = format!("dir={},mode=0600", tpm.state_folder.display());
    let control = format!("type=unixio,path={}", tpm.socket.display());
    let mut swtpm = Command::new(&tpm.swtpm);
    swtpm.args(["socket", "--tpm2", "--daemon", "--terminate"]);
    programs::run(swtpm.args(["--tpmstate", &state, "--ctrl", &control]))
}

/// Returns once QEMU can connect, which it tries only once.
fn start_channel_server(name: &str) -> Result<()> {
    // It ends when QEMU does, and systemd reaps it.
    #[allow(clippy::zombie_processes)]
    let server = Command::new(std::env::current_exe()?)
        .args(["guest", "serve-channel", name])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn();
    let is_ready = server.and_then(|it| {
        it.stdout
            .ok_or(io::ErrorKind::BrokenPipe)?
            .read_exact(&mut [0])
    });
    is_ready.context("the channel's server did not start")
}

pub(crate) fn serve_channel(guest: &Guest) -> Result<()> {
    let mut servers = Vec::new();
    if let Some(declared) = &guest.channel {
        let geometry = Geometry::new(declared.slots, declared.max_message_bytes)?;
        servers.push(Server::start(&declared.folder, geometry)?);
    }
    if guest.has_health_memory() {
        servers.push(Server::for_health(guest.runtime_folder())?);
    }
    writeln!(io::stdout())?;
    servers.into_iter().try_for_each(Server::wait)
}

pub(crate) fn relay_standard_streams(name: &str, guest: &Guest) -> Result<()> {
    // It outlasts systemd's SIGTERM, to log the guest's last words.
    signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::default())?;
    let max_bytes = guest.console_log_mib.saturating_mul(1 << 20);
    relay::relay(
        guest,
        File::from(io::stdin().as_fd().try_clone_to_owned()?),
        File::from(io::stdout().as_fd().try_clone_to_owned()?),
        Log::new(
            &log::folder_of(name).join(log::CONSOLE),
            max_bytes,
            io::stderr(),
        ),
    )
}
