//! A log's lines as the tools printed them, and the account of which were read.

use std::cell::Cell;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Regex, bytes};
use takt_model::measurement::Measurement;

use super::prefix::Prefix;

/// How the tools begin their lines. What stands before that is not theirs.
const STARTS: &[&str] = &[
    r"RT[DHST]\||HS[DHS]\|",
    r"== Sampling period:|warming up on CPU",
    r"# \d\d+:\d\d:\d\d \(",
    r"# test started on:|# sampling period:",
    r"T: *\d+ \( *\d+\) P:",
    r"# /dev/cpu_dma_latency|# Histogram$|# (?:Min|Avg|Max) Latencies:",
    r#"\{$|\{ *"file_version""#,
    r"# RTLA |Index +(?:IRQ|Thr|Usr)-",
    r"\d+ \d\d:\d\d:\d\d +\| +IRQ Timer",
    r"\d+ #\d+ *\| +[-\d]+ +[-\d]",
    r"Total runtime:|(?:Core|core_i):\s+\d",
    r"hwlatdetect: +test duration|ts: \d+\.\d+, inner:",
];

/// Pieces of the rows that hold figures, each too particular for prose. Wherever a row is broken,
/// a reader knows its head or one of these is in its tail.
const PIECES: &[&str] = &[
    // latency, latmus and RTAI.
    r"RT[DS]\||avg\| *\d+ *- *\d+ *\|",
    r"[ \d-]{7}\.\d{3}\|[ \d-]{7}\.\d{3}\|",
    r"# [ \d-]{7}\.\d{3}\||\.\d{3}\|[ \d]{8}\|[ \d]{6}\|",
    r"\| *\d\d:\d\d:\d\d/\d\d:\d\d:\d\d",
    r"# max latency: \d|# IN-B|SWITCHES: \d",
    // cyclictest.
    r"\) P: *\d+ I:|Min: *-?\d+ Act:|Act: *-?\d+ Avg:",
    r"Latencies: \d{5}|Overflows: \d{5}",
    r"^0\d{5}(?:[ \t]\d{6,})+$",
    r#"resolution_in_ns\\?"|"cycles": *\d+,$"#,
    // rtla.
    r"\d #[ \d]{9,10}\||\d #\d+ *\| +[-\d]+ +[-\d]",
    r"\| *\d+(?: [ \d]{8}\d){3}",
    r"(?:over: |count:|min:  |avg:  |max:  )[ \d]{8}\d(?: ?$| [ \d]{8}\d)",
    // oslat.
    r"\d{3} \(us\):",
    r"(?:Maximum|Max-Min|maxlat):\s[\d. \t]+\(us\)$",
    // hwlatdetect.
    r"ts: [\d.]+, inner:",
    r"Samples exceeding threshold: \d",
];

static START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?-u){}", STARTS.join("|"))).expect("the pattern is a constant")
});
static PIECE: LazyLock<bytes::Regex> = LazyLock::new(|| {
    bytes::Regex::new(&format!("(?mR-u){}", PIECES.join("|"))).expect("the pattern is a constant")
});

/// How often `text` looks like a tool's figures.
pub(crate) fn count_pieces(text: &[u8]) -> usize {
    PIECE.find_iter(text).count()
}

pub(super) struct Line<'a> {
    pub number: u32,
    /// Trimmed, and not blank.
    pub text: &'a str,
    /// No line break follows, or a line of digits does, so the last figure may have lost some.
    pub may_be_cut: bool,
    is_accounted_for: Cell<bool>,
}

pub(super) struct Log<'a> {
    text: &'a str,
    lines: Vec<Line<'a>>,
    max_lines: usize,
    /// In the rows of histograms, which the readers keep.
    figure_count: usize,
}

impl<'a> Log<'a> {
    /// Takes a logger's prefix off each line, and parts the lines that lost the break between them.
    pub(super) fn new(text: &'a str, max_lines: usize) -> Result<Self> {
        let mut log = Self {
            text,
            lines: Vec::new(),
            max_lines,
            figure_count: 0,
        };
        let mut prefix = Prefix::default();
        for (raw, number) in text.split_inclusive('\n').zip(1..) {
            let line = raw.trim();
            if line.is_empty() {
                continue;
            }
            let starts = START.find_iter(line).map(|found| found.start());
            let mut starts = starts.filter(|&at| !is_within_other_text(line.split_at(at)));
            let last = match starts.next() {
                None => prefix.strip(line),
                Some(mut from) => {
                    let before = &line[..from];
                    if from > 0 && PIECE.is_match(before.as_bytes()) {
                        log.add(number, prefix.strip(before), true)?;
                    } else {
                        prefix.learn(before);
                    }
                    for to in starts {
                        log.add(number, &line[from..to], true)?;
                        from = to;
                    }
                    &line[from..]
                }
            };
            log.add(number, last, !raw.ends_with('\n'))?;
        }
        Ok(log)
    }

