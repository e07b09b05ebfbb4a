//! The comparison for a terminal.

use std::fmt::{Display, Formatter, Result};

use super::{Comparison, Stage};
use crate::EMULATED;
use crate::figures::wrap;
use crate::table::Table;

const COLUMNS: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if self.is_emulated() {
            writeln!(out, "{EMULATED}\n")?;
        }
        writeln!(out, "{}", self.table())?;
        if let Some(overlay) = self.overlay() {
            writeln!(out, "{overlay}")?;
        }
        for step in &self.steps {
            let (outcome, _) = step.conclusion();
            wrap(
                out,
                "  ",
                &format!("{} → {}: {outcome}", step.from, step.to),
            )?;
            wrap(out, "      ", &step.reason)?;
        }
        writeln!(out)?;
        let remarks = self.remarks();
        remarks
            .iter()
            .try_for_each(|remark| wrap(out, "  Note: ", remark))
    }
}

/// Whole decades of latency from 1 µs, over the columns of a strip.
struct Scale {
    decades: usize,
}

impl Scale {
    fn column(&self, latency_us: f64) -> usize {
        let share = latency_us.max(1.0).log10() / self.decades as f64;
        ((share * COLUMNS as f64) as usize).min(COLUMNS - 1)
    }

    fn ruler(&self) -> String {
        let mut ruler = String::new();
        for decade in 0..=self.decades {
            let column = decade * COLUMNS / self.decades;
            if ruler.is_empty() || column > ruler.len() {
                ruler = format!("{ruler:column$}{}", 10f64.powi(decade as i32));
            }
        }
        ruler + " µs"
    }

    /// The tallest bucket of any run in each column.
    fn heights(&self, stage: &Stage) -> [u64; COLUMNS] {
        let mut heights = [0; COLUMNS];
        for histogram in stage.reports().filter_map(|run| run.histogram()) {
            for (from_us, to_us, samples) in histogram.buckets() {
                let first = self.column(from_us);
                for height in &mut heights[first..self.column(to_us).max(first + 1)] {
                    *height = samples.max(*height);
                }
            }
        }
        heights
    }
}

impl Comparison {
    /// A strip for each stage, one above the other.
    fn overlay(&self) -> Option<Table> {
        let histograms = self.reports().filter_map(|run| run.histogram());
        let tallest = *histograms
            .flat_map(|histogram| histogram.counts.values())
            .max()?;
        let limits_us = self.limits_us();
        let maxima_us = self.stages.iter().filter_map(|stage| stage.max_us);
        let widest_us = maxima_us.chain(limits_us.clone()).fold(10.0, f64::max);
        let scale = Scale {
            decades: widest_us.log10().ceil().min(20.0) as usize,
        };
        let bar = |samples: u64| match (samples as f64).ln_1p() / (tallest as f64).ln_1p() {
            0.0 => ' ',
            share => BARS[(share * 7.0) as usize],
        };
        let mut table = Table::of_words("overlay", &["│ limit, × maximum", &scale.ruler()]);
        for stage in &self.stages {
            let mut strip = scale.heights(stage).map(bar);
            limits_us
                .iter()
                .for_each(|&us| strip[scale.column(us)] = '│');
            stage
                .maxima_us()
                .iter()
                .for_each(|&us| strip[scale.column(us)] = '×');
            table.add([stage.name.clone(), strip.iter().collect()]);
        }
        Some(table)
    }
}
