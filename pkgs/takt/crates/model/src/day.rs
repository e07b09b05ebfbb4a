//! What the events of a plant's day cost the measured vCPUs, as a run stores it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventRecord {
    pub name: String,
    /// False if the machine lacks what the event needs, such as a firewall.
    pub applies: bool,
    /// How often it was played to its end.
    pub plays: u64,
    /// Over those plays. `None` in a run on the host, and if the trace had a gap.
    pub cost: Option<Cost>,
}

/// Over all vCPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub preemptions: u64,
    /// The threads that preempted, without their numbers.
    pub preempted_by: BTreeSet<String>,
    /// Calls from other CPUs, and devices' interrupts.
    pub interrupts: u64,
    /// In other threads and in those interrupts' handlers.
    pub taken_ns: u64,
    pub longest_gap_ns: u64,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        /// Enough to name the cause.
        const MAX_NAMES: usize = 4;
        self.preemptions = self.preemptions.saturating_add(other.preemptions);
        self.interrupts = self.interrupts.saturating_add(other.interrupts);
        self.taken_ns = self.taken_ns.saturating_add(other.taken_ns);
        self.longest_gap_ns = self.longest_gap_ns.max(other.longest_gap_ns);
        let room = MAX_NAMES.saturating_sub(self.preempted_by.len());
        let new = &other.preempted_by - &self.preempted_by;
        self.preempted_by.extend(new.into_iter().take(room));
    }
}

/// The events that a run would have played, had it lasted longer.
pub fn unplayed(day: &[EventRecord]) -> Vec<&str> {
    let left = day.iter().filter(|it| it.applies && it.plays == 0);
    left.map(|it| it.name.as_str()).collect()
}

pub fn is_whole(day: &[EventRecord]) -> bool {
    !day.is_empty() && unplayed(day).is_empty()
}
