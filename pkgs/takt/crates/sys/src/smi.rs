//! The count of system management interrupts, in which the firmware stops every CPU.
//! Only Intel's processors keep one.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use takt_model::plan::{Plan, Vendor};

use crate::Machine;

const MSR_SMI_COUNT: u64 = 0x34;

pub struct SmiCounter(File);

impl SmiCounter {
    pub fn open(machine: &Machine, cpu: u32) -> Result<Self> {
        let path = format!("/dev/cpu/{cpu}/msr");
        let file = File::open(machine.path(&path));
        file.map(Self)
            .with_context(|| format!("cannot open {path}; run 'modprobe msr' as root"))
    }

    /// Since reset, wrapping around. From another CPU, this interrupts the counter's own.
    pub fn read(&self) -> Result<u32> {
        let mut register = [0; 8];
        (self.0.read_exact_at(&mut register, MSR_SMI_COUNT))
            .context("this processor has no SMI counter")?;
        // The upper half is reserved.
        Ok(u64::from_le_bytes(register) as u32)
    }
}

/// An SMI stops all CPUs, so a housekeeping CPU's count will do. `None` on AMD.
pub fn count(machine: &Machine, plan: &Plan) -> Result<Option<u32>> {
    let cpu = (plan.boot.housekeeping_cpus.first()).context("no housekeeping CPU")?;
    let read = || SmiCounter::open(machine, cpu)?.read();
    (plan.boot.vendor == Vendor::Intel).then(read).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_low_half_of_register_0x34() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["sys", "dev/cpu/3"] {
            std::fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let registers = [&[9; 0x34][..], &[7, 1, 0, 0, 9, 9, 9, 9]].concat();
        std::fs::write(root.path().join("dev/cpu/3/msr"), registers).unwrap();
        let machine = Machine::at(root.path()).unwrap();
        assert_eq!(SmiCounter::open(&machine, 3).unwrap().read().unwrap(), 263);
        assert!(SmiCounter::open(&machine, 2).is_err());
    }
}
