//! The guest's clock against the host's, which ptp_kvm shows with one hypercall.

use std::fs::File;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use rustix::time::{
    ClockId, DynamicClockId, Timespec, clock_gettime, clock_gettime_dynamic, clock_settime,
};

const HOST_CLOCK: &str = "/dev/ptp_kvm";
/// A reading that was interrupted is off by up to half of that time, so the quickest counts.
const READINGS: usize = 3;
const NS_PER_S: i128 = 1_000_000_000;

fn ns(time: Timespec) -> i128 {
    i128::from(time.tv_sec) * NS_PER_S + i128::from(time.tv_nsec)
}

fn now_ns() -> i128 {
    ns(clock_gettime(ClockId::Realtime))
}

/// How far this guest's clock is ahead.
pub(crate) fn offset_ns() -> Result<i128> {
    let device = File::open(HOST_CLOCK).with_context(|| {
        format!(
            "cannot open {HOST_CLOCK}; the guest needs ptp_kvm, and the host its TSC as its clock"
        )
    })?;
    let mut quickest = (i128::MAX, 0);
    for _ in 0..READINGS {
        let before = now_ns();
        let host = ns(clock_gettime_dynamic(DynamicClockId::Dynamic(
            device.as_fd(),
        ))?);
        let after = now_ns();
        quickest = quickest.min((after - before, before.midpoint(after) - host));
    }
    Ok(quickest.1)
}

/// Only while nothing controls: a step moves every timer that runs on this clock.
pub fn step_to_host() -> Result<()> {
    let offset_ns = offset_ns()?;
    let right_ns = now_ns() - offset_ns;
    let time = Timespec {
        tv_sec: right_ns.div_euclid(NS_PER_S).try_into()?,
        tv_nsec: right_ns.rem_euclid(NS_PER_S).try_into()?,
    };
    clock_settime(ClockId::Realtime, time).context("cannot set the guest's clock")
}
