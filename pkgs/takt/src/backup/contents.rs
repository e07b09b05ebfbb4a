//! Which files a backup takes, and which guests must be down for each.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use takt_model::plan::{Guest, Plan};
use takt_sys::paths::{GUESTS_FOLDER, STATE_FOLDER};
use takt_sys::{Machine, nixos};

use super::{Archive, FLAKE, Manifest};

/// The numbers that NixOS has given to its users.
const USER_NUMBERS: &str = "/var/lib/nixos";
const NOT_DATA: [&str; 5] = ["/dev", "/nix/store", "/proc", "/run", "/sys"];

/// The archives have no size yet. The real-time guests come first, and the host last.
pub fn survey(machine: &Machine, plan: &Plan, with_host_keys: bool) -> Result<Manifest> {
    let written: Vec<_> = (plan.all_guests())
        .flat_map(|(name, it)| written_by(machine, name, it).map(move |path| (name, path)))
        .collect();
    let tops = outermost(written.iter().map(|it| it.1.clone()).collect());
    let mut archives = Vec::new();
    let mut taken = BTreeSet::new();
    for (name, _) in plan.all_guests() {
        let writes_in = |guest: &String, top: &PathBuf| {
            (written.iter()).any(|(it, path)| *it == guest && path.starts_with(top))
        };
        let own: Vec<_> = (tops.iter())
            .filter(|top| writes_in(name, top) && taken.insert(*top))
            .collect();
        let guests = plan.all_guests().map(|it| it.0);
        let guests = guests.filter(|guest| own.iter().any(|top| writes_in(guest, top)));
        archives.push(Archive {
            file: format!("guest-{name}.tar"),
            guests: guests.cloned().collect(),
            paths: stored(machine, own.into_iter().cloned()),
            ..Archive::default()
        });
    }

    let mut others = BTreeSet::from([STATE_FOLDER, FLAKE, USER_NUMBERS].map(PathBuf::from));
    others.extend(plan.all_guests().flat_map(|it| read_by(it.1)));
    if with_host_keys {
        let names = machine.list("/etc/ssh")?.into_iter();
        let keys = names.filter(|it| it.starts_with("ssh_host_"));
        others.extend(keys.map(|it| Path::new("/etc/ssh").join(it)));
    }
    others.retain(|path| !tops.iter().any(|top| path.starts_with(top)));
    archives.push(Archive {
        file: "host.tar".into(),
        paths: stored(machine, outermost(others).into_iter()),
        ..Archive::default()
    });
    archives.retain(|it| !it.paths.is_empty());

    let is_disk = |it: &PathBuf| {
        (machine.path(it).metadata()).is_ok_and(|it| it.file_type().is_block_device())
    };
    Ok(Manifest {
        host: machine.read_if_present("/etc/hostname")?,
        guests: plan.all_guests().map(|it| it.0.clone()).collect(),
        system: nixos::in_service(machine)?.system,
        made_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        takt_version: env!("CARGO_PKG_VERSION").into(),
        archives,
        left_out: tops.iter().filter(|it| is_disk(it)).cloned().collect(),
    })
}

fn written_by(machine: &Machine, name: &str, guest: &Guest) -> impl Iterator<Item = PathBuf> {
    let folder = Path::new(GUESTS_FOLDER).join(name);
    // A guest that keeps nothing need not stop.
    let is_empty = machine.list(&folder).is_ok_and(|it| it.is_empty());
    let declared = guest.needed_files.iter().filter(|it| it.writable);
    (declared.map(|it| it.path.clone())).chain((!is_empty).then_some(folder))
}

fn read_by(guest: &Guest) -> impl Iterator<Item = PathBuf> {
    let seeds = (guest.first_start_files.iter()).filter_map(|it| it.path_and_seed().1);
    let login = guest.console_login.iter().flat_map(|it| &it.password_file);
    let files = (guest.needed_files.iter().map(|it| &it.path))
        .chain(login)
        .chain(&guest.screen_password_file);
    files.cloned().chain(seeds.map(Path::to_owned))
}

/// What lies in another comes with it. A guest could also have made it a link.
fn outermost(paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let is_inner = |path: &Path| path.ancestors().skip(1).any(|it| paths.contains(it));
    paths.iter().filter(|it| !is_inner(it)).cloned().collect()
}

/// Those that are there, and for a link also what it leads to.
fn stored(machine: &Machine, paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let is_data = |path: &Path| !NOT_DATA.iter().any(|it| path.starts_with(it));
    let mut stored = Vec::new();
    for path in paths.filter(|it| is_data(it)) {
        let place = machine.path(&path);
        let Ok(real) = place.canonicalize() else {
            continue;
        };
        let real = Path::new("/").join(real.strip_prefix(machine.path("/")).unwrap_or(&real));
        if is_data(&real) {
            stored.push(path);
            stored.extend(place.is_symlink().then_some(real));
        }
    }
    stored
}
