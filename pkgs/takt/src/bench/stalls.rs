//! The SMIs and the throttling for heat during a run. Reading them disturbs no isolated CPU.

use takt_model::plan::Plan;
use takt_model::run::{Stalls, VcpuRun};
use takt_sys::{Machine, smi};

pub struct StallCounters<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    smis: Option<u32>,
    /// Each counter's file, with its value at the start.
    throttlings: Vec<(String, Option<u64>)>,
}

fn count_in(machine: &Machine, file: &str) -> Option<u64> {
    machine.read(file).ok()?.parse().ok()
}

impl<'a> StallCounters<'a> {
    pub fn start(machine: &'a Machine, plan: &'a Plan, measured: &[VcpuRun]) -> Self {
        let files = measured.iter().flat_map(|it| {
            let folder = format!(
                "/sys/devices/system/cpu/cpu{}/thermal_throttle",
                it.host_cpu
            );
            ["core", "package"].map(|part| format!("{folder}/{part}_throttle_count"))
        });
        let with_count = |file: String| (file.clone(), count_in(machine, &file));
        Self {
            machine,
            plan,
            smis: smi::count(machine, plan).ok().flatten(),
            throttlings: files.map(with_count).collect(),
        }
    }

    pub fn so_far(&self) -> Stalls {
        let smis = smi::count(self.machine, self.plan).ok().flatten();
        let rise = |(file, before): &(String, Option<u64>)| {
            count_in(self.machine, file)?.checked_sub((*before)?)
        };
        Stalls {
            smis: (smis.zip(self.smis)).map(|(now, before)| now.wrapping_sub(before).into()),
            // Each CPU counts its package's, so a sum would count one event several times.
            throttlings: self.throttlings.iter().filter_map(rise).max(),
        }
    }
}
