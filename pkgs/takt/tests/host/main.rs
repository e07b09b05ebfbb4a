//! The host's side of takt, on a made-up plant PC. What needs a real kernel is in checks/scenarios/.

mod agent;
mod apply;
mod audit;
mod console;
mod delivery;
mod firmware;
mod gate;
mod guest;
mod guest_placement;
mod ordinary;
#[allow(dead_code)]
#[path = "../inspect/pc.rs"]
mod pc;
mod plant;
mod prepare;
mod provide;
mod real_pcs;
mod switch;
