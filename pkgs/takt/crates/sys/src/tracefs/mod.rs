//! The kernel's tracing, and trace-cmd.

pub mod event;
pub mod instance;
pub mod trace_cmd;
