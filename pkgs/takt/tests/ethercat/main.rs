//! The EtherCAT port and its benchmark, as far as they need no card. The rest is in
//! checks/scenarios/ethercat.py.

mod cycle;
mod port;
mod runs;
