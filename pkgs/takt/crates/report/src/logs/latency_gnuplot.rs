//! The plot file of Xenomai's `latency -g`.
//!
//! The tool adds 1 to each count, and pads both ends with a marker. Both are removed, and the rows
//! are then held against the header.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement};

use super::latency_summary::{Figures, attach, read_title, wrapping_count};
use super::lines::Log;
use super::scan::{Runs, any_of, clock_s, number};
use super::{Hints, Located};

#[derive(Default)]
struct Plot {
    run: Measurement,
    summarised: bool,
    /// Latency in microseconds, and the count plus one.
    points: Vec<(f64, u64)>,
}

static MARKS: LazyLock<Regex> = LazyLock::new(|| any_of(&["#"]));

pub(super) fn read(log: &Log, hints: &Hints) -> Vec<Located> {
    let mut runs = Runs::<Plot>::new();
    for line in log.lines_if_marked(&MARKS) {
        let padded = line.behind("#").unwrap_or_default();
        let comment = padded.trim_start();
        if runs.is_full() {
            break;
        } else if let Some(duration_s) = comment.split_once('(').and_then(|(time, _)| clock_s(time))
        {
            if comment.contains("us period") {
                runs.close();
                let run = &mut runs.at(line).run;
                run.duration_s = Some(duration_s);
                line.require(read_title(comment, run).then_some(()), run);
            }
        } else if let Some((figures, "")) = Figures::parse(comment, true) {
            runs.close_if(|plot| plot.summarised);
            let plot = runs.at(line);
            plot.summarised = true;
            line.account_for();
            figures.require_widths(
                line,
                padded.strip_prefix(' ').unwrap_or(padded),
                &mut plot.run,
            );
            figures.summarise(&mut plot.run);
        } else if let Some(plot) = runs.open() {
            read_fact(comment, &mut plot.run);
            match point(line.text) {
                Some(point) => plot.points.push(point),
                None => runs.close_if(|plot| !plot.points.is_empty()),
            }
        }
    }
    runs.finish(|plot| plot.measure(hints))
}

/// The header quotes `xeno-config --info`.
fn read_fact(comment: &str, run: &mut Measurement) {
    if let Some(version) = comment.strip_prefix("Xenomai version:") {
        run.fact("Xenomai", version);
    } else if let Some(parameters) = comment.strip_prefix("Kernel parameters:") {
        run.fact("Kernel parameters", parameters);
    } else if comment.starts_with("Linux ") {
        run.fact("Kernel", comment);
    }
}

/// Adds `plot` to `screen` if they are two views of one run, as `latency -g -` prints them.
pub(super) fn join(screen: &mut Measurement, plot: &mut Measurement) -> bool {
    let figures = |run: &Measurement| {
        let counts = (run.samples?, run.overruns?, run.mode_switches?);
        Some((run.tool, run.min_us?, run.avg_us?, run.period_us?, counts))
    };
    let is_one_run = screen.statistics.max.is_some()
        && plot.statistics.max.is_none()
        && figures(screen).is_some_and(|shown| Some(shown) == figures(plot));
    if is_one_run {
        screen.histogram = plot.histogram.take().or(screen.histogram.take());
        screen.absorb(std::mem::take(plot));
    }
    is_one_run
}

fn point(row: &str) -> Option<(f64, u64)> {
    let (latency, samples) = row.split_once(char::is_whitespace)?;
    number(latency).zip(wrapping_count(samples))
}

impl Plot {
    fn measure(self, hints: &Hints) -> Measurement {
        let mut run = Measurement {
            tool: "latency",
            ..self.run
        };
        if !self.summarised || run.duration_s.is_none() {
            run.doubt("the plot file's header is cut or damaged");
        }
        match histogram(&self.points) {
            Some(histogram) => {
                run.samples = Some(histogram.total());
                if !attach(histogram, hints.bucket_count, &mut run) {
                    run.doubt("the histogram disagrees with the header, so they are not one run");
                }
            }
            None => run.doubt("the histogram is cut, or does not belong to the header"),
        }
        run.cross_checked()
    }
}

/// The points are the centres of adjacent buckets, between two markers on the outer edges.
fn histogram(points: &[(f64, u64)]) -> Option<Histogram> {
    let [(start_us, 1), centres @ .., (end_us, 1)] = points else {
        return None;
    };
    let (first_us, last_us) = (centres.first()?.0, centres.last()?.0);
    // Bucket sizes are whole nanoseconds.
    let width_us = (2000.0 * (end_us - last_us)).round() / 1000.0;
    let first_index = (first_us / width_us - 0.5).round();
    let is_at =
        |latency_us: f64, index: f64| (latency_us - index * width_us).abs() < width_us / 4.0;
    let mut in_order = centres.iter().zip(0u32..);
    // Some versions move a start marker of 0 aside, for logarithmic axes.
    let is_whole = (is_at(*start_us, first_index) || first_index == 0.0)
        && in_order.all(|(&(x, y), n)| y > 0 && is_at(x, first_index + f64::from(n) + 0.5));
    let buckets = centres.iter().zip(0u64..).map(|(&(_, plus_one), n)| {
        (
            (first_index as u64).saturating_add(n),
            plus_one.saturating_sub(1),
        )
    });
    is_whole.then(|| Histogram::new(width_us, buckets))
}
