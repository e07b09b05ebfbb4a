//! Watchdog timers, by their names in sysfs, such as `watchdog0`.

use anyhow::Result;

use crate::Machine;

pub const FOLDER: &str = "/sys/class/watchdog";
/// From linux/watchdog.h: such a timer only raises an alert, as Intel AMT's does.
const WDIOF_ALARMONLY: u32 = 0x0400;

pub fn identity(machine: &Machine, name: &str) -> Result<String> {
    machine.read(format!("{FOLDER}/{name}/identity"))
}

/// Whether it resets a machine whose kernel hangs.
pub fn can_reset(machine: &Machine, name: &str) -> Result<bool> {
    let options = machine.read(format!("{FOLDER}/{name}/options"))?;
    let options = u32::from_str_radix(options.trim_start_matches("0x"), 16)?;
    Ok(options & WDIOF_ALARMONLY == 0 && identity(machine, name)? != "Software Watchdog")
}

/// All that [`can_reset`].
pub fn resetting(machine: &Machine) -> Result<Vec<String>> {
    // The folder comes with the first driver. /sys/class/mem shows that the tree is whole.
    let names = match machine.list(FOLDER) {
        Err(error) if crate::is_absent(&error) && machine.has("/sys/class/mem") => Vec::new(),
        names => names?,
    };
    let keep = |name: String| can_reset(machine, &name).map(|can| can.then_some(name));
    (names.into_iter().filter_map(|it| keep(it).transpose())).collect()
}
