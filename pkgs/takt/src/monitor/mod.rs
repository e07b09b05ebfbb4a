//! Looking after a machine that is in service: its metrics, its disk, and a file for support.

pub(crate) mod bundle;
mod exposition;
mod guests;
mod health;
pub(crate) mod metrics;
mod runs;
mod sensors;
pub(crate) mod storage;
mod system;
