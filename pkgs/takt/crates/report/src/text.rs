//! The report for a terminal of 100 columns.

use std::fmt::{Display, Formatter, Result};

use crate::bus::Bus;
use crate::figures::{duration, grouped, latency, number, stated, wrap};
use crate::table::Table;
use crate::{EMULATED, Report, Setting, chart, day};

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> Result {
        self.write_verdict(out)?;
        writeln!(out)?;
        match &self.setting {
            Some(setting) => setting.write_method(out)?,
            None => field(out, "Tool", &self.method())?,
        }
        self.write_figures(out)?;
        if let Some(histogram) = self.histogram() {
            chart::draw(out, histogram, self.max_latency_us)?;
        }
        if let Some(setting) = self.setting.as_ref().filter(|it| !it.vcpus.is_empty()) {
            write!(out, "\n{}", setting.disturbances())?;
            if !setting.day.is_empty() {
                write!(out, "\n{}", day::table(&setting.day))?;
            }
        }
        if !self.notes.is_empty() {
            writeln!(out)?;
        }
        self.notes
            .iter()
            .try_for_each(|note| wrap(out, "  Note: ", note))
    }
}

impl Report {
    fn write_verdict(&self, out: &mut Formatter) -> Result {
        writeln!(out, "Verdict: {}", self.verdict.name().to_uppercase())?;
        self.reasons
            .iter()
            .try_for_each(|reason| wrap(out, "  - ", reason))?;
        if self.emulated == Some(true) {
            writeln!(out, "\n{EMULATED}")?;
        }
        Ok(())
    }

    fn write_figures(&self, out: &mut Formatter) -> Result {
        let (worst, limit_us) = (latency(self.max_us), self.max_latency_us);
        field(
            out,
            "Worst latency",
            &format!("{worst} (limit {limit_us} µs)"),
        )?;
        if let Some(at_s) = self.worst_at_s {
            field(out, "Reached by", &duration(at_s.ceil()))?;
        }
        field(out, "Mean", &latency(self.avg_us))?;
        field(out, "Best", &latency(self.min_us))?;
        if self.lost.is_some() {
            let deviation_us = self.statistics.avg.map(|spread| spread.std_dev_us);
            field(out, "Deviation", &latency(deviation_us))?;
        }
        if !self.percentiles.is_empty() {
            let each = self
                .percentiles
                .iter()
                .map(|p| format!("p{} ≤ {}", p.percent, p.at_most_us));
            field(
                out,
                "Percentiles",
                &format!("{} µs", each.collect::<Vec<_>>().join(", ")),
            )?;
        }
        let (ran, needed) = (
            stated(self.duration_s, duration),
            duration(self.min_duration_s),
        );
        let samples = stated(self.samples, grouped);
        if let Some(least) = self.measurement.min_samples.map(grouped) {
            field(out, "Samples", &format!("{samples} (at least {least})"))?;
        } else {
            field(out, "Duration", &format!("{ran} (at least {needed})"))?;
            field(out, "Samples", &samples)?;
        }
        if let Some(lost) = self.lost {
            field(out, "Lost", &grouped(lost))?;
        }
        for it in self.bus.iter().flat_map(Bus::criteria) {
            field(
                out,
                it.name,
                &format!("{} (required: {})", it.found, it.required),
            )?;
        }
        field(out, "Overruns", &stated(self.overruns, grouped))?;
        field(out, "Mode switches", &stated(self.mode_switches, grouped))
    }
}

impl Setting {
    fn write_method(&self, out: &mut Formatter) -> Result {
        let loads = self.loads.join(", ");
        if self.on_host {
            field(out, "Measured", "the host")?;
        } else {
            field(out, "Guest", &self.guest)?;
        }
        field(out, "Started", &self.started_at)?;
        field(out, "Method", &self.method.to_string())?;
        field(out, "Load", if loads.is_empty() { "none" } else { &loads })?;
        if !self.stalls.is_unknown() {
            for (name, count) in self.stalls() {
                field(out, name, &count)?;
            }
        }
        writeln!(out)
    }

    pub(super) fn stalls(&self) -> [(&'static str, String); 2] {
        let counted = |count: Option<u64>| count.map_or("not counted".into(), grouped);
        [
            ("SMIs", counted(self.stalls.smis)),
            ("Throttlings", counted(self.stalls.throttlings)),
        ]
    }

    /// What the host did to each measured CPU.
    pub(super) fn disturbances(&self) -> Table {
        let columns = [
            if self.on_host { "CPU" } else { "vCPU" },
            "host CPU",
            "worst, µs",
            "preemptions",
            "migrations",
            "run-queue wait, µs",
            "interrupts",
        ];
        let mut table = Table::of_figures("disturbances", &columns);
        for vcpu in &self.vcpus {
            let disturbances = vcpu.disturbances;
            let wait_us = disturbances.run_queue_wait_ns.map(|ns| ns.div_ceil(1000));
            let counts = [
                disturbances.involuntary_switches,
                disturbances.migrations,
                wait_us,
                vcpu.interrupts,
            ];
            let cells = [
                vcpu.vcpu.to_string(),
                vcpu.host_cpu.to_string(),
                number(vcpu.max_us),
            ];
            table.add(
                cells
                    .into_iter()
                    .chain(counts.map(|count| stated(count, grouped))),
            );
        }
        table
    }
}

fn field(out: &mut Formatter, name: &str, value: &str) -> Result {
    wrap(out, &format!("  {name:<15}"), value)
}
