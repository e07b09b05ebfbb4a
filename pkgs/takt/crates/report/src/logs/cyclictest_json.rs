//! The file that `cyclictest --json` writes.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::SystemTime;

use regex::Regex;
use serde::Deserialize;
use takt_model::measurement::{Histogram, Measurement};

use super::cyclictest::finish_thread;
use super::lines::Log;
use super::scan::{any_of, count, number};
use super::{Hints, Located, MAX_RUNS, Unit};

const KEY: &str = "\"file_version\"";
/// Of one object, which takes many times that in memory.
const MAX_BYTES: usize = 16 << 20;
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

static MARKS: LazyLock<Regex> = LazyLock::new(|| any_of(&[KEY]));

pub(super) fn read(log: &Log, hints: &Hints) -> Vec<Located> {
    let lines = log.lines_if_marked(&MARKS);
    let text: String = lines.iter().flat_map(|line| [line.text, "\n"]).collect();
    let breaks = |part: &[u8]| memchr::memchr_iter(b'\n', part).count();
    let keys = text.match_indices(KEY).map(|(at, _)| at);
    let keys: Vec<usize> = keys.take(MAX_RUNS + 1).collect();
    let (mut key_line, mut searched) = (0, 0);
    let read_object = |(n, &key): (usize, &usize)| {
        let before = &text[searched..key];
        let start = unclosed_brace(before).map_or(key, |brace| searched + brace);
        key_line += breaks(before.as_bytes());
        searched = key;
        // An object that is never closed must not be read on through all the others.
        let end = keys.get(n + 1).copied().unwrap_or(text.len());
        let object = &text.as_bytes()[start..end.min(start + MAX_BYTES)];
        let first_line = key_line - breaks(&text.as_bytes()[start..key]);
        let mut objects = serde_json::Deserializer::from_slice(object).into_iter::<Results>();
        let parsed = objects.next().expect("the text is not blank");
        let last_line = first_line
            + match &parsed {
                Ok(_) => breaks(&object[..objects.byte_offset()]),
                Err(error) => error.line().saturating_sub(1),
            };
        let read = &lines[first_line..=last_line.min(lines.len() - 1)];
        read.iter().for_each(|line| line.account_for());
        let run = parsed.ok().and_then(|results| results.measure(hints));
        let run = run.unwrap_or_else(|| {
            let mut run = Measurement::of("cyclictest");
            run.doubt(format!(
                "the JSON is cut, damaged or not cyclictest's, at line {}",
                read[read.len() - 1].number
            ));
            run
        });
        (lines[key_line].number, run)
    };
    keys.iter().enumerate().map(read_object).collect()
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
