//! A histogram small enough for a terminal. Both axes are logarithmic, because the rare
//! late sample is the one that matters.

use std::fmt::{Formatter, Result};

use takt_model::measurement::Histogram;

use crate::figures::grouped;

const MAX_ROWS: usize = 12;
const BAR_COLUMNS: f64 = 44.0;
/// The edges within a decade, from fine to coarse.
const SCALES: [&[f64]; 3] = [
    &[1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0],
    &[1.0, 2.0, 5.0],
    &[1.0],
];

struct Row {
    from_us: f64,
    to_us: f64,
    samples: u64,
}

pub(crate) fn draw(out: &mut Formatter, histogram: &Histogram, limit_us: f64) -> Result {
    let mut scales = SCALES.iter().map(|steps| rows(histogram, steps, limit_us));
    let Some(rows) = scales.find(|rows| rows.len() <= MAX_ROWS) else {
        return Ok(());
    };
    let tallest = rows
        .iter()
        .map(|row| row.samples)
        .fold(histogram.overflows, u64::max);
    let line = |out: &mut Formatter, range: &str, samples: u64| {
        let share = (samples as f64).ln_1p() / (tallest as f64).ln_1p();
        let bar = "█".repeat((share * BAR_COLUMNS).ceil() as usize);
        writeln!(
            out,
            "{}",
            format!("  {range:>17} {:>15}  {bar}", grouped(samples)).trim_end()
        )
    };
    writeln!(
        out,
        "\n  {:>17} {:>15}  (logarithmic)",
        "latency, µs", "samples"
    )?;
    for row in &rows {
        if row.from_us == limit_us {
            writeln!(out, "  {:╌^79}", format!(" limit {limit_us} µs "))?;
        }
        line(
            out,
            &format!("{} – {:>4}", row.from_us, row.to_us),
            row.samples,
        )?;
    }
    if histogram.overflows > 0 {
        line(out, "off the scale", histogram.overflows)?;
    }
    Ok(())
}

fn rows(histogram: &Histogram, steps: &[f64], limit_us: f64) -> Vec<Row> {
    let decades = (0..10).map(|power| 10f64.powi(power));
    let mut edges: Vec<f64> = decades
        .flat_map(|decade| steps.iter().map(move |step| step * decade))
        .collect();
    edges.push(limit_us);
    // An edge inside a bucket would claim more than the histogram knows.
    edges.retain(|&edge_us| histogram.floor_us(histogram.index_of(edge_us)) == edge_us);
    edges.extend([0.0, f64::INFINITY]);
    edges.sort_by(f64::total_cmp);
    edges.dedup();

    let row = |edges: &[f64]| {
        let held = histogram
            .counts
            .range(histogram.index_of(edges[0])..histogram.index_of(edges[1]));
        let samples = held.fold(0u64, |sum, (_, &count)| sum.saturating_add(count));
        Row {
            from_us: edges[0],
            to_us: edges[1],
            samples,
        }
    };
    let mut rows: Vec<Row> = edges
        .windows(2)
        .map(row)
        .skip_while(|row| row.samples == 0)
        .collect();
    while rows.pop_if(|row| row.samples == 0).is_some() {}
    rows
}
