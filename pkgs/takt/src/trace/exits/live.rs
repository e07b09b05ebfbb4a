//! Counting exits as they happen.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use takt_model::cpu_set::CpuSet;
use takt_sys::tracefs::instance::{CPU_EVENTS, Instance, KVM_EVENTS};
use takt_sys::{Machine, cpuinfo};

use super::{Exits, Tally};
use crate::trace::lines;

/// A small part of the time in which a busy guest fills its CPU's buffer.
const PAUSE: Duration = Duration::from_millis(10);

/// The instance's events until `is_over`, and then those that are left.
struct Listener<'a, F> {
    instance: &'a Instance,
    pipe: File,
    copy: &'a mut dyn Write,
    is_over: F,
    stopped: Option<Instant>,
}

impl<F: FnMut() -> bool> Read for Listener<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.stopped.is_none() && (self.is_over)() {
                self.instance.stop().map_err(io::Error::other)?;
                self.stopped = Some(Instant::now());
            }
            match self.pipe.read(buffer) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Ok(length @ 1..) => return self.copy.write_all(&buffer[..length]).and(Ok(length)),
                _ if self.stopped.is_some() => return Ok(0),
                _ => sleep(PAUSE),
            }
        }
    }
}

/// Counts on `cpus`, or on all, for `duration` or until `keep_going` fails. `copy` gets the trace's text.
pub fn count(
    machine: &Machine,
    cpus: Option<&CpuSet>,
    duration: Duration,
    copy: &mut dyn Write,
    keep_going: impl Fn() -> Result<()>,
) -> Result<Exits> {
    let instance = Instance::create(machine, "exits")?;
    cpus.map_or(Ok(()), |cpus| instance.limit_to(cpus))?;
    instance.enable(KVM_EVENTS)?;
    instance.enable_where_present(CPU_EVENTS)?;
    let pipe = instance.pipe()?;
    instance.start()?;
    let started = Instant::now();
    let mut interruption = None;
    let mut listener = Listener {
        instance: &instance,
        pipe,
        copy,
        is_over: || {
            interruption = keep_going().err();
            interruption.is_some() || started.elapsed() >= duration
        },
        stopped: None,
    };
    let mut tally = Tally::default();
    lines::for_each(&mut listener, |line| _ = tally.add(line))
        .context("cannot read or save the trace")?;
    let listened = listener.stopped.unwrap_or(started) - started;
    let source = cpus.map_or("all CPUs".into(), |cpus| format!("CPU {cpus}"));
    let mut exits = tally.finish(&source, Some(listened.as_secs_f64()));
    exits.emulated = cpuinfo::is_emulated(machine).ok();
    let note = interruption.map(|reason| format!("The count ended early: {reason:#}."));
    exits.notes.extend(note);
    Ok(exits)
}
