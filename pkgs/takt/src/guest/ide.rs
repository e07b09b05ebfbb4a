//! Turning on the IDE channels of the machine `pc`, which is a firmware's job.
//!
//! OVMF leaves them off when it starts a kernel directly, and Linux then finds no disk.

use anyhow::{Result, ensure};
use serde_json::json;
use takt_sys::qmp::Qmp;

const CONFIG_ADDRESS_PORT: u16 = 0xcf8;
const CONFIG_DATA_PORT: u16 = 0xcfc;
/// The configuration space of 00:01.1, where QEMU puts the PIIX3's controller.
const CONTROLLER: u32 = 0x8000_0900;
const PIIX3_IDE_ID: u32 = 0x7010_8086;
const TIMING_REGISTERS: u32 = 0x40;
const DECODE_BOTH_CHANNELS: u32 = 0x8000_8000;

/// For a paused guest that has not run yet. One without that controller is left alone.
pub(crate) fn enable_channels(qmp: &mut Qmp) -> Result<()> {
    if holds(qmp, CONTROLLER, PIIX3_IDE_ID)? {
        write_port(qmp, CONFIG_ADDRESS_PORT, CONTROLLER | TIMING_REGISTERS)?;
        write_port(qmp, CONFIG_DATA_PORT, DECODE_BOTH_CHANNELS)?;
        ensure!(
            holds(qmp, CONTROLLER | TIMING_REGISTERS, DECODE_BOTH_CHANNELS)?,
            "QEMU did not turn the IDE channels on"
        );
    }
    Ok(())
}

fn holds(qmp: &mut Qmp, register: u32, value: u32) -> Result<bool> {
    write_port(qmp, CONFIG_ADDRESS_PORT, register)?;
    let answer = monitor(qmp, &format!("i /w {CONFIG_DATA_PORT:#x}"))?;
    Ok(answer.trim_end().ends_with(&format!("= {value:#010x}")))
}

fn write_port(qmp: &mut Qmp, port: u16, value: u32) -> Result<()> {
    monitor(qmp, &format!("o /w {port:#x} {value:#x}")).map(drop)
}

/// QMP itself has no command for ports.
fn monitor(qmp: &mut Qmp, line: &str) -> Result<String> {
    let answer = qmp.execute_with("human-monitor-command", json!({ "command-line": line }))?;
    Ok(answer.as_str().unwrap_or_default().to_owned())
}
