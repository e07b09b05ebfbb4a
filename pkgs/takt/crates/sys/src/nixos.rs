//! NixOS' generations, its garbage collector's roots, and its service manager.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use takt_model::trial::Generation;

use crate::paths::UPDATED_SYSTEM_LINK;
use crate::programs::run;
use crate::{Machine, files};

pub const PROFILES: &str = "/nix/var/nix/profiles";
pub const SYSTEM_PROFILE: &str = "/nix/var/nix/profiles/system";
const GC_ROOTS: &str = "/nix/var/nix/gcroots/takt";

fn number_in(link_name: &str) -> Option<u32> {
    let number = link_name.strip_prefix("system-")?.strip_suffix("-link")?;
    number.parse().ok()
}

/// The generation that the system profile is on.
pub fn profile(machine: &Machine) -> Option<Generation> {
    let link_name = machine.link_name(SYSTEM_PROFILE)?;
    Some(Generation {
        number: number_in(&link_name),
        system: machine.link_target(format!("{PROFILES}/{link_name}"))?,
    })
}

/// Of several generations that are `system`, the profile's, or else the newest.
pub fn generation_of(machine: &Machine, system: &Path) -> Generation {
    let current = profile(machine).filter(|it| it.system == system);
    current.unwrap_or_else(|| {
        let is_system = |name: &&String| {
            machine.link_target(format!("{PROFILES}/{name}")).as_deref() == Some(system)
        };
        let names = machine.list(PROFILES).unwrap_or_default();
        Generation {
            number: names
                .iter()
                .filter(is_system)
                .filter_map(|it| number_in(it))
                .max(),
            system: system.to_owned(),
        }
    })
}

/// Whether NixOS writes a boot entry for the generation. To its installer, 0 is no limit.
pub fn is_among_newest(machine: &Machine, number: u32, limit: Option<usize>) -> bool {
    let names = machine.list(PROFILES).unwrap_or_default();
    let newer = names.iter().filter(|name| number_in(name) > Some(number));
    limit.is_none_or(|limit| limit == 0 || newer.count() < limit)
}

pub fn booted(machine: &Machine) -> Result<Generation> {
    let system = machine.link_target("/run/booted-system");
    let system = system.context("/run/booted-system is missing; is this NixOS?")?;
    Ok(generation_of(machine, &system))
}

/// The booted system, or the one that a program update has put in its place.
pub fn in_service(machine: &Machine) -> Result<Generation> {
    match machine.link_target(UPDATED_SYSTEM_LINK) {
        Some(system) => Ok(generation_of(machine, &system)),
        None => booted(machine),
    }
}

/// The name and the system of each.
pub fn specialisations(machine: &Machine, system: &Path) -> Vec<(String, PathBuf)> {
    let folder = system.join("specialisation");
    let names = machine.list(&folder).unwrap_or_default().into_iter();
    let read = |name| machine.link_target(folder.join(&name)).map(|it| (name, it));
    names.filter_map(read).collect()
}

pub fn gc_root(name: &str) -> PathBuf {
    Path::new(GC_ROOTS).join(name)
}

/// Keeps `path` from the garbage collector, until `name` protects another.
pub fn protect(machine: &Machine, name: &str, path: &Path) -> Result<()> {
    files::link_atomically(&machine.path(gc_root(name)), path)
}

pub fn systemctl(arguments: &[&str]) -> Result<()> {
    run(Command::new("systemctl").args(arguments))
}

/// Not `systemctl reboot`, which asks logind, and that may be what is broken.
pub fn reboot() -> Result<()> {
    systemctl(&[
        "start",
        "--no-block",
        "--job-mode=replace-irreversibly",
        "reboot.target",
    ])
}

/// What `nixos-rebuild boot` does. Without a number, the system becomes a new generation.
pub fn make_default(nix_env: &Path, generation: &Generation) -> Result<()> {
    let mut command = Command::new(nix_env);
    command.args(["--profile", SYSTEM_PROFILE]);
    match generation.number {
        Some(number) => command.args(["--switch-generation", &number.to_string()]),
        None => command.arg("--set").arg(&generation.system),
    };
    run(&mut command)?;
    // Nix does not sync, and the boot loader must not get ahead of the profile.
    rustix::fs::syncfs(std::fs::File::open(PROFILES)?)?;
    run(Command::new(generation.system.join("bin/switch-to-configuration")).arg("boot"))
}
