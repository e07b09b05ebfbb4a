//! A guest's part in `takt trace`.

pub mod in_guest;
mod joint;
pub mod protocol;
mod sampler;
