//! Memory that is shared with an untrusted process. All of the channel's `unsafe` is here.
//!
//! Two things make it sound. It is only ever seen as atomics, so the peer's writes are no data
//! race. And it is a memfd that is sealed against shrinking, or the kernel's, so no access can raise SIGBUS.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use rustix::fs::{self, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::layout::WORD_BYTES;
use crate::ring::Words;

/// Zeroed memory whose size nobody can change.
pub fn create(name: &str, bytes: usize) -> Result<OwnedFd> {
    let create = || {
        let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, bytes as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        rustix::io::Result::Ok(file)
    };
    create().with_context(|| format!("cannot make {bytes} bytes of shared memory"))
}

pub struct Memory {
    start: NonNull<AtomicU32>,
    bytes: usize,
}

// SAFETY: it owns its mapping, which belongs to no thread.
unsafe impl Send for Memory {}
// SAFETY: it hands out nothing but atomics.
unsafe impl Sync for Memory {}

impl Memory {
    /// Refuses a file that its sender could take away from under the mapping.
    pub fn map(file: impl AsFd, bytes: usize) -> Result<Self> {
        let is_sealed = fs::fcntl_get_seals(&file).is_ok_and(|it| it.contains(SealFlags::SHRINK));
        // A hole in huge pages raises SIGBUS when none is free.
        let has_small_pages = fs::fstatfs(&file)?.f_type == libc::TMPFS_MAGIC;
        ensure!(
            is_sealed && has_small_pages,
            "the channel's memory is not a sealed memfd; restart the guest"
        );
        ensure!(
            fs::fstat(&file)?.st_size as u64 >= bytes as u64,
            "the channel's memory is smaller than {bytes} bytes; restart the guest"
        );
        Self::map_whole(file, bytes)
    }

    /// In a guest: the memory of a PCI device, through its file in sysfs.
    pub fn map_device(path: &Path, bytes: usize) -> Result<Self> {
        let file = fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
            .with_context(|| format!("cannot open {}", path.display()))?;
        // There the kernel refuses a mapping that is longer than the device's memory.
        ensure!(
            fs::fstatfs(&file)?.f_type == libc::SYSFS_MAGIC,
            "{} is no device",
            path.display()
        );
        Self::map_whole(file, bytes)
    }

    /// The ring of a packet socket, which the kernel keeps whole for as long as it is mapped.
    pub fn map_ring(socket: impl AsFd, bytes: usize) -> Result<Self> {
        let family = rustix::net::sockopt::socket_domain(&socket)?;
        ensure!(
            family == rustix::net::AddressFamily::PACKET,
            "it is no packet socket"
        );
        Self::map_whole(socket, bytes)
    }

    fn map_whole(file: impl AsFd, bytes: usize) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::SHARED | MapFlags::POPULATE;
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let start = unsafe { mm::mmap(ptr::null_mut(), bytes, access, flags, &file, 0) }
            .context("cannot map the channel's memory")?;
        let start = NonNull::new(start.cast()).context("the channel's memory is at address 0")?;
        Ok(Self { start, bytes })
    }

    #[inline]
    fn words(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is backed for its
        // whole length for good. Every bit pattern is an `AtomicU32`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.bytes / WORD_BYTES) }
    }
}

impl Words for Memory {
    #[inline]
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.words()[at].load(order)
    }

    #[inline]
    fn store(&self, at: usize, value: u32, order: Ordering) {
        self.words()[at].store(value, order);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` mapped, and no borrow of it outlives `self`.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
