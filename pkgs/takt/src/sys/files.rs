//! Bounded reads, and writes that a power cut cannot tear.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::FlockOperation;
use tempfile::NamedTempFile;

/// Fails with `EFBIG` beyond the limit.
pub fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    // A kernel file states no size, and most fit in a page.
    let mut bytes = Vec::with_capacity(4096);
    File::open(path)?
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    match read_bytes(path, max_bytes) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => bail!(
            "{} is larger than the limit of {} KiB; is it the right file?",
            path.display(),
            max_bytes >> 10
        ),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Creates the file that will become `path`, and its folder.
pub fn draft_for(path: &Path) -> Result<NamedTempFile> {
    let folder = folder_of(path);
    fs::create_dir_all(folder)
        .and_then(|()| {
            tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o644))
                .tempfile_in(folder)
        })
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// Runs `change`, which gives `path` its new content in one step, and makes that last.
fn commit(path: &Path, change: impl FnOnce() -> io::Result<()>) -> Result<()> {
    #[cfg(test)]
    power_cut::count_down();
    change()
        .and_then(|()| File::open(folder_of(path))?.sync_all())
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_atomically(path: &Path, content: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut draft = draft_for(path)?;
    commit(path, || {
        draft.write_all(content.as_ref())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(path).map(drop)?)
    })
}

pub fn update_copy(copy: &Path, original: &Path) -> Result<()> {
    let content =
        fs::read(original).with_context(|| format!("cannot read {}", original.display()))?;
    if fs::read(copy).is_ok_and(|present| present == content) {
        return Ok(());
    }
    write_atomically(copy, &content)
}

pub fn link_atomically(link: &Path, target: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|present| present == target) {
        return Ok(());
    }
    let folder = folder_of(link);
    commit(link, || {
        fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().make_in(folder, |draft| symlink(target, draft))?;
        Ok(draft.persist(link)?)
    })
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    if from == to {
        return Ok(());
    }
    commit(to, || fs::rename(from, to))
}

pub fn remove(path: &Path) -> Result<()> {
    commit(path, || fs::remove_file(path))
}

/// Waits for an exclusive lock, which lasts until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    // Private, because whoever can open the file can hold the lock.
    let file = fs::create_dir_all(folder_of(path))
        .and_then(|()| {
            File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(path)
        })
        .with_context(|| format!("cannot open {}; run as root", path.display()))?;
    rustix::fs::flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// File systems, swap, LVM and RAID all claim their disk, in whichever mount namespace, and the
/// kernel then refuses O_EXCL.
pub fn is_claimed(disk: &Path) -> io::Result<bool> {
    let flags = libc::O_EXCL | libc::O_NONBLOCK;
    match File::options().read(true).custom_flags(flags).open(disk) {
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(true),
        opened => opened.map(|_| false),
    }
}

/// Lets a test cut the power before any chosen change to the disk.
#[cfg(test)]
pub mod power_cut {
    use std::cell::Cell;

    pub struct PowerCut;

    thread_local!(pub static CHANGES_LEFT: Cell<Option<usize>> = const { Cell::new(None) });

    pub fn count_down() {
        if let Some(left) = CHANGES_LEFT.get() {
            CHANGES_LEFT.set(left.checked_sub(1));
            if left == 0 {
                std::panic::resume_unwind(Box::new(PowerCut));
            }
        }
    }
}
