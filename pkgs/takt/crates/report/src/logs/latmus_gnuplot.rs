//! The plot file of EVL's `latmus -g`.

use std::sync::LazyLock;

use regex::Regex;
use takt_model::measurement::{Histogram, Measurement, TIMER_GRAVITY};

use super::Located;
use super::latency_summary::{Figures, attach, read_mode};
use super::lines::{Line, Log};
use super::scan::{Runs, any_of, clock_s, count, number};

#[derive(Default)]
struct Plot {
    run: Measurement,
    min_us: Option<f64>,
    avg_us: Option<f64>,
    max_us: Option<f64>,
    /// One-microsecond cells with their raw counts.
    cells: Vec<(u64, u64)>,
}

static MARKS: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "started on:",
        "sampling period:",
        "(hhmmss):",
        "OVERRUNS:",
        "SWITCHES:",
        " latency:",
        "sample count:",
    ])
});

pub(super) fn read(log: &Log) -> Vec<Located> {
    let mut runs = Runs::<Plot>::new();
    for line in log.lines_if_marked(&MARKS) {
        if runs.is_full() {
            break;
        }
        if line.has("# test started on:") {
            runs.close();
            let started = line.after("# test started on:").unwrap_or_default();
            runs.at(line).run.fact("Started", started);
        } else if let Some((key, value)) = line.after("# ").and_then(|rest| rest.split_once(':')) {
            read_header(&mut runs, line, key, value.trim());
        } else if let Some(plot) = runs.open() {
            // A `+` marks the cell that also takes the overflows; the maximum shows that too.
            let row = line.text.split_once(char::is_whitespace);
            match row
                .and_then(|(cell, samples)| count(cell.trim_end_matches('+')).zip(count(samples)))
            {
                Some(cell) => plot.cells.push(cell),
                None => runs.close_if(|plot| !plot.cells.is_empty()),
            }
        }
    }
    runs.finish(Plot::measure)
}

fn read_header(runs: &mut Runs<Plot>, line: &Line, key: &str, value: &str) {
    let read: fn(&mut Plot, &str) -> Option<()> = match key {
        "sampling period" => |plot, value| {
            set(
                &mut plot.run.period_us,
                value.strip_suffix("microseconds").and_then(number),
            )
        },
        "duration (hhmmss)" => |plot, value| set(&mut plot.run.duration_s, clock_s(value)),
        "OVERRUNS" => |plot, value| set(&mut plot.run.overruns, count(value)),
        "IN-BAND SWITCHES" => |plot, value| set(&mut plot.run.mode_switches, count(value)),
        "min latency" => |plot, value| set(&mut plot.min_us, latency_us(value)),
        "avg latency" => |plot, value| set(&mut plot.avg_us, latency_us(value)),
        "max latency" => |plot, value| set(&mut plot.max_us, latency_us(value)),
        "sample count" => |plot, value| set(&mut plot.run.samples, count(value)),
        _ => {
            if let Some(plot) = runs.open() {
                read_setting(key, value, &mut plot.run);
            }
            return;
        }
    };
    runs.close_if(|plot| plot.run.samples.is_some());
    let plot = runs.at(line);
    line.require(read(plot, value), &mut plot.run);
}

/// It has three decimals, unless it was cut.
fn latency_us(text: &str) -> Option<f64> {
    number(text).filter(|_| text.split_once('.').is_some_and(|(_, it)| it.len() == 3))
}

fn read_setting(key: &str, value: &str, run: &mut Measurement) {
    match key {
        "context" => read_mode(value, run),
        "clock gravity" => run.fact(TIMER_GRAVITY, value),
        "clocksource" => run.fact("Clock source", value),
        "thread priority" => run.fact("Priority", value),
        "thread affinity" => run.fact("CPU", value),
        _ => {}
    }
}

/// Fails on a repeated key, which would overwrite another run's figure.
fn set<T>(figure: &mut Option<T>, value: Option<T>) -> Option<()> {
    figure.is_none().then_some(())?;
    *figure = Some(value?);
    Some(())
}

impl Plot {
    fn measure(self) -> Measurement {
        let mut run = Measurement {
            tool: "latmus",
            ..self.run
        };
        let is_whole = run.period_us.is_some() && run.duration_s.is_some() && run.samples.is_some();
        let (Some(min_us), Some(avg_us), Some(max_us), true) =
            (self.min_us, self.avg_us, self.max_us, is_whole)
        else {
            run.max_us = self.max_us;
            run.doubt("the plot file's header is cut or damaged");
            return run;
        };
        // These two lines are printed only when their count is not zero.
        let (overruns, mode_switches) = (run.overruns.unwrap_or(0), run.mode_switches.unwrap_or(0));
        Figures {
            min_us,
            avg_us,
            max_us,
            overruns,
            mode_switches: Some(mode_switches),
        }
        .summarise(&mut run);
        if !attach(Histogram::new(1.0, self.cells), None, &mut run) {
            run.doubt("the histogram is cut, or does not belong to the header");
        }
        run.cross_checked()
    }
}
