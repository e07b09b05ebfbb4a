//! When the firmware took the CPUs. No trace shows that, but Intel's CPUs count it.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use takt_agent::trace::protocol::monotonic_ns;
use takt_sys::Machine;
use takt_sys::smi::SmiCounter;

/// Far more than can come between a late sample and its news.
const MAX_RISES: usize = 1000;

pub(super) struct SmiWatch {
    counter: SmiCounter,
    count: u32,
    read_ns: u64,
    /// Between which two readings the count rose, and by how much.
    rises: VecDeque<(Range<u64>, u32)>,
}

impl SmiWatch {
    /// An SMI stops all CPUs, so `cpu` can be one that a reading does not disturb.
    pub(super) fn start(machine: &Machine, cpu: u32) -> Result<Self> {
        let counter = SmiCounter::open(machine, cpu)?;
        Ok(Self {
            read_ns: monotonic_ns(),
            count: counter.read()?,
            counter,
            rises: VecDeque::new(),
        })
    }

    pub(super) fn look(&mut self) {
        let before_ns = monotonic_ns();
        let Ok(count) = self.counter.read() else {
            return;
        };
        if count != self.count {
            self.rises.truncate(MAX_RISES);
            let span = self.read_ns..monotonic_ns();
            self.rises
                .push_front((span, count.wrapping_sub(self.count)));
        }
        (self.count, self.read_ns) = (count, before_ns);
    }

    /// The SMIs that may have come within `span`.
    pub(crate) fn count_near(&self, span: &Range<u64>) -> u64 {
        let overlaps = |it: &Range<u64>| it.start <= span.end && span.start <= it.end;
        let near = self.rises.iter().filter(|(it, _)| overlaps(it));
        near.map(|(_, rise)| u64::from(*rise)).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn counts_only_the_smis_near_a_span() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["sys", "dev/cpu/0"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let machine = Machine::at(root.path()).unwrap();
        let complaint = || SmiWatch::start(&machine, 0).err().unwrap().to_string();
        assert!(complaint().contains("modprobe msr"));

        let registers = File::create(root.path().join("dev/cpu/0/msr")).unwrap();
        assert!(complaint().contains("no SMI counter"));
        let set = |count: u64| registers.write_all_at(&count.to_le_bytes(), 0x34).unwrap();
        set(40);
        let mut watch = SmiWatch::start(&machine, 0).unwrap();
        let during = monotonic_ns();
        set(42);
        watch.look();
        watch.look();
        let after = monotonic_ns();
        watch.look();
        assert_eq!(watch.count_near(&(during..during)), 2);
        assert_eq!(watch.count_near(&(after..after)), 0);
    }
}