    fn add(&mut self, number: u32, text: &'a str, may_be_cut: bool) -> Result<()> {
        let text = text.trim();
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let begins_with_digit = |text: &str| text.starts_with(|it: char| it.is_ascii_digit());
        if text.is_empty() {
            return Ok(());
        } else if begins_with_digit(text) {
            self.figure_count += text.split_whitespace().filter(|it| is_number(it)).count();
            if let Some(last) = self.lines.last_mut() {
                last.may_be_cut |= is_number(text) && !is_number(last.text);
            }
        }
        ensure!(
            self.lines.len() < self.max_lines && self.figure_count <= 2 * self.max_lines,
            "it has more than {} lines, or twice as many figures in histograms; split it by run",
            self.max_lines
        );
        self.lines.push(Line {
            number,
            text,
            may_be_cut,
            is_accounted_for: Cell::new(false),
        });
        Ok(())
    }

    /// The lines, or none if the text holds none of `marks`. Every line that can start a reader's
    /// run must hold one. That spares the reader a long log of another tool.
    pub(super) fn lines_if_marked(&self, marks: &Regex) -> &[Line<'a>] {
        if marks.is_match(self.text) {
            &self.lines
        } else {
            &[]
        }
    }

    /// The first line that looks like a tool's figures, and that no reader took.
    pub(super) fn unaccounted_line(&self) -> Option<&Line<'a>> {
        let mut unread = self.lines.iter().filter(|it| !it.is_accounted_for.get());
        unread.find(|line| PIECE.is_match(line.text.as_bytes()))
    }
}

/// Markdown has `## Histogram`, and JSON has objects within its outermost one.
fn is_within_other_text((before, start): (&str, &str)) -> bool {
    start.starts_with('#') && before.ends_with('#') || start == "{" && before.contains('"')
}

impl<'a> Line<'a> {
    /// What follows `tag`, with its padding.
    pub(super) fn behind(&self, tag: &str) -> Option<&'a str> {
        // `contains` is several times faster than `split_once`, and most lines miss.
        let within = || Some(self.has(tag).then(|| self.text.split_once(tag))??.1);
        self.text.strip_prefix(tag).or_else(within)
    }

    pub(super) fn after(&self, tag: &str) -> Option<&'a str> {
        self.behind(tag).map(str::trim_start)
    }

    pub(super) fn has(&self, tag: &str) -> bool {
        self.text.contains(tag)
    }

    /// For a line that a reader knows, and that has no bearing on the verdict.
    pub(super) fn account_for(&self) {
        self.is_accounted_for.set(true);
    }

    /// Passes on what was read from this line; if that is nothing, the run is in doubt.
    pub(super) fn require<T>(&self, read: Option<T>, run: &mut Measurement) -> Option<T> {
        self.account_for();
        if read.is_none() {
            self.doubt_once("is cut or damaged", run);
        }
        read
    }

    /// Holds each field against the width to which the tool pads it. Web pages and tabs take the
    /// padding away, and a row that shows none proves nothing.
    pub(super) fn require_widths<'b>(
        &self,
        fields: impl IntoIterator<Item = (&'b str, usize), IntoIter: Clone>,
        run: &mut Measurement,
    ) {
        let mut fields = fields.into_iter();
        let is_narrow =
            |(field, width): (&str, usize)| field.len() < width && !field.contains('\t');
        if fields.clone().any(is_narrow)
            && fields.any(|(field, width)| field.len() >= width && field.contains("  "))
        {
            self.doubt_once(
                "has a figure that is too narrow for its column; was it wrapped, or a digit lost?",
                run,
            );
        }
    }

    fn doubt_once(&self, fault: &str, run: &mut Measurement) {
        if !run.doubts.iter().any(|doubt| doubt.ends_with(fault)) {
            run.doubt(format!("line {} {fault}", self.number));
        }
    }
}
