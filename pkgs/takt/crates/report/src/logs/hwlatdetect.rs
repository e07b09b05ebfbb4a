//! hwlatdetect, which records only the stalls above its threshold.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::Measurement;

use super::Located;
use super::lines::{Line, Log};
use super::scan::{Runs, any_of, count, number};

#[derive(Default)]
struct Output {
    run: Measurement,
    threshold_us: Option<f64>,
    first_stall_s: Option<f64>,
    has_maximum: bool,
    has_ended: bool,
}

static MARKS: LazyLock<Regex> = LazyLock::new(|| any_of(&["hwlatdetect:", "Max Latency:"]));

pub(super) fn read(log: &Log) -> Vec<Located> {
    let mut runs = Runs::<Output>::new();
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        } else if let Some(duration) = line
            .after("hwlatdetect:")
            .and_then(|rest| rest.strip_prefix("test duration"))
        {
            runs.close();
            runs.at(line).run.duration_s = duration.strip_suffix("seconds").and_then(number);
        } else if let Some(maximum) = line.after("Max Latency:") {
            runs.close_if(|output| output.has_maximum);
            runs.at(line).read_maximum(line, maximum);
        } else if let Some(output) = runs.open() {
            output.read_line(line);
        }
    }
    runs.finish(Output::measure)
}

fn microseconds(text: &str) -> Option<f64> {
    number(text.strip_suffix("us")?).filter(|&us| us >= 0.0)
}

impl Output {
    fn read_maximum(&mut self, line: &Line, maximum: &str) {
        self.has_maximum = true;
        if maximum == "Below threshold" {
            self.run.max_bound_us = self.threshold_us;
        } else if let Some(max_us) = line.require(microseconds(maximum), &mut self.run) {
            self.run.raise_max(max_us);
        }
    }

    fn read_line(&mut self, line: &Line) {
        if let Some(threshold) = line.after("Latency threshold:") {
            self.threshold_us = microseconds(threshold);
            self.run.fact("Threshold", threshold);
        } else if let Some(cpus) = line.after("CPU list:").filter(|&cpus| cpus != "None") {
            self.run.fact("CPUs", cpus);
        } else if let Some(interrupts) = line.after("SMIs during run:") {
            self.run.fact("SMIs", interrupts);
        } else if let Some(samples) = line.after("Samples recorded:") {
            self.run.samples = count(samples);
        } else if line.has("Samples exceeding threshold:") {
            line.account_for();
            self.has_ended = true;
        } else if line.text == "interrupted" {
            self.run.duration_s = None;
            self.run
                .doubt("it was interrupted, and states only the duration it was asked for");
        } else if line.has("ts:") {
            self.read_stall(line);
        }
    }

    fn read_stall(&mut self, line: &Line) {
        let field = |tag| number(line.after(tag)?.split(',').next()?);
        let gaps_us = [field("inner:"), field("outer:")].into_iter().flatten();
        let Some(gap_us) = gaps_us.reduce(f64::max) else {
            return;
        };
        line.account_for();
        self.run.raise_max(gap_us);
        if let Some(time_s) = field("ts:") {
            let at_s = time_s - *self.first_stall_s.get_or_insert(time_s);
            self.run.timeline.record(at_s.max(0.0), gap_us);
        }
    }

    fn measure(self) -> Measurement {
        let mut run = Measurement {
            tool: "hwlatdetect",
            ..self.run
        };
        if !self.has_maximum || !self.has_ended || self.threshold_us.is_none() {
            run.doubt("the heading or the summary is missing");
        }
        if run.max_us.is_none() && run.samples > Some(0) {
            run.doubt("it counts stalls above its threshold, but states no maximum");
        }
        run.allow_for_dropped_fraction();
        run.note(
            "hwlatdetect times firmware stalls, not wake-ups, and watches only part of the time",
        );
        run.note("its samples are the stalls above its threshold, timed from the first");
        run
    }
}
