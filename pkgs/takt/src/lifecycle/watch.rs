//! Looking after what changes while guests run: interrupts come and go with drivers, links
//! and guests, and no event announces them. Threads can starve behind a vCPU, and USB devices
//! are plugged in.

use std::collections::BTreeSet;
use std::time::Duration;

use takt_model::text::printable;
use takt_sys::Machine;
use takt_sys::state::RunState;

use crate::guest::usb;
use crate::tune::placement;
use crate::tune::watch_loop::WatchLoop;

const PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn watch(machine: &Machine) -> ! {
    let mut known_troubles = BTreeSet::new();
    let mut watch_loop = WatchLoop::default();
    loop {
        // Read anew, since a switch or a guest's restart changes it.
        let errors = match RunState::of(machine).require_active_plan() {
            Ok(plan) => {
                // First, because it frees the threads that the placement might wait for.
                let mut errors = watch_loop.pass(machine, &plan);
                errors.extend(placement::place_irqs(machine, &plan));
                errors.extend(usb::hand_over(machine, &plan).err());
                errors
            }
            Err(error) => vec![error],
        };
        let troubles: BTreeSet<_> = errors.iter().map(|error| format!("{error:#}")).collect();
        for trouble in troubles.difference(&known_troubles) {
            eprintln!("takt: warning: {}", printable(trouble));
        }
        known_troubles = troubles;
        std::thread::sleep(PAUSE);
    }
}
