//! What takt's defaults are held to.

use serde::Serialize;

use super::System;
use super::counts::Rates;
use super::text::{figure, spread};

/// Fewer can miss a target, but not meet it.
const MIN_ROUNDS: usize = 5;

#[derive(Debug, Serialize)]
pub struct Target {
    pub measure: &'static str,
    pub target: &'static str,
    pub found: String,
    /// `None` without the evidence.
    pub is_met: Option<bool>,
}

struct CountTarget {
    measure: &'static str,
    rate: fn(&Rates) -> Option<f64>,
    target: &'static str,
    holds: fn(f64) -> bool,
}

const fn zero(measure: &'static str, rate: fn(&Rates) -> Option<f64>) -> CountTarget {
    CountTarget {
        measure,
        rate,
        target: "0",
        holds: |rate| rate == 0.0,
    }
}

const COUNTS: [CountTarget; 6] = [
    zero("Involuntary switches a second", |it| {
        it.involuntary_switches_per_s
    }),
    zero("Run-queue wait, µs a second", |it| {
        it.run_queue_wait_us_per_s
    }),
    zero("Migrations a second", |it| it.migrations_per_s),
    zero("Device interrupts a second", |it| {
        it.device_interrupts_per_s
    }),
    CountTarget {
        measure: "IPIs a second",
        rate: |it| it.ipis_per_s,
        target: "under 1",
        holds: |rate| rate < 1.0,
    },
    CountTarget {
        measure: "KVM exits a timer cycle",
        rate: |it| it.exits_per_timer_cycle,
        target: "2.0 or fewer, to one decimal",
        holds: |rate| to_tenths(rate) <= 20.0,
    },
];

/// Two is the least that a cycle takes, and any other exit of the guest would miss exactly that.
fn to_tenths(exits: f64) -> f64 {
    (exits * 10.0).round()
}

/// A rival that was not on the route sets no target.
pub(super) fn of(own: &System, systems: &[System]) -> Vec<Target> {
    // The targets hold for a machine that is being watched, and a short run can end before that.
    let was_watched = own.looks.audits > 0 && own.looks.metrics > 0;
    let is_enough = |rounds: usize| rounds >= MIN_ROUNDS && own.failures.is_empty() && was_watched;
    let judged = |holds: Option<bool>, rounds| holds.filter(|holds| !holds || is_enough(rounds));
    let count_target = |it: &CountTarget| Target {
        measure: it.measure,
        target: it.target,
        found: figure((it.rate)(&own.rates)),
        is_met: judged((it.rate)(&own.rates).map(it.holds), own.rounds.len()),
    };
    let p99_target =
        |measure, target, ratio: Option<super::Spread>, holds: fn(f64) -> bool| Target {
            measure,
            target,
            found: spread(ratio),
            is_met: ratio.and_then(|it| judged(Some(holds(it.median)), it.rounds)),
        };
    let rival = |name| systems.iter().find(|system| system.name == name);

    let mut targets: Vec<_> = COUNTS.iter().map(count_target).collect();
    if let Some(untuned) = rival("untuned") {
        let measure = "p99, untuned to takt";
        targets.push(p99_target(measure, "6 or more", untuned.p99_ratio, |it| {
            it >= 6.0
        }));
    }
    if let Some(peer) = rival("peer") {
        let ratio = own.ratio_to(&peer.rounds, |it| it.p99_us);
        targets.push(p99_target("p99, takt to peer", "1 or less", ratio, |it| {
            it <= 1.0
        }));
        let worse = worse_counts(&own.rates, &peer.rates);
        let rounds = own.rounds.len().min(peer.rounds.len());
        targets.push(Target {
            measure: "Counts worse than the peer's",
            target: "none",
            is_met: judged(worse.as_ref().map(Vec::is_empty), rounds),
            found: match worse {
                Some(worse) if worse.is_empty() => "none".into(),
                Some(worse) => worse.join("; "),
                None => figure(None),
            },
        });
    }
    targets
}

fn worse_counts(own: &Rates, peer: &Rates) -> Option<Vec<&'static str>> {
    let rounded = |rates: &Rates| Rates {
        exits_per_timer_cycle: rates.exits_per_timer_cycle.map(to_tenths),
        ..*rates
    };
    let (own, peer) = (rounded(own), rounded(peer));
    let mut worse = Vec::new();
    for count in &COUNTS {
        if (count.rate)(&own)? > (count.rate)(&peer)? {
            worse.push(count.measure);
        }
    }
    Some(worse)
}
