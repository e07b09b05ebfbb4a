//! Makes a guest's shared memory, and hands it to QEMU and to one host program at a time.
//!
//! QEMU cannot connect to a second server, so this one runs inside the guest's service and lives
//! as long as that QEMU. No message passes through it.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use crate::layout::{self, Geometry};
use crate::memory::{self, Memory};
use crate::passing::{self, HEALTH, has_hung_up};
pub use crate::passing::{DOORBELL, RINGS, socket_of};
use crate::{health, irq, ring};

const IVSHMEM_PROTOCOL: i64 = 0;
const IVSHMEM_GUEST_ID: i64 = 0;
const IVSHMEM_MEMORY: i64 = -1;

fn listen(path: &Path, mode: u32) -> Result<UnixListener> {
    let listen = || {
        // The last start's.
        let _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        listener.set_nonblocking(true).map(|()| listener)
    };
    listen().with_context(|| format!("cannot listen on {}", path.display()))
}

struct Device {
    version: u32,
    geometry: Geometry,
    memory: OwnedFd,
    bell: OwnedFd,
    qemu_door: UnixListener,
    qemu: Option<UnixStream>,
    host_door: UnixListener,
    host: Option<UnixStream>,
}

impl Device {
    fn new(folder: &Path, name: &str, geometry: Geometry) -> Result<Self> {
        let (version, bytes) = match name {
            RINGS => (layout::VERSION, geometry.memory_bytes()),
            HEALTH => (health::VERSION, health::MEMORY_BYTES),
            _ => (irq::VERSION, irq::MEMORY_BYTES),
        };
        let memory = memory::create(&format!("takt-{name}"), bytes)?;
        let words = Memory::map(&memory, bytes)?;
        match name {
            RINGS => ring::write_header(&words, geometry),
            HEALTH => health::write_header(&words),
            _ => irq::write_header(&words),
        }
        Ok(Self {
            version,
            geometry,
            memory,
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            qemu_door: listen(&folder.join(format!("{name}-qemu.sock")), 0o600)?,
            qemu: None,
            // The folder's group decides who gets here.
            host_door: listen(&socket_of(folder, name), 0o666)?,
            host: None,
        })
    }

    fn greet_qemu(&self, qemu: &UnixStream) -> io::Result<()> {
        passing::send(qemu, IVSHMEM_PROTOCOL, None)?;
        passing::send(qemu, IVSHMEM_GUEST_ID, None)?;
        passing::send(qemu, IVSHMEM_MEMORY, Some(self.memory.as_fd()))?;
        // Its own id with a file is its one interrupt. It learns of no peer, so it can ring nobody.
        passing::send(qemu, IVSHMEM_GUEST_ID, Some(self.bell.as_fd()))
    }

    fn greet_host(&self, host: &UnixStream) -> io::Result<()> {
        let [.., slots, max_message_bytes] = self.geometry.header();
        passing::send(host, self.version.into(), None)?;
        passing::send(host, slots.into(), Some(self.memory.as_fd()))?;
        passing::send(host, max_message_bytes.into(), Some(self.bell.as_fd()))
    }

    fn admit(&mut self) {
        if let Ok((qemu, _)) = self.qemu_door.accept()
            && self.qemu.is_none()
            && self.greet_qemu(&qemu).is_ok()
        {
            self.qemu = Some(qemu);
        }
        let caller = self.host_door.accept();
        // After the call, so that a program that follows another closely finds the channel free.
        self.host.take_if(|host| has_hung_up(&*host));
        if let Ok((host, _)) = caller {
            if self.host.is_some() {
                let _ = passing::send(&host, passing::TAKEN, None);
            } else if self.greet_host(&host).is_ok() {
                self.host = Some(host);
            }
        }
    }
}

fn serve(mut devices: Vec<Device>, stop: impl AsFd) -> io::Result<()> {
    loop {
        let mut awaited = vec![stop.as_fd()];
        for device in &devices {
            awaited.extend([&device.qemu_door, &device.host_door].map(AsFd::as_fd));
            awaited.extend(device.qemu.iter().chain(&device.host).map(AsFd::as_fd));
        }
        let readable = |file| PollFd::from_borrowed_fd(file, PollFlags::IN);
        let mut awaited: Vec<_> = awaited.into_iter().map(readable).collect();
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
        if has_hung_up(&stop) || devices.iter().flat_map(|it| &it.qemu).any(has_hung_up) {
            return Ok(());
        }
        devices.iter_mut().for_each(Device::admit);
    }
}

/// Serves until QEMU ends, or until it is dropped. Without a QEMU, it lets a guest's program and
/// a host's be tested on one machine.
pub struct Server {
    folder: PathBuf,
    memory_paths: Vec<PathBuf>,
    stop: Option<PipeWriter>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Server {
    pub fn start(folder: &Path, geometry: Geometry) -> Result<Self> {
        Self::of_devices(folder, &[RINGS, DOORBELL], geometry)
    }

    /// Serves the memory of [`health`] instead. Its path is for `takt_health_open`.
    pub fn for_health(folder: &Path) -> Result<Self> {
        Self::of_devices(folder, &[HEALTH], Geometry::new(1, 1)?)
    }

    fn of_devices(folder: &Path, names: &[&str], geometry: Geometry) -> Result<Self> {
        let devices = names.iter().map(|name| Device::new(folder, name, geometry));
        let devices = devices.collect::<Result<Vec<_>>>()?;
        let pid = std::process::id();
        let path_of = |it: &Device| format!("/proc/{pid}/fd/{}", it.memory.as_raw_fd()).into();
        let (stopped, stop) = io::pipe()?;
        Ok(Self {
            folder: folder.to_owned(),
            memory_paths: devices.iter().map(path_of).collect(),
            stop: Some(stop),
            thread: Some(thread::spawn(|| serve(devices, stopped))),
        })
    }

    /// For [`crate::Link::connect`].
    pub fn socket(&self) -> PathBuf {
        socket_of(&self.folder, RINGS)
    }

    /// For `takt_channel_open` in a program on this machine.
    pub fn memory_path(&self) -> PathBuf {
        self.memory_paths[0].clone()
    }

    pub fn wait(mut self) -> Result<()> {
        match self.thread.take().map(JoinHandle::join) {
            Some(Ok(outcome)) => outcome.context("the channel's server failed"),
            _ => Err(anyhow!("the channel's server panicked")),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop = None;
        self.thread.take().map(JoinHandle::join);
    }
}
