//! Figures and sentences as people read them.

use std::fmt::{Formatter, Result};
use std::time::Duration;

use takt_model::text::printable;
use textwrap::WordSplitter;

const COLUMNS: usize = 100;
const NOT_STATED: &str = "not stated";

pub fn stated<T>(figure: Option<T>, show: impl Fn(T) -> String) -> String {
    figure.map_or(NOT_STATED.into(), show)
}

pub fn number(figure: Option<f64>) -> String {
    stated(figure, |value| to_whole_ns(value).to_string())
}

pub fn latency(figure: Option<f64>) -> String {
    stated(figure, |us| format!("{} µs", to_whole_ns(us)))
}

pub(crate) fn to_whole_ns(latency_us: f64) -> f64 {
    (latency_us * 1000.0).round() / 1000.0
}

pub fn duration(seconds: f64) -> String {
    let millis = Duration::from_millis((seconds * 1000.0).round() as u64);
    humantime::format_duration(millis).to_string()
}

/// With spaces, as a comma or a point reads as a decimal mark in half the world.
pub(crate) fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{} {:03}", grouped(count / 1000), count % 1000),
    }
}

/// Breaks at spaces where it can, and indents to the end of `lead`.
pub fn wrap(out: &mut Formatter, lead: &str, text: &str) -> Result {
    write_filled(out, text, lead, &" ".repeat(lead.len()))
}

/// Indents all lines but the first.
pub fn paragraph(out: &mut Formatter, text: &str) -> Result {
    write_filled(out, &printable(text), "", "  ")
}

fn write_filled(out: &mut Formatter, text: &str, first: &str, others: &str) -> Result {
    let options = textwrap::Options::new(COLUMNS).word_splitter(WordSplitter::NoHyphenation);
    let options = options.initial_indent(first).subsequent_indent(others);
    writeln!(out, "{}", textwrap::fill(text, options))
}

const QUOTED_CHARS: usize = 300;

/// Foreign text on one line of bounded length.
pub(crate) fn excerpt(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().take(QUOTED_CHARS).collect();
    let line = words.join(" ");
    match line.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
