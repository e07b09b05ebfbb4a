//! What disturbed a system's guest, over all of its rounds.

use serde::Serialize;
use takt_model::tour::{Counts, Events, RoundResult};

/// A figure is `None` unless every round has it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rates {
    pub involuntary_switches_per_s: Option<f64>,
    pub run_queue_wait_us_per_s: Option<f64>,
    pub migrations_per_s: Option<f64>,
    pub device_interrupts_per_s: Option<f64>,
    pub ipis_per_s: Option<f64>,
    pub host_ticks_per_s: Option<f64>,
    pub exits_per_timer_cycle: Option<f64>,
    pub polling_exits_per_s: Option<f64>,
}

impl Rates {
    pub fn of(visits: &[&RoundResult]) -> Self {
        let quotient = |parts: &dyn Fn(&RoundResult) -> Option<(u64, f64)>| {
            let parts: Vec<_> = visits.iter().map(|it| parts(it)).collect::<Option<_>>()?;
            let above: f64 = parts.iter().map(|part| part.0 as f64).sum();
            let below: f64 = parts.iter().map(|part| part.1).sum();
            (below > 0.0).then(|| above / below)
        };
        let per_s = |count: fn(Counts) -> Option<u64>| {
            quotient(&|it| Some((count(it.counts?)?, it.counts?.duration_s)))
        };
        let of_events = |parts: fn(Events) -> Option<(u64, f64)>| quotient(&|it| parts(it.events?));
        Self {
            involuntary_switches_per_s: per_s(|it| it.involuntary_switches),
            run_queue_wait_us_per_s: per_s(|it| it.run_queue_wait_ns).map(|ns| ns / 1000.0),
            migrations_per_s: per_s(|it| it.migrations),
            device_interrupts_per_s: per_s(|it| it.device_interrupts),
            ipis_per_s: per_s(|it| it.ipis),
            host_ticks_per_s: of_events(|it| Some((it.host_ticks?, it.duration_s))),
            exits_per_timer_cycle: of_events(|it| Some((it.kvm_exits?, it.guest_timers? as f64))),
            polling_exits_per_s: of_events(|it| Some((it.polling_exits?, it.duration_s))),
        }
    }
}
