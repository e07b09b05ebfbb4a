//! What acts on the running appliance.

pub(crate) mod apply;
pub(crate) mod benchmark;
pub mod control;
pub(crate) mod interlock;
pub mod pin;
pub mod prepare;
pub mod provide;
pub mod release;
pub(crate) mod serve;
pub(crate) mod signals;
pub mod status;
pub(crate) mod stop;
pub mod switch;
pub(crate) mod tracing;
pub mod update;
pub(crate) mod watch;
