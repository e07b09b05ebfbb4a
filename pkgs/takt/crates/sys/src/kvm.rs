//! A vCPU that never runs.
//!
//! KVM patches its own code when the first vCPU with a disabled APIC appears, and again when the
//! last is gone. Each patch interrupts every CPU, and each start of a guest would cause both.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};

use crate::Machine;

// From linux/kvm.h.
const CREATE_VM: libc::Ioctl = 0xae01;
const CREATE_VCPU: libc::Ioctl = 0xae41;
const CREATE_IRQCHIP: libc::Ioctl = 0xae60;

/// It has no memory and no thread, and keeps its virtual machine alive.
pub fn idle_vcpu(machine: &Machine) -> Result<OwnedFd> {
    let attempt = || {
        let vm = create(&File::open(machine.path("/dev/kvm"))?, CREATE_VM)?;
        request(&vm, CREATE_IRQCHIP)?;
        create(&vm, CREATE_VCPU)
    };
    attempt().context("cannot hold an idle vCPU, so a guest's start will interrupt the others")
}

#[allow(unsafe_code)]
fn request(file: &impl AsRawFd, request: libc::Ioctl) -> io::Result<libc::c_int> {
    // SAFETY: the three requests take a number, and touch none of this program's memory.
    match unsafe { libc::ioctl(file.as_raw_fd(), request, 0_u64) } {
        ..0 => Err(io::Error::last_os_error()),
        answer => Ok(answer),
    }
}

#[allow(unsafe_code)]
fn create(parent: &impl AsRawFd, what: libc::Ioctl) -> io::Result<OwnedFd> {
    let descriptor = request(parent, what)?;
    // SAFETY: these requests return a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
