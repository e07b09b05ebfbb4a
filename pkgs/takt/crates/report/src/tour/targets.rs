//! What takt's defaults are held to.

use serde::Serialize;
use takt_model::tour::Question;

use super::counts::Rates;
use super::text::{figure, spread};
use super::{Figure, Spread, System};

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
        target: "under 0.2",
        holds: |rate| rate < 0.2,
    },
    CountTarget {
        measure: "KVM exits a timer cycle",
        rate: |it| it.exits_per_timer_cycle,
        target: "2.0 or fewer, to one decimal",
        holds: |rate| to_tenths(rate) <= 20.0,
    },
];

const POLLING_EXITS: CountTarget = CountTarget {
    measure: "Exits of the polling vCPU a second",
    rate: |it| it.polling_exits_per_s,
    target: "under 1",
    holds: |rate| rate < 1.0,
};

/// Two is the least that a cycle takes, and any other exit of the guest would miss exactly that.
fn to_tenths(exits: f64) -> f64 {
    (exits * 10.0).round()
}

struct Judge<'a> {
    own: &'a System,
    is_complete: bool,
}

impl Judge<'_> {
    fn judged(&self, holds: Option<bool>, rounds: usize) -> Option<bool> {
        holds.filter(|holds| !holds || rounds >= MIN_ROUNDS && self.is_complete)
    }

    fn count(&self, it: &CountTarget) -> Target {
        let rate = (it.rate)(&self.own.rates);
        Target {
            measure: it.measure,
            target: it.target,
            found: figure(rate),
            is_met: self.judged(rate.map(it.holds), self.own.rounds.len()),
        }
    }

    fn spread(
        &self,
        [measure, target]: [&'static str; 2],
        found: Option<Spread>,
        holds: impl Fn(Spread) -> bool,
    ) -> Target {
        Target {
            measure,
            target,
            found: spread(found),
            is_met: found.and_then(|it| self.judged(Some(holds(it)), it.rounds)),
        }
    }

    fn ratio(&self, words: [&'static str; 2], peer: &System, figure: Figure, most: f64) -> Target {
        let ratio = self.own.ratio_to(&peer.rounds, figure);
        self.spread(words, ratio, |it| it.median <= most)
    }

    fn counts_against(&self, peer: &System) -> [Target; 2] {
        let worse = worse_counts(&self.own.rates, &peer.rates);
        let ipis = self.own.rates.ipis_per_s.zip(peer.rates.ipis_per_s);
        let rounds = self.own.rounds.len().min(peer.rounds.len());
        [
            Target {
                measure: "Counts worse than the peer's",
                target: "none",
                is_met: self.judged(worse.as_ref().map(Vec::is_empty), rounds),
                found: match worse {
                    Some(worse) if worse.is_empty() => "none".into(),
                    Some(worse) => worse.join("; "),
                    None => figure(None),
                },
            },
            Target {
                measure: "The peer's IPIs a second",
                target: "more than takt's, unless that has none",
                found: figure(peer.rates.ipis_per_s),
                is_met: self.judged(ipis.map(|(own, peer)| own < peer || own == 0.0), rounds),
            },
        ]
    }
}

/// A rival that was not on the route sets no target.
pub(super) fn of(question: Question, own: &System, systems: &[System]) -> Vec<Target> {
    // The targets hold for a machine that is being watched, and a short run can end before that.
    let was_watched = own.looks.audits > 0 && own.looks.metrics > 0 || question == Question::Day;
    let is_complete = own.failures.is_empty() && was_watched;
    let judge = Judge { own, is_complete };
    let rival = |name| systems.iter().find(|system| system.name == name);
    let mut targets = Vec::new();
    match question {
        Question::SteadyLoad => {
            targets.extend(COUNTS.iter().map(|it| judge.count(it)));
            if let Some(untuned) = rival("untuned") {
                let words = ["p99, untuned to takt", "6 or more"];
                targets.push(judge.spread(words, untuned.p99_ratio, |it| it.median >= 6.0));
            }
            if let Some(peer) = rival("peer") {
                let words = ["p99, takt to peer", "1 or less"];
                targets.push(judge.ratio(words, peer, |it| it.p99_us, 1.0));
                targets.extend(judge.counts_against(peer));
            }
        }
        Question::Day => {
            let (words, found) = (["Preemptions in a day", "0"], own.day(|it| it.preemptions));
            targets.push(judge.spread(words, found, |it| it.max == 0.0));
            if let Some(peer) = rival("peer") {
                let words = ["Time taken in a day, takt to peer", "0.1 or less"];
                targets.push(judge.ratio(words, peer, |it| Some(it.day?.taken_us), 0.1));
                let words = ["Longest gap, takt to peer", "0.1 or less"];
                targets.push(judge.ratio(words, peer, |it| Some(it.day?.longest_gap_us), 0.1));
            }
        }
        Question::Bus => {
            if own.rates.polling_exits_per_s.is_some() {
                targets.push(judge.count(&POLLING_EXITS));
            }
            if let Some(peer) = rival("peer") {
                let words = ["p99 of the round trip, takt to peer", "0.8 or less"];
                targets.push(judge.ratio(words, peer, |it| it.p99_us, 0.8));
            }
        }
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
