//! Everything takt does on a host. docs/architecture.md has the layers.

#![cfg(feature = "host")]

// From the top layer down: each may import only those after it. tests/layers.rs reads this list,
// and the blank lines keep rustfmt from sorting it.
pub mod cli;

pub mod lifecycle;

mod monitor;

pub mod tour;

pub mod gate;

pub mod trace;

pub mod bench;

pub mod inspect;

pub mod install;

pub mod audit;

pub mod tune;

pub mod guest;

pub use takt_model as model;

/// The shared-memory link between a guest and the host. A host program needs only its `Link`.
pub mod channel {
    pub use takt_channel::*;

    pub use crate::bench::exchange::irq as irq_run;
}

/// The host's side of the servo controller in pkgs/takt-robot.
pub mod robot {
    pub use takt_channel::robot::*;

    pub use crate::bench::exchange::command as timing;
}
