//! All of takt that runs in a guest: the agent on vsock, the heartbeat, the clock and the EtherCAT port.

use takt_sys::paths::RELEASE_MARK;

pub mod bus_bench;
pub mod clock;
mod core_dump;
pub mod ethercat;
pub mod heartbeat;
pub mod job;
mod load;
pub mod polling;
pub mod protocol;
pub mod server;
pub mod status;
mod tools;
pub mod trace;

pub fn await_release(machine: &takt_sys::Machine) {
    while !machine.has(RELEASE_MARK) {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}
