//! A guest's exits by reason, and a trace's events by task.

mod compare;
pub mod live;
mod numbered;
pub mod reasons;
mod tally;
mod text;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use takt_model::versioned::Versioned;
use takt_sys::tracefs::trace_cmd;

use super::lines;
pub use compare::Comparison;
use tally::Tally;

/// Of a stream without any event, takt reads no more than this.
const MAX_PREAMBLE_BYTES: u64 = 64 << 20;

#[derive(Debug, PartialEq, Serialize)]
pub struct Exits {
    pub source: String,
    pub total: u64,
    pub reasons: BTreeMap<String, u64>,
    /// From the first event to the last.
    pub duration_s: Option<f64>,
    /// Known only of a live count.
    pub emulated: Option<bool>,
    /// The most frequent first.
    pub details: Vec<Reason>,
    /// The busiest first.
    pub tasks: Vec<Task>,
    pub events: u64,
    pub lost_events: u64,
    pub notes: Vec<String>,
}

impl Versioned for Exits {
    const FORMAT: &'static str = "takt-exits";
    const VERSION: u64 = 1;
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Reason {
    pub name: String,
    pub count: u64,
    pub per_second: Option<f64>,
    /// The exits whose return to the guest is in the trace. The times are of these.
    pub timed: u64,
    pub total_us: Option<f64>,
    pub mean_us: Option<f64>,
    pub max_us: Option<f64>,
    pub meaning: Option<&'static str>,
    pub remedy: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Task {
    pub name: String,
    pub pid: u32,
    pub events: u64,
    pub exits: u64,
}

fn per_second(count: u64, duration_s: Option<f64>) -> Option<f64> {
    duration_s
        .filter(|it| *it > 0.0)
        .map(|it| count as f64 / it)
}

impl Exits {
    /// `-` is standard input.
    pub(crate) fn of_file(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::of_text("standard input", stdin().lock());
        }
        let name = path.display().to_string();
        let mut start = Vec::new();
        let file = File::open(path).and_then(|mut file| {
            let magic_bytes = trace_cmd::FILE_MAGIC.len() as u64;
            (&mut file).take(magic_bytes).read_to_end(&mut start)?;
            Ok(file)
        });
        let file = file.with_context(|| format!("cannot read {name}"))?;
        if start != trace_cmd::FILE_MAGIC {
            return Self::of_text(&name, start.chain(file));
        }
        let cannot_read = || format!("cannot read {name}, which is in trace-cmd's format");
        let mut report = trace_cmd::report(path).with_context(cannot_read)?;
        let text = report.child.stdout.take().with_context(cannot_read)?;
        let exits = Self::of_text(&name, text);
        report.finish(|| Ok(())).with_context(cannot_read)?;
        exits
    }

    pub fn of_text(source: &str, mut text: impl Read) -> Result<Self> {
        let mut head = Vec::new();
        let head_bytes = takt_sys::text::MAGIC_BYTES as u64;
        ((&mut text)
            .take(head_bytes)
            .read_to_end(&mut head)
            .map_err(Into::into))
        .and_then(|_| takt_sys::text::ensure_unpacked(&head))
        .with_context(|| format!("cannot read {source}"))?;
        let has_events = std::cell::Cell::new(false);
        let mut tally = Tally::default();
        let text = Preamble {
            text: head.chain(text).take(MAX_PREAMBLE_BYTES),
            is_over: &has_events,
        };
        lines::for_each(text, |line| {
            has_events.set(tally.add(line) || has_events.get())
        })
        .with_context(|| format!("cannot read {source}"))?;
        ensure!(
            has_events.get(),
            "{source} holds no trace event; give a trace.dat, or the text of 'trace-cmd report'"
        );
        Ok(tally.finish(source, None))
    }
}

/// Ends at its limit, unless the preamble is over by then.
struct Preamble<'a, R> {
    text: std::io::Take<R>,
    is_over: &'a std::cell::Cell<bool>,
}

impl<R: Read> Read for Preamble<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.is_over.get() {
            self.text.set_limit(u64::MAX);
        }
        self.text.read(buffer)
    }
}
