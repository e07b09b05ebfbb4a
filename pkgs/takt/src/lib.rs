//! Everything takt does on a host. docs/architecture.md has the layers.

#![cfg(feature = "host")]

// These stand in for the standard macros in all modules below. Those panic if they cannot write,
// and a full disk must not end a fallback or an install half way. Unit tests keep them, to capture.
#[cfg(not(test))]
macro_rules! eprint {
    ($($words:tt)*) => { takt_sys::warning::note(&format!($($words)*)) };
}
#[cfg(not(test))]
macro_rules! eprintln {
    ($($words:tt)*) => { eprint!("{}\n", format_args!($($words)*)) };
}
#[cfg(not(test))]
macro_rules! println {
    ($($words:tt)*) => {{
        let line = format!("{}\n", format_args!($($words)*));
        let _ = std::io::Write::write_all(&mut std::io::stdout(), line.as_bytes());
    }};
}

// From the top layer down: each may import only those after it. tests/layers.rs reads this list,
// and the blank lines keep rustfmt from sorting it.
pub mod cli;

pub mod lifecycle;

mod monitor;

pub mod supervise;

pub mod tour;

pub mod gate;

pub mod trace;

pub mod bench;

pub mod inspect;

pub mod install;

pub mod backup;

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
