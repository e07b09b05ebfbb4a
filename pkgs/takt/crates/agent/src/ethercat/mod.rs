//! In the guest: the EtherCAT port, its master, and the cycle that measures its bus.

pub mod batch;
pub mod cycle;
pub mod master;
pub mod port;
pub(crate) mod ring;

pub(crate) const ETHER_TYPE: u16 = 0x88a4;
