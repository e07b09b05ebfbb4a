//! Bounded reads, and writes that a power cut cannot tear.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{FallocateFlags, FlockOperation};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::text;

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
        Ok(bytes) => Ok(text::decode(&bytes).into_owned()),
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
pub fn temporary_file_for(path: &Path) -> Result<NamedTempFile> {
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
    #[cfg(feature = "power-cut")]
    let change = || power_cut::before_change(path).and_then(|()| change());
    // FAT keeps a file's size and place in its folder's entry, and after a rename writes them
    // there only with the file. Until then, a power cut leaves it empty or breaks its chain.
    // The same goes for a folder.
    let sync_file = |()| match path
        .symlink_metadata()
        .is_ok_and(|it| it.is_file() || it.is_dir())
    {
        true => File::open(path)?.sync_all(),
        false => Ok(()),
    };
    change()
        .and_then(sync_file)
        .and_then(|()| File::open(folder_of(path))?.sync_all())
        .with_context(|| format!("cannot write {}", path.display()))
}

/// For what only root may read. Folders above it that are missing become private too.
pub fn make_private_folder(folder: &Path) -> Result<()> {
    (fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder))
    .with_context(|| format!("cannot make {}", folder.display()))
}

pub fn write_atomically(path: &Path, content: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut temporary = temporary_file_for(path)?;
    commit(path, || {
        temporary.write_all(content.as_ref())?;
        temporary.as_file().sync_all()?;
        Ok(temporary.persist(path).map(drop)?)
    })
}

/// Fails if `path` exists, also if it came only just now.
pub fn write_new(path: &Path, content: &[u8]) -> Result<()> {
    let mut temporary = temporary_file_for(path)?;
    commit(path, || {
        temporary.write_all(content)?;
        temporary.as_file().sync_all()?;
        Ok(temporary.persist_noclobber(path).map(drop)?)
    })
}

/// A file that takes this much room, with nothing in it.
pub(crate) fn allocate(path: &Path, size_bytes: u64) -> Result<()> {
    let temporary = temporary_file_for(path)?;
    commit(path, || {
        rustix::fs::fallocate(&temporary, FallocateFlags::empty(), 0, size_bytes)?;
        temporary.as_file().sync_all()?;
        Ok(temporary.persist(path).map(drop)?)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Compare {
    /// Reading a kernel would churn the cache that a running guest shares.
    Sizes,
    Bytes,
}

/// Whether the file at `copy` has all of `original` at its start.
pub(crate) fn begins_with(copy: &Path, original: &Path, compare: Compare) -> io::Result<bool> {
    Ok(copy.metadata()?.len() >= original.metadata()?.len()
        && (compare == Compare::Sizes || fs::read(copy)?.starts_with(&fs::read(original)?)))
}

pub(crate) fn update_copy(copy: &Path, original: &Path) -> Result<()> {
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
        let temporary =
            tempfile::Builder::new().make_in(folder, |temporary| symlink(target, temporary))?;
        Ok(temporary.persist(link)?)
    })
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    if from == to {
        return Ok(());
    }
    commit(to, || fs::rename(from, to))
}

/// `prefix` with the lowest number that `folder` does not have yet.
pub fn free_name(folder: &Path, prefix: &str) -> PathBuf {
    let mut names = (1_u64..).map(|number| folder.join(format!("{prefix}{number}")));
    names.find(|it| !it.exists()).expect("a folder is finite")
}

pub fn remove(path: &Path) -> Result<()> {
    #[cfg(feature = "power-cut")]
    power_cut::IS_REMOVAL.set(true);
    commit(path, || fs::remove_file(path))
}

/// Private, because whoever can open the file can hold its lock.
fn open_lock(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.create(true).append(true).mode(0o600);
    (fs::create_dir_all(folder_of(path)).and_then(|()| options.open(path)))
        .with_context(|| format!("cannot open {}; run as root", path.display()))
}

/// Waits for an exclusive lock, which lasts until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    rustix::fs::flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// `None` if another has the lock.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    try_lock_open(open_lock(path)?)
}

/// The same for a file that must not be made.
pub fn try_lock_open(file: File) -> Result<Option<File>> {
    match rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN) => Ok(None),
        locked => Ok(locked.map(|()| Some(file))?),
    }
}

/// Two who ask at once do not see each other.
pub fn is_locked(path: &Path) -> bool {
    let share = |file| rustix::fs::flock(file, FlockOperation::NonBlockingLockShared);
    File::open(path).is_ok_and(|file| share(file) == Err(Errno::AGAIN))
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

/// Lets a test cut the power before any chosen change to the disk, or fail the change.
#[cfg(feature = "power-cut")]
pub mod power_cut {
    use std::cell::{Cell, RefCell};
    use std::io;
    use std::path::Path;

    pub struct PowerCut;
    /// Gets the path, and whether the change is its removal.
    pub type Refusal = Box<dyn FnMut(&Path, bool) -> io::Result<()>>;

    thread_local! {
        pub static CHANGES_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
        pub static REFUSAL: RefCell<Option<Refusal>> = const { RefCell::new(None) };
        pub(super) static IS_REMOVAL: Cell<bool> = const { Cell::new(false) };
    }

    pub(super) fn before_change(path: &Path) -> io::Result<()> {
        let is_removal = IS_REMOVAL.take();
        if let Some(left) = CHANGES_LEFT.get() {
            CHANGES_LEFT.set(left.checked_sub(1));
            if left == 0 {
                std::panic::resume_unwind(Box::new(PowerCut));
            }
        }
        REFUSAL.with_borrow_mut(|it| it.as_mut().map_or(Ok(()), |ask| ask(path, is_removal)))
    }
}
