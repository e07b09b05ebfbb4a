//! The runtime of a CPU's fair server, in debugfs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use anyhow::Result;
use takt_model::cpu_set::CpuSet;

use crate::{Machine, sched};

pub fn runtime_file(cpu: u32) -> String {
    format!("/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime")
}

/// Linux 6.12 stops the server even when it is not running, and then warns of its own
/// bookkeeping. An ordinary thread that waits on that CPU meanwhile keeps it running.
pub fn write_runtime(machine: &Machine, cpu: u32, value: &str) -> Result<()> {
    let write = || machine.write(runtime_file(cpu), value);
    if !machine.is_live() {
        return write();
    }
    let is_done = &AtomicBool::new(false);
    let (announce, announced) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = announce.send(
                rustix::thread::gettid()
                    .as_raw_nonzero()
                    .get()
                    .cast_unsigned(),
            );
            while !is_done.load(Ordering::Relaxed) {
                std::hint::spin_loop();
            }
        });
        let outcome = (|| {
            let tid = announced.recv()?;
            let home = sched::allowed_cpus(machine, tid)?;
            sched::set_cpus(machine, tid, &CpuSet::from_iter([cpu]))?;
            let written = write();
            sched::set_cpus(machine, tid, &home).and(written)
        })();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}
