//! Setting where and how a thread runs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Pid;
use takt_model::cpu_set::{CpuSet, MAX_CPUS};

use crate::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Normal,
    Fifo(u8),
    /// Any other `SCHED_*` number.
    Other(i32),
}

impl Policy {
    pub(crate) fn from_kernel(policy: i32, priority: u8) -> Self {
        match policy {
            libc::SCHED_OTHER => Self::Normal,
            libc::SCHED_FIFO => Self::Fifo(priority),
            other => Self::Other(other),
        }
    }

    /// The reverse of `Display`, for the policies that takt sets.
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once(' ') {
            None if text == "normal" => Ok(Self::Normal),
            Some(("FIFO", priority)) => Ok(Self::Fifo(priority.parse()?)),
            _ => bail!("takt does not set the policy {text:?}"),
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => write!(out, "normal"),
            Self::Fifo(priority) => write!(out, "FIFO {priority}"),
            Self::Other(libc::SCHED_DEADLINE) => write!(out, "deadline"),
            Self::Other(policy) => write!(out, "scheduling policy {policy}"),
        }
    }
}

/// A saved tree's thread ids would name unrelated threads here.
fn live_thread(machine: &Machine, tid: u32) -> Result<Pid> {
    ensure!(machine.is_live(), "cannot schedule threads of a saved tree");
    Pid::from_raw(tid.try_into()?).context("0 is not a thread id")
}

pub fn set_cpus(machine: &Machine, tid: u32, cpus: &CpuSet) -> Result<()> {
    let mut mask = rustix::thread::CpuSet::new();
    cpus.iter().for_each(|cpu| mask.set(cpu as usize));
    rustix::thread::sched_setaffinity(Some(live_thread(machine, tid)?), &mask)
        .map_err(io::Error::from)
        .with_context(|| format!("cannot move thread {tid} to CPU {cpus}"))
}

/// Asks the kernel, and so takes none of the thread's locks, as reading its `stat` would.
pub fn allowed_cpus(machine: &Machine, tid: u32) -> Result<CpuSet> {
    let mask = rustix::thread::sched_getaffinity(Some(live_thread(machine, tid)?))
        .map_err(io::Error::from)
        .with_context(|| format!("cannot ask for the CPUs of thread {tid}"))?;
    let cpus = (0..MAX_CPUS).filter(|cpu| mask.is_set(*cpu as usize));
    Ok(cpus.take(mask.count() as usize).collect())
}

/// The kernel's struct sched_attr, in its first version.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Attributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime_ns: u64,
    deadline_ns: u64,
    period_ns: u64,
}

impl Attributes {
    const SIZE: u32 = size_of::<Self>() as u32;

    /// Above every FIFO thread, for at most `runtime` in each `period`.
    pub fn budget(runtime: Duration, period: Duration) -> Self {
        Self {
            size: Self::SIZE,
            policy: libc::SCHED_DEADLINE as u32,
            // Without it, such a thread could not fork.
            flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
            runtime_ns: runtime.as_nanos() as u64,
            deadline_ns: period.as_nanos() as u64,
            period_ns: period.as_nanos() as u64,
            ..Self::default()
        }
    }

    pub fn policy(&self) -> Policy {
        Policy::from_kernel(self.policy as i32, self.priority as u8)
    }

    /// Whether any FIFO thread keeps it from running.
    pub fn is_ordinary(&self) -> bool {
        [libc::SCHED_OTHER, libc::SCHED_BATCH, libc::SCHED_IDLE].contains(&(self.policy as i32))
    }

    #[allow(unsafe_code)]
    pub fn of(machine: &Machine, tid: u32) -> Result<Self> {
        let thread = live_thread(machine, tid)?.as_raw_nonzero().get();
        let mut found = Self::default();
        // SAFETY: the kernel writes at most SIZE bytes, and every bit pattern is valid.
        let status = unsafe {
            libc::syscall(
                libc::SYS_sched_getattr,
                thread,
                &raw mut found,
                Self::SIZE,
                0,
            )
        };
        succeeded(status).with_context(|| format!("cannot ask for the policy of thread {tid}"))?;
        Ok(found)
    }

    #[allow(unsafe_code)]
    pub fn give_to(&self, machine: &Machine, tid: u32) -> Result<()> {
        let thread = live_thread(machine, tid)?.as_raw_nonzero().get();
        // SAFETY: the kernel only reads the struct, whose size field is its real size.
        let status =
            unsafe { libc::syscall(libc::SYS_sched_setattr, thread, std::ptr::from_ref(self), 0) };
        succeeded(status).with_context(|| format!("cannot set thread {tid} to {}", self.policy()))
    }
}

fn succeeded(status: libc::c_long) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// While this socket is open, other programs that ask for packet time stamps do not make
/// the kernel patch its code, which interrupts every CPU.
#[allow(unsafe_code)]
pub fn timestamping_socket() -> Result<OwnedFd> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
    let socket = socket_with(
        AddressFamily::INET,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )
    .context("cannot open a UDP socket")?;
    let on: libc::c_int = 1;
    // SAFETY: the descriptor is open, and the kernel only reads the one int.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_TIMESTAMP,
            (&raw const on).cast(),
            size_of_val(&on) as libc::socklen_t,
        )
    };
    succeeded(status.into()).context("cannot ask for packet time stamps")?;
    Ok(socket)
}

/// Threads that `tid` starts later do not inherit a real-time policy.
#[allow(unsafe_code)]
pub fn set_policy(machine: &Machine, tid: u32, policy: Policy) -> Result<()> {
    let thread = live_thread(machine, tid)?.as_raw_nonzero().get();
    let (number, priority): (libc::c_int, libc::c_int) = match policy {
        Policy::Normal => (libc::SCHED_OTHER, 0),
        Policy::Fifo(priority) => (
            libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK,
            priority.into(),
        ),
        Policy::Other(_) => bail!("takt does not set {policy}"),
    };
    // SAFETY: the kernel's struct sched_param is one int, which it only reads.
    // The C library's wrapper is of no use: musl's is a stub.
    let status = unsafe {
        libc::syscall(
            libc::SYS_sched_setscheduler,
            thread,
            number,
            &raw const priority,
        )
    };
    succeeded(status).with_context(|| format!("cannot set thread {tid} to {policy}"))
}
