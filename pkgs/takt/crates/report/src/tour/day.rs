//! What one plant's day cost a guest.

use serde::Serialize;
use takt_model::day::{Cost, EventRecord};

/// An event that was played several times counts with its mean, but for the longest gap.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DayCost {
    pub preemptions: f64,
    pub interrupts: f64,
    pub taken_us: f64,
    pub longest_gap_us: f64,
}

impl DayCost {
    /// `None` unless the whole day was played and traced.
    pub(super) fn of(day: &[EventRecord]) -> Option<Self> {
        let events = day.iter().filter(|it| it.applies);
        let costs = events.map(|it| it.cost.as_ref().zip(Some(it.plays).filter(|it| *it > 0)));
        let costs: Vec<_> = costs.collect::<Option<_>>()?;
        let sum = |figure: fn(&Cost) -> u64| -> f64 {
            let means = (costs.iter()).map(|(cost, plays)| figure(cost) as f64 / *plays as f64);
            means.sum()
        };
        Some(Self {
            preemptions: sum(|it| it.preemptions),
            interrupts: sum(|it| it.interrupts),
            taken_us: sum(|it| it.taken_ns) / 1000.0,
            longest_gap_us: costs.iter().map(|it| it.0.longest_gap_ns).max()? as f64 / 1000.0,
        })
    }
}
