//! The plots of one run, and the overlays of several.

use takt_model::measurement::{Histogram, Timeline};

use super::axis::Axis;
use super::plot::Plot;
use crate::Report;
use crate::compare::Comparison;
use crate::figures::{duration, grouped, latency};

/// An axis that holds every run's figures and limit.
fn latency_axis<'a>(title: &str, runs: impl Iterator<Item = &'a Report> + Clone) -> Axis {
    let lows_us = runs
        .clone()
        .flat_map(|run| [run.min_us.unwrap_or(0.0), run.max_latency_us]);
    let lowest_us = lows_us.fold(f64::INFINITY, f64::min);
    let highest_us =
        runs.flat_map(|run| [run.measurement.max_ceiling_us(), Some(run.max_latency_us)]);
    Axis::latency(title, lowest_us, highest_us.flatten().fold(0.0, f64::max))
}

fn histogram_frame<'a>(runs: impl Iterator<Item = &'a Report> + Clone) -> Option<Plot> {
    let histograms = runs.clone().filter_map(Report::histogram);
    let tallest = |histogram: &Histogram| {
        histogram
            .counts
            .values()
            .fold(histogram.overflows, |a, &b| a.max(b))
    };
    let y = Axis::samples("Samples", histograms.map(tallest).max()?);
    Some(Plot::new("histogram", latency_axis("Latency", runs), y))
}

fn bars(histogram: &Histogram) -> impl Iterator<Item = (f64, f64, f64)> {
    let bar = |(from_us, to_us, samples)| (from_us, to_us, samples as f64);
    histogram.buckets().map(bar)
}

/// The samples beyond the buckets, over the whole range in which they may lie.
fn overflow_bar(report: &Report) -> Option<(f64, f64, f64)> {
    let histogram = report
        .histogram()
        .filter(|histogram| histogram.overflows > 0)?;
    let from_us = histogram
        .buckets()
        .last()
        .map_or(0.0, |(_, to_us, _)| to_us);
    Some((from_us, report.max_us?, histogram.overflows as f64))
}

pub(super) fn histogram(report: &Report) -> Option<Plot> {
    let (histogram, limit_us) = (report.histogram()?, report.max_latency_us);
    let mut plot = histogram_frame([report].into_iter())?;
    plot.bars("overflow", overflow_bar(report));
    plot.bars("within", bars(histogram).filter(|bar| bar.0 < limit_us));
    plot.bars("late", bars(histogram).filter(|bar| bar.0 >= limit_us));
    plot.mark_x("limit", limit_us, 0);
    if let Some(max_us) = report.max_us {
        plot.mark_x("worst", max_us, 1);
    }
    plot.explain("within", "buckets under the limit");
    plot.explain("late", "buckets from the limit on");
    let overflows = grouped(histogram.overflows);
    plot.explain(
        "overflow",
        &format!("{overflows} beyond the last bucket, somewhere in this range"),
    );
    let (total, width) = (
        grouped(histogram.total()),
        latency(Some(histogram.width_us)),
    );
    plot.caption = format!("{total} samples in buckets of {width}.");
    Some(plot)
}

/// How far the worst so far is known: rows say nothing of the time after the last.
fn known_until_s(report: &Report) -> f64 {
    let timeline = &report.measurement.timeline;
    if timeline.is_cumulative {
        return end_s(report);
    }
    timeline
        .points
        .iter()
        .map(|point| point.at_s)
        .fold(0.0, f64::max)
}

/// Where a run's timeline ends.
fn end_s(report: &Report) -> f64 {
    let times_s = report
        .measurement
        .timeline
        .points
        .iter()
        .map(|point| point.at_s);
    times_s.chain(report.duration_s).fold(0.0, f64::max)
}

fn worst_so_far(timeline: &Timeline) -> Vec<(f64, f64)> {
    let points = timeline.rises().into_iter();
    points.map(|point| (point.at_s, point.worst_us)).collect()
}

pub(super) fn timeline(report: &Report) -> Option<Plot> {
    let (timeline, limit_us) = (&report.measurement.timeline, report.max_latency_us);
    let peak = timeline.peak()?;
    let y = latency_axis("Latency", [report].into_iter());
    let mut plot = Plot::new("timeline", Axis::time(end_s(report)), y);
    if !timeline.is_cumulative {
        let seconds = timeline.points.iter();
        let seconds = seconds.map(|point| (point.at_s - 1.0, point.at_s, point.worst_us));
        plot.bars("late", seconds.clone().filter(|bar| bar.2 > limit_us));
        plot.bars(
            "within",
            seconds.map(|(from_s, to_s, us)| (from_s, to_s, us.min(limit_us))),
        );
    }
    plot.steps("so-far", worst_so_far(timeline), known_until_s(report));
    plot.dot("peak", peak.at_s, peak.worst_us);
    plot.mark_y("limit", limit_us);
    plot.explain("within", "worst of each second");
    plot.explain("late", "its part over the limit");
    plot.explain("so-far", "worst so far");
    let (height, time) = (latency(Some(peak.worst_us)), duration(peak.at_s.ceil()));
    plot.caption = format!("The dot marks {height}, reached by {time}.");
    if !timeline.is_cumulative && report.overruns > Some(0) {
        plot.caption += " Overruns stretch the tool's seconds, so times can show too early.";
    }
    if report.max_us > Some(peak.worst_us) {
        let worst = latency(report.max_us);
        plot.caption +=
            &format!(" The run's worst, {worst}, came at a time that the output does not show.");
    }
    Some(plot)
}

