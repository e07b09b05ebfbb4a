//! The shared-memory link between a guest and the host. docs/internals.md has the layout, and
//! include/takt_channel.h is the guest's end. A host program needs only [`Link`].

pub mod health;
pub mod irq;
pub mod layout;
pub mod link;
pub mod memory;
mod passing;
pub mod pipe;
pub mod ring;
pub mod robot;
pub mod server;

pub use layout::Geometry;
pub use link::Link;
pub use ring::Error;

use anyhow::{Context, Result};
use takt_model::guest::{Channel, Guest};

pub const C_HEADER: &str = include_str!("../../../include/takt_channel.h");

/// takt_health.h in one piece with the header that it includes.
pub fn c_header_with_health() -> String {
    include_str!("../../../include/takt_health.h")
        .replace("#include \"takt_channel.h\"\n", C_HEADER)
}

pub fn declared<'a>(name: &str, guest: &'a Guest) -> Result<&'a Channel> {
    guest.channel.as_ref().with_context(|| {
        format!(
            "guest {name} has no channel; set takt.guests.{name}.channel.enable, \
             which takes a build machine; then switch, and run 'takt guest restart {name}'"
        )
    })
}
