//! The host's side of the servo controller in pkgs/takt-robot.

pub mod angles;
pub mod arm;
pub mod poses;
pub mod protocol;
mod state;

pub use state::ArmState;