/// The style sheet has eight colours, and three kinds of line to use them again.
fn stage_class(kind: &str, stage: usize) -> String {
    format!("{kind} colour-{} dash-{}", stage % 8, stage / 8)
}

pub(crate) fn histogram_overlay(comparison: &Comparison) -> Option<Plot> {
    let mut plot = histogram_frame(comparison.reports())?;
    for (n, stage) in comparison.stages.iter().enumerate() {
        let class = stage_class("outline", n);
        for run in stage.reports() {
            plot.bars(&class, run.histogram().into_iter().flat_map(bars));
            plot.bars(&stage_class("outline beyond", n), overflow_bar(run));
        }
        plot.explain(&class, &format!("{}. {}", n + 1, stage.name));
    }
    for (row, limit_us) in (0..).zip(comparison.limits_us().into_iter().take(3)) {
        plot.mark_x("limit", limit_us, row);
    }
    let histograms = || comparison.reports().filter_map(Report::histogram);
    let mut widths_us: Vec<f64> = histograms().map(|histogram| histogram.width_us).collect();
    widths_us.dedup();
    plot.caption = match widths_us[..] {
        [width_us] => format!("An outline for each run, in buckets of {width_us} µs."),
        _ => "An outline for each run. Their buckets differ in width, so heights do not compare."
            .into(),
    };
    if histograms().any(|histogram| histogram.overflows > 0) {
        plot.caption += " Dotted: the samples beyond a run's last bucket, somewhere in that range.";
    }
    plot.caption += &left_out(comparison, |run| run.histogram().is_some());
    Some(plot)
}

pub(crate) fn timeline_overlay(comparison: &Comparison) -> Option<Plot> {
    let is_timed = |run: &Report| !run.measurement.timeline.points.is_empty();
    let timed = comparison.reports().filter(|run| is_timed(run));
    let x = Axis::time(timed.clone().map(end_s).reduce(f64::max)?);
    let mut plot = Plot::new("timeline", x, latency_axis("Worst so far", timed));
    for (n, stage) in comparison.stages.iter().enumerate() {
        let class = stage_class("line", n);
        for run in stage.reports() {
            plot.steps(
                &class,
                worst_so_far(&run.measurement.timeline),
                known_until_s(run),
            );
        }
        plot.explain(&class, &format!("{}. {}", n + 1, stage.name));
    }
    mark_limits(&mut plot, comparison);
    plot.caption = format!("A line for each run.{}", left_out(comparison, is_timed));
    Some(plot)
}

pub(super) fn maxima(comparison: &Comparison) -> Plot {
    let x = Axis::named(
        "Group",
        (1..=comparison.stages.len()).map(|n| n.to_string()),
    );
    let mut plot = Plot::new("maxima", x, latency_axis("Worst", comparison.reports()));
    for (n, stage) in comparison.stages.iter().enumerate() {
        let class = stage_class("dot", n);
        for (repeat, run) in stage.reports().enumerate() {
            // Side by side, so that equal maxima do not hide each other.
            let offset = 0.25 + 0.5 * (repeat as f64 + 0.5) / stage.runs.len() as f64;
            if let Some(max_us) = run.max_us {
                plot.dot(&class, n as f64 + offset, max_us);
            }
        }
        plot.explain(&class, &format!("{}. {}", n + 1, stage.name));
    }
    mark_limits(&mut plot, comparison);
    plot.caption = "A dot for each run's worst latency.".into();
    plot
}

fn mark_limits(plot: &mut Plot, comparison: &Comparison) {
    for limit_us in comparison.limits_us() {
        plot.mark_y("limit", limit_us);
    }
}

fn left_out(comparison: &Comparison, is_drawn: impl Fn(&Report) -> bool) -> String {
    let runs = comparison.stages.iter().flat_map(|stage| &stage.runs);
    let missing = runs.filter(|run| !is_drawn(&run.report));
    let files: Vec<&str> = missing.map(|run| run.source.file.as_str()).collect();
    if files.is_empty() {
        return String::new();
    }
    format!(" Not drawn, for want of the data: {}.", files.join(", "))
}
