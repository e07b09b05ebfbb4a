//! In the guest: the EtherCAT port, its master, and the benchmark of its bus.

pub mod bench;
pub mod cycle;
pub mod master;
pub mod port;

const ETHER_TYPE: u16 = 0x88a4;
