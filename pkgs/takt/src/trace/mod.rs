//! Kernel traces: counting a guest's exits, and finding why a sample was late.

pub mod blame;
pub mod call;
pub mod diagnosis;
pub mod exits;
mod joint;
pub(crate) mod late_sample;
pub(crate) mod lines;
mod smi;
pub mod timeline;
