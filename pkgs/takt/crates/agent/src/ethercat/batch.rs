//! The cycle's events, gathered into one message to the host.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use takt_model::bus::Tally;

use super::cycle::Event;

/// What has happened since the last one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub round_trips_ns: Vec<u64>,
    pub lost: u64,
    pub missed: u64,
    pub tally: Tally,
}

impl Batch {
    pub fn add(&mut self, event: Event) {
        let ns = |time: Duration| time.as_nanos() as u64;
        let mut tally = Tally::default();
        match event {
            Event::Sent { jitter, missed } => {
                self.missed += missed;
                (tally.max_jitter_ns, tally.jitter_sum_ns) = (ns(jitter), ns(jitter));
            }
            Event::Answered {
                round_trip,
                slaves,
                is_late,
            } => {
                self.round_trips_ns.push(ns(round_trip));
                (tally.fewest_slaves, tally.most_slaves) = (Some(slaves), Some(slaves));
                tally.late = is_late.into();
            }
            Event::Lost => self.lost += 1,
        }
        self.tally.add(tally);
    }
}
