//! The file that `cyclictest --json` writes.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Deserialize;
use takt_model::measurement::{Histogram, Measurement};

use super::cyclictest::finish_thread;
use super::scan::{count, number};
use super::{Hints, Located, MAX_RUNS, Unit};

const DEFAULT_INTERVAL_US: f64 = 1000.0;
const DEFAULT_DISTANCE_US: f64 = 500.0;

#[derive(Deserialize)]
struct Results {
    #[serde(rename = "cmdline:", alias = "cmdline")]
    command: String,
    start_time: String,
    end_time: String,
    return_code: i64,
    num_threads: usize,
    resolution_in_ns: u8,
    #[serde(default)]
    sysinfo: System,
    thread: BTreeMap<u32, Thread>,
}

#[derive(Default, Deserialize)]
struct System {
    release: Option<String>,
}

#[derive(Deserialize)]
struct Thread {
    /// Leaves the overflows out, and does not count them.
    #[serde(default)]
    histogram: BTreeMap<u64, u64>,
    cycles: u64,
    min: i64,
    max: i64,
    avg: f64,
}

pub(super) fn read(text: &str, hints: &Hints) -> Vec<Located> {
    let (mut line, mut searched) = (1, 0);
    let objects = text.match_indices("\"file_version\"").take(MAX_RUNS + 1);
    let read_object = |(key, _)| {
        let before = &text[searched..key];
        let start = unclosed_brace(before).map_or(key, |brace| searched + brace);
        line += before.matches('\n').count();
        searched = key;
        let parsed = Results::deserialize(&mut serde_json::Deserializer::from_str(&text[start..]));
        let place = parsed
            .as_ref()
            .err()
            .map(|error| format!(", at its line {}", error.line()));
        let run = parsed
            .ok()
            .and_then(|results| results.measure(hints))
            .unwrap_or_else(|| {
                let mut run = Measurement::of("cyclictest");
                run.doubt(format!(
                    "the JSON is cut, damaged or not cyclictest's{}",
                    place.unwrap_or_default()
                ));
                run
            });
        (line, run)
    };
    objects.map(read_object).collect()
}

/// Where the object starts in which `text` ends; other programs may have reordered its keys.
fn unclosed_brace(text: &str) -> Option<usize> {
    let mut depth = 0i64;
    let mut braces = text.rmatch_indices(['{', '}']);
    let (at, _) = braces.find(|&(_, brace)| {
        depth += if brace == "{" { 1 } else { -1 };
        depth == 1
    })?;
    Some(at)
}

impl Results {
    fn measure(&self, hints: &Hints) -> Option<Measurement> {
        let unit = if self.resolution_in_ns == 0 {
            Unit::Us
        } else {
            Unit::Ns
        };
        let duration_s = time(&self.end_time)?
            .duration_since(time(&self.start_time)?)
            .ok()?
            .as_secs_f64();
        let interval_us = self
            .option("-i", "--interval")
            .and_then(number)
            .or(hints.period_us);
        let has_histogram = self
            .thread
            .values()
            .any(|thread| !thread.histogram.is_empty());
        let distance_us = match self.option("-d", "--distance").and_then(number) {
            _ if has_histogram => 0.0,
            given => given.unwrap_or(DEFAULT_DISTANCE_US),
        };
        let threads = self.thread.iter().map(|(&n, thread)| {
            let period_us = interval_us.unwrap_or(DEFAULT_INTERVAL_US) + f64::from(n) * distance_us;
            finish_thread(
                n,
                Measurement {
                    period_us: Some(period_us),
                    duration_s: Some(duration_s),
                    ..thread.measure(unit)
                },
            )
        });
        let mut run = Measurement::merge(threads)?;
        run.fact("Started", &self.start_time);
        run.fact("Command", &self.command);
        if let Some(release) = &self.sysinfo.release {
            run.fact("Kernel", release);
        }
        if unit == Unit::Us {
            run.allow_for_dropped_fraction();
        }
        if let Some(asked) = self.option("-l", "--loops").and_then(count)
            && self.thread.values().all(|thread| thread.cycles < asked)
            && self.option("-D", "--duration").is_none()
        {
            run.doubt(format!("it was stopped before its {asked} loops"));
        }
        if interval_us.is_none() {
            run.note("assumed the default period of 1000 µs; if it was another, pass --period-us");
        }
        if self.return_code != 0 {
            run.doubt(format!(
                "cyclictest exited with status {}",
                self.return_code
            ));
        }
        if self.thread.len() != self.num_threads {
            run.doubt(format!(
                "it lists {} of {} threads",
                self.thread.len(),
                self.num_threads
            ));
        }
        if let Some(asked_s) = self.option("-D", "--duration").and_then(seconds)
            && duration_s < asked_s
        {
            run.doubt(format!("it was stopped after {duration_s} of {asked_s} s"));
        }
        Some(run)
    }

    /// The value in `-i200`, `-i 200`, `--interval=200` or `--interval 200`.
    fn option(&self, short: &str, long: &str) -> Option<&str> {
        let mut words = self.command.split_whitespace();
        let attached =
            words.find_map(|word| word.strip_prefix(long).or(word.strip_prefix(short)))?;
        if attached.is_empty() {
            words.next()
        } else {
            Some(attached.trim_start_matches('='))
        }
    }
}

impl Thread {
    fn measure(&self, unit: Unit) -> Measurement {
        let mut thread = Measurement {
            min_us: Some(unit.to_us(self.min as f64)),
            avg_us: Some(unit.to_us(self.avg)),
            max_us: Some(unit.to_us(self.max as f64)),
            samples: Some(self.cycles),
            ..Measurement::of("cyclictest")
        };
        if !self.histogram.is_empty() {
            let mut histogram = Histogram::new(unit.to_us(1.0), self.histogram.clone());
            histogram.overflows = self.cycles.saturating_sub(histogram.total());
            thread.attach(histogram);
        }
        thread
    }
}

/// `90`, `10m`, `12H`.
fn seconds(text: &str) -> Option<f64> {
    let with_unit = || humantime::parse_duration(&text.to_lowercase()).ok();
    number(text).or_else(|| Some(with_unit()?.as_secs_f64()))
}

/// `Tue, 01 Sep 2026 14:11:36 -0500`.
fn time(text: &str) -> Option<SystemTime> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    parser.parse_timestamp(text).ok().map(SystemTime::from)
}
