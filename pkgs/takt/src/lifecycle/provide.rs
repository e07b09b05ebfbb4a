//! The files that a guest starts from. This runs as QEMU's user and in its sandbox, so it
//! sees what QEMU will, and a tarball can write only where the guest could.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, FallocateFlags, fallocate};
use takt_model::guest::{FirstStartFile, NeededFile};
use takt_model::plan::Guest;
use takt_sys::space::Space;
use takt_sys::warning::warn_on_error;
use takt_sys::{files, programs};

pub fn provide(guest: &Guest) -> Result<()> {
    guest.needed_files.iter().try_for_each(check_access)?;
    guest.first_start_files.iter().try_for_each(make_once)
}

fn check_access(file: &NeededFile) -> Result<()> {
    let (access, verb) = match file.writable {
        true => (Access::READ_OK | Access::WRITE_OK, "write"),
        false => (Access::READ_OK, "read"),
    };
    rustix::fs::access(&file.path, access).with_context(|| {
        let path = file.path.display();
        format!("put {path} in place, and let the user microvm {verb} it; now it cannot")
    })
}

fn make_once(file: &FirstStartFile) -> Result<()> {
    let (path, seed) = file.path_and_seed();
    let origin = path.with_file_name(hidden_name(path, "origin")?);
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        present => {
            present.with_context(|| format!("cannot read {}", path.display()))?;
            // A restored disk has holes. The guest may start with them.
            if let FirstStartFile::Blank { .. } = file {
                let filled = File::options().write(true).open(path).map_err(Into::into);
                let filled = filled.and_then(|it| take_room(path, &it, it.metadata()?.len()));
                warn_on_error(filled.with_context(|| format!("{} has holes", path.display())));
            }
            if let (Some(seed), Ok(first)) = (seed, fs::read_link(&origin))
                && first != seed
            {
                let (path, seed) = (path.display(), seed.display());
                eprintln!("takt: {path} stays as it is; to start over from {seed}, move it away");
            }
            return Ok(());
        }
    }
    if let Some(seed) = seed {
        check_access(&NeededFile {
            path: seed.to_owned(),
            writable: false,
        })?;
    }

    // It gets its name only when it is whole, so a power cut leaves no half of a disk.
    let temporary = path.with_file_name(hidden_name(path, "partial")?);
    discard(&temporary);
    let made = fill(&temporary, file).and_then(|()| {
        rustix::fs::syncfs(File::open(&temporary)?)?;
        seed.map_or(Ok(()), |seed| files::link_atomically(&origin, seed))?;
        files::rename(&temporary, path)
    });
    if made.is_err() {
        discard(&temporary);
    }
    made.with_context(|| {
        format!(
            "cannot make {}; check its source, and the room on the disk",
            path.display()
        )
    })
}

fn hidden_name(path: &Path, suffix: &str) -> Result<String> {
    let name = path.file_name().context("a guest's file has no name")?;
    Ok(format!(".{}.{suffix}", name.display()))
}

/// What stays makes the next step fail, with a better message.
fn discard(temporary: &Path) {
    if temporary.is_dir() {
        // A tarball may hold folders that even their owner cannot write.
        let _ = programs::quietly(Command::new("chmod").args(["-R", "u+rwX"]).arg(temporary));
        let _ = fs::remove_dir_all(temporary);
    } else {
        let _ = fs::remove_file(temporary);
    }
}

/// With holes in its disk, the guest could later fill the one under the controller's data.
fn take_room(path: &Path, file: &File, size_bytes: u64) -> Result<()> {
    let missing_mib = size_bytes.saturating_sub(file.metadata()?.blocks() * 512) >> 20;
    let disk = Space::of(path)?;
    let spare_mib = disk.free_bytes.saturating_sub(disk.least_free_bytes()) >> 20;
    ensure!(
        missing_mib <= spare_mib,
        "it takes {missing_mib} MiB, and {spare_mib} MiB can be spared"
    );
    Ok(fallocate(file, FallocateFlags::empty(), 0, size_bytes)?)
}

fn fill(temporary: &Path, file: &FirstStartFile) -> Result<()> {
    fs::create_dir_all(temporary.parent().context("a guest's file has no folder")?)?;
    match file {
        FirstStartFile::File { seed, .. } => {
            // A seed in the Nix store is read-only, and most of a disk image is holes.
            let flags = [
                "--no-preserve=mode",
                "--sparse=always",
                "--dereference",
                "-T",
            ];
            programs::quietly(Command::new("cp").args(flags).args([seed, temporary])).map(drop)
        }
        FirstStartFile::Blank { size_mib, .. } => {
            take_room(temporary, &File::create(temporary)?, size_mib << 20)
        }
        FirstStartFile::Folder { seed, .. } => {
            fs::create_dir(temporary)?;
            let Some(seed) = seed else { return Ok(()) };
            let mut tar = Command::new("tar");
            tar.args(["--extract", "--no-same-owner", "--file"])
                .arg(seed);
            programs::quietly(tar.arg("--directory").arg(temporary)).map(drop)
        }
    }
}
