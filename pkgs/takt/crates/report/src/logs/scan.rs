//! Lines and numbers, as all formats share them.

use regex::Regex;
use takt_model::measurement::Measurement;

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: usize,
    /// Trimmed.
    pub text: &'a str,
    /// No line break follows, so the last figure may have lost digits.
    pub unterminated: bool,
}

/// The lines that are not blank.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = text
        .split_inclusive('\n')
        .zip(1..)
        .map(|(raw, number)| Line {
            number,
            text: raw.trim(),
            unterminated: !raw.ends_with('\n'),
        });
    lines.filter(|line| !line.text.is_empty())
}

/// The lines, or none if the text holds none of `marks`. Every line that can start a reader's
/// run must hold one. That spares the reader a long log of another tool.
pub(crate) fn lines_if_marked<'a>(
    text: &'a str,
    marks: &Regex,
) -> impl Iterator<Item = Line<'a>> + use<'a> {
    lines(if marks.is_match(text) { text } else { "" })
}

/// Finds any of `marks` in one pass, which matters once a log outgrows the processor's cache.
pub(crate) fn any_of(marks: &[&str]) -> Regex {
    let patterns: Vec<String> = marks.iter().copied().map(regex::escape).collect();
    regex(&patterns.join("|"))
}

impl<'a> Line<'a> {
    /// What follows `tag`. The tag may stand anywhere, as a logger puts its time stamp first.
    pub(super) fn after(&self, tag: &str) -> Option<&'a str> {
        // `contains` is several times faster than `split_once`, and most lines miss.
        let (_, rest) = self.has(tag).then(|| self.text.split_once(tag))??;
        Some(rest.trim_start())
    }

    pub(super) fn has(&self, tag: &str) -> bool {
        self.text.contains(tag)
    }

    /// Passes on what was read from this line; if that is nothing, the run is in doubt.
    pub(super) fn require<T>(&self, read: Option<T>, run: &mut Measurement) -> Option<T> {
        const DAMAGED: &str = "is cut or damaged";
        if read.is_none() && !run.doubts.iter().any(|doubt| doubt.ends_with(DAMAGED)) {
            run.doubt(format!("line {} {DAMAGED}", self.number));
        }
        read
    }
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
    let values: Vec<T> = text.split_whitespace().map(parse).collect::<Option<_>>()?;
    (!values.is_empty()).then_some(values)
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
    all: Vec<(usize, T)>,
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
    pub(super) fn at(&mut self, line: Line) -> &mut T {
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
