//! Numbers and runs, as all formats share them.

use regex::Regex;
use takt_model::measurement::Measurement;

use super::lines::Line;

/// Of a table, and so the most threads that a run may have.
pub(super) const MAX_COLUMNS: usize = 2048;

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Finds any of `marks` in one pass, which matters once a log outgrows the processor's cache.
pub(crate) fn any_of(marks: &[&str]) -> Regex {
    let patterns: Vec<String> = marks.iter().copied().map(regex::escape).collect();
    regex(&patterns.join("|"))
}

/// Refuses `nan`, `inf` and magnitudes that no tool prints.
pub(super) fn number(text: &str) -> Option<f64> {
    let is_credible = |value: &f64| *value == 0.0 || (1e-6..1e20).contains(&value.abs());
    text.trim().parse().ok().filter(is_credible)
}

pub(super) fn count(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

/// The words of `text`, if there are any and `parse` takes them all.
pub(super) fn columns<T>(text: &str, parse: fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let words = text.split_whitespace().take(MAX_COLUMNS + 1);
    let values: Vec<T> = words.map(parse).collect::<Option<_>>()?;
    (1..=MAX_COLUMNS).contains(&values.len()).then_some(values)
}

/// `hh:mm:ss`.
pub(crate) fn clock_s(text: &str) -> Option<f64> {
    let parts: Vec<&str> = text.trim().split(':').collect();
    let [hours, minutes, seconds] = parts[..] else {
        return None;
    };
    let part = |digits: &str| Some(count(digits).filter(|_| digits.len() >= 2)? as f64);
    Some(part(hours)? * 3600.0 + part(minutes)? * 60.0 + part(seconds)?)
}

/// The runs of one format, the last of which may still be taking lines.
pub(super) struct Runs<T> {
    all: Vec<(u32, T)>,
    open: bool,
}

impl<T: Default> Runs<T> {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            open: false,
        }
    }

    pub(super) fn open(&mut self) -> Option<&mut T> {
        self.all
            .last_mut()
            .filter(|_| self.open)
            .map(|(_, run)| run)
    }

    /// The open run, or a new one that starts at `line`.
    pub(super) fn at(&mut self, line: &Line) -> &mut T {
        if !std::mem::replace(&mut self.open, true) {
            self.all.push((line.number, T::default()));
        }
        &mut self.all.last_mut().expect("an open run exists").1
    }

    pub(super) fn close(&mut self) {
        self.open = false;
    }

    pub(crate) fn close_if(&mut self, ended: impl FnOnce(&T) -> bool) {
        if self.open().is_some_and(|run| ended(run)) {
            self.close();
        }
    }

    /// Bounds the memory that a file of nothing but headings can claim.
    pub(crate) fn is_full(&self) -> bool {
        self.all.len() > super::MAX_RUNS
    }

    pub(super) fn finish(self, measure: impl Fn(T) -> Measurement) -> Vec<super::Located> {
        self.all
            .into_iter()
            .map(|(line, run)| (line, measure(run)))
            .collect()
    }
}

/// The bucket size of a histogram that omits its empty rows.
pub(crate) fn common_divisor(edges: impl Iterator<Item = u64>) -> u64 {
    fn euclid(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { euclid(b, a % b) }
    }
    edges.fold(0, euclid).max(1)
}
