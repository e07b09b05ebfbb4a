//! From readings of the health memory to a guest's health. It has no clock and does no I/O.

use std::time::Duration;

use takt_channel::health::Reading;
use takt_model::health::{Condition, Health, IncidentKind, ServiceState, Supervision};

/// A sign of life is seen up to one look late, and so is its absence.
pub const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Time in which the supervisor itself did not run is not held against the guest.
const LONGEST_STEP: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
pub struct Trouble {
    pub kind: IncidentKind,
    pub summary: String,
}

pub struct Judge<'a> {
    settings: &'a Supervision,
    services: &'a [String],
    pub health: Health,
    last: Reading,
    without_beat: Duration,
    without_cycle: Duration,
    has_watchdog_expired: bool,
}

impl<'a> Judge<'a> {
    /// `health` has counted all up to `last`.
    pub fn new(
        settings: &'a Supervision,
        services: &'a [String],
        health: Health,
        last: Reading,
    ) -> Self {
        Self {
            settings,
            services,
            health,
            last,
            without_beat: Duration::ZERO,
            without_cycle: Duration::ZERO,
            has_watchdog_expired: false,
        }
    }

    pub fn note_watchdog(&mut self) {
        self.has_watchdog_expired = true;
    }

    /// Returns what has gone wrong since the last reading, `elapsed` ago.
    pub fn observe(&mut self, now: &Reading, elapsed: Duration) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        let (condition, summary) = if now.is_damaged {
            let summary = "the guest has overwritten its health memory";
            (Condition::Damaged, summary.into())
        } else {
            troubles.extend(self.count_crashes(now));
            troubles.extend(self.count_cycles(now));
            let verdict = self.condition(now, elapsed.min(LONGEST_STEP));
            self.last = now.clone();
            verdict
        };
        if std::mem::replace(&mut self.health.condition, condition) != condition
            && condition.is_hang()
        {
            let kind = IncidentKind::Hang;
            troubles.push(Trouble { kind, summary });
        }
        troubles
    }

    pub fn count(&mut self, trouble: &Trouble) {
        *self.health.incidents.entry(trouble.kind).or_default() += 1;
        (self.health.first_trouble).get_or_insert_with(|| trouble.summary.clone());
    }

    fn count_crashes(&mut self, now: &Reading) -> Option<Trouble> {
        let mut crashed = Vec::new();
        for (index, (name, service)) in self.services.iter().zip(&now.services).enumerate() {
            self.health.services.insert(name.clone(), service.state);
            if service.crashes != self.last.services.get(index).map_or(0, |it| it.crashes) {
                crashed.push(name.as_str());
            }
        }
        (!crashed.is_empty()).then(|| Trouble {
            kind: IncidentKind::Crash,
            summary: format!("the control service {} ended unasked", crashed.join(", ")),
        })
    }

    fn count_cycles(&mut self, now: &Reading) -> Option<Trouble> {
        let last = &self.last;
        if !self.settings.cycle && self.health.cycle.is_none() && now.cycles == last.cycles {
            return None;
        }
        let add = |total: &mut u64, now: u32, last: u32| {
            *total = total.saturating_add(now.wrapping_sub(last).into());
        };
        let cycle = self.health.cycle.get_or_insert_default();
        add(&mut cycle.count, now.cycles, last.cycles);
        add(&mut cycle.overruns, now.overruns, last.overruns);
        add(&mut cycle.late_sum_ns, now.late_sum_ns, last.late_sum_ns);
        for (index, total) in cycle.lateness_buckets.iter_mut().enumerate() {
            add(total, now.buckets[index], last.buckets[index]);
        }
        cycle.max_late_ns = cycle.max_late_ns.max(now.max_late_ns);
        cycle.max_run_ns = cycle.max_run_ns.max(now.max_run_ns);
        (now.overruns != last.overruns).then(|| Trouble {
            kind: IncidentKind::Miss,
            summary: format!(
                "cycle {} missed its deadline: it began {:.1} µs late, and ran for {:.1} µs",
                now.last_miss.number,
                f64::from(now.last_miss.late_ns) / 1e3,
                f64::from(now.last_miss.run_ns) / 1e3,
            ),
        })
    }

    fn condition(&mut self, now: &Reading, step: Duration) -> (Condition, String) {
        let Supervision {
            heartbeat,
            hang_s,
            start_s,
            ..
        } = *self.settings;
        let (has_beaten, has_cycled) =
            (now.beats != self.last.beats, now.cycles != self.last.cycles);
        let is_stopping = (now.services.iter()).any(|it| it.state == ServiceState::Stopping);
        let is_cycle_due = now.is_cycling && !is_stopping;
        // A cycle that takes all of a vCPU starves the heartbeat, and is sign of life enough.
        let is_alive = has_beaten || has_cycled;
        // Nothing says when a watchdog is fed again, so its expiry is a hang for one look.
        let has_watchdog_expired = std::mem::take(&mut self.has_watchdog_expired);
        self.without_beat = (self.without_beat + step) * u32::from(!is_alive);
        self.without_cycle = (self.without_cycle + step) * u32::from(is_cycle_due && !has_cycled);

        let limit = Duration::from_secs(hang_s.into()).saturating_sub(2 * LOOK_EVERY);
        let has_lived = now.beats != 0 || now.cycles != 0;
        let is_stalled = self.without_cycle >= limit;
        // In a freeze, the last cycle can come some time before the last beat.
        let beat_limit = match (has_lived, is_stalled) {
            (false, _) => Duration::from_secs(start_s.into()),
            (true, false) => limit,
            (true, true) => limit / 2,
        };
        if let Some(cycle) = &mut self.health.cycle {
            cycle.is_running = is_cycle_due && !is_stalled;
        }
        let frozen = |summary| (Condition::Frozen, summary);
        match heartbeat && self.without_beat >= beat_limit {
            _ if has_watchdog_expired => frozen("the guest's watchdog expired".into()),
            true if has_lived => frozen(format!("the guest gave no sign of life for {hang_s} s")),
            true => frozen(format!("the guest did not come up within {start_s} s")),
            false if is_stalled => {
                let summary = format!("the cycle stood still for {hang_s} s");
                (Condition::Stalled, summary)
            }
            false if has_lived => (Condition::Alive, String::new()),
            false => (Condition::Silent, String::new()),
        }
    }
}
