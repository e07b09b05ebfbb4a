//! A tour's tables, for the terminal and the page.

use std::fmt::{Display, Formatter, Result};

use super::{DayCost, Spread, System, TourResults};
use crate::EMULATED;
use crate::figures::{duration, wrap};
use crate::table::{Table, Tone};

const UNKNOWN: &str = "-";

/// With three digits. Only 0 prints as 0.
pub(super) fn figure(value: Option<f64>) -> String {
    match value {
        None => UNKNOWN.into(),
        Some(0.0) => "0".into(),
        Some(..0.01) => "<0.01".into(),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..100.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

pub(super) fn spread(ratio: Option<Spread>) -> String {
    ratio.map_or(UNKNOWN.into(), |it| {
        let [median, min, max] = [it.median, it.min, it.max].map(Some).map(figure);
        format!("{median} ({min} to {max})")
    })
}

impl TourResults {
    pub(crate) fn method(&self) -> String {
        let it = &self.settings;
        let reference = self.systems.iter().find(|it| it.name == self.against);
        let looks = reference.map(|it| it.looks).unwrap_or_default();
        let loads: Vec<_> = it.loads.iter().map(|load| load.name()).collect();
        format!(
            "Guest {}{}, every {} µs for {} a round. Load: {}. \
             Passes beside {}'s rounds: {} of the audit, {} of the metrics.",
            it.guest,
            if it.bus { "'s bus" } else { "" },
            it.period_us,
            duration(it.duration_s.into()),
            loads.join(", "),
            self.against,
            looks.audits,
            looks.metrics
        )
    }

    /// Each with its title.
    pub(crate) fn tables(&self) -> Vec<(String, Table)> {
        let against = &self.against;
        let mut tables = vec![
            (
                format!("Latency as a multiple of {against}'s: the median round, and the range"),
                self.ratios(),
            ),
            (
                "On the guest's CPUs, a second; exits for each timer interrupt of the guest".into(),
                self.counts(),
            ),
            (
                "What one day cost the guest: the median round, and the range".into(),
                self.days(),
            ),
            ("Targets".into(), self.target_table()),
        ];
        tables.retain(|(_, table)| !table.rows.is_empty());
        tables
    }

    fn ratios(&self) -> Table {
        let columns = ["System", "Rounds", "Median", "p99", "Maximum"];
        let mut table = Table::of_figures("ratios", &columns);
        for it in &self.systems {
            let tried = it.rounds.len() + it.failures.len();
            let lead = [it.name.clone(), format!("{} of {tried}", it.rounds.len())];
            let ratios = [it.median_ratio, it.p99_ratio, it.max_ratio].map(spread);
            table.add(lead.into_iter().chain(ratios));
        }
        table
    }

    fn counts(&self) -> Table {
        let columns = [
            "System",
            "Invol. switches",
            "Wait, µs",
            "Migrations",
            "Device IRQs",
            "IPIs",
            "Host ticks",
            "Exits",
        ];
        let mut table = Table::of_figures("counts", &columns);
        for system in &self.systems {
            let it = system.rates;
            let rates = [
                it.involuntary_switches_per_s,
                it.run_queue_wait_us_per_s,
                it.migrations_per_s,
                it.device_interrupts_per_s,
                it.ipis_per_s,
                it.host_ticks_per_s,
                it.exits_per_timer_cycle,
            ];
            table.add([system.name.clone()].into_iter().chain(rates.map(figure)));
        }
        table
    }

    fn days(&self) -> Table {
        let columns = [
            "System",
            "Preemptions",
            "Interrupts",
            "Taken, µs",
            "Longest gap, µs",
        ];
        let figures: [fn(DayCost) -> f64; 4] = [
            |it| it.preemptions,
            |it| it.interrupts,
            |it| it.taken_us,
            |it| it.longest_gap_us,
        ];
        let mut table = Table::of_figures("days", &columns);
        let has_days = |it: &&System| it.rounds.iter().any(|it| it.day.is_some());
        for system in self.systems.iter().filter(has_days) {
            let cells = figures.map(|figure| spread(system.day(figure)));
            table.add([system.name.clone()].into_iter().chain(cells));
        }
        table
    }

    fn target_table(&self) -> Table {
        let mut table = Table::of_words("targets", &["Measure", "Target", "Found", "Result"]);
        for it in &self.targets {
            let (tone, result) = match it.is_met {
                Some(true) => (Tone::Good, "met"),
                Some(false) => (Tone::Bad, "MISSED"),
                None => (Tone::Doubtful, "too little evidence"),
            };
            table.add_toned(tone, [it.measure, it.target, &it.found, result]);
        }
        table
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.boots_left > 0 {
            let left = self.boots_left;
            remarks.push(format!("The tour is not complete: {left} boots are left."));
        }
        for system in &self.systems {
            for alike in system.failures.chunk_by(|a, b| a.1 == b.1) {
                let rounds: Vec<_> = alike.iter().map(|it| it.0.to_string()).collect();
                let (name, rounds) = (&system.name, rounds.join(", "));
                remarks.push(format!("{name}, round {rounds}: {}", alike[0].1));
            }
            let beyond = system.rounds.iter().filter(|it| it.p99_us.is_none());
            if let count @ 1.. = beyond.count() {
                let name = &system.name;
                remarks.push(format!(
                    "{name}: {count} rounds have no p99, as it lies beyond the histogram or the run is too short."
                ));
            }
        }
        remarks
    }
}

impl Display for TourResults {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if self.emulated {
            writeln!(out, "{EMULATED}")?;
        }
        wrap(out, "", &self.method())?;
        for (title, table) in self.tables() {
            write!(out, "\n{title}\n{table}")?;
        }
        let remarks = self.remarks();
        if !remarks.is_empty() {
            writeln!(out)?;
        }
        remarks.iter().try_for_each(|it| wrap(out, "- ", it))
    }
}
