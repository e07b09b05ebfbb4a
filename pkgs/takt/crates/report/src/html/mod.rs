//! Reports and comparisons as one printable page that needs no other file and runs no script.

mod acceptance;
mod axis;
mod charts;
mod plot;
mod tables;
mod tour;

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use askama::Template;
use takt_model::run::{Run, Tool};
use takt_model::text::printable;
use takt_sys::{files, text};

use crate::compare::Comparison;
use crate::figures::grouped;
use crate::table::{Table, Tone};
use crate::{Report, Source};
pub use acceptance::of_acceptance;
use plot::Plot;
pub use tour::of_tour;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Holds 12 hours of `latency`.
const MAX_RAW_BYTES: usize = 4 << 20;
/// A page's head lies within these.
const HEAD_BYTES: u64 = 256;

#[derive(Template)]
#[template(path = "report.html", config = "src/html/askama.toml")]
struct ReportPage<'a> {
    report: &'a Report,
    source: &'a Source,
    is_emulated: bool,
    title: &'static str,
    subject: String,
    method: String,
    criteria: Table,
    histogram: Option<Plot>,
    timeline: Option<Plot>,
    statistics: Vec<Table>,
    audit: Table,
    configuration: Table,
    plan: Table,
    /// A title, and what the tool printed.
    outputs: Vec<(String, String)>,
}

#[derive(Template)]
#[template(path = "compare.html", config = "src/html/askama.toml")]
struct ComparisonPage {
    is_emulated: bool,
    stages: Table,
    steps: Table,
    histogram: Option<Plot>,
    maxima: Option<Plot>,
    timeline: Option<Plot>,
    runs: Table,
    remarks: Vec<String>,
}

impl<'a> ReportPage<'a> {
    fn new(report: &'a Report, source: &'a Source, run: Option<&Run>) -> Self {
        Self {
            report,
            source,
            is_emulated: report.emulated == Some(true),
            title: match run.map(|run| run.method.tool) {
                Some(Tool::CommandToOutput) => "Command to output",
                Some(Tool::IrqResponse) => "Interrupt response",
                Some(Tool::Ethercat) => "Bus round trip",
                _ => "Latency",
            },
            subject: source.file_name().into(),
            method: report.method(),
            criteria: tables::criteria(report, run),
            histogram: charts::histogram(report),
            timeline: charts::timeline(report),
            statistics: tables::statistics(report, run),
            audit: tables::audit(run),
            configuration: tables::configuration(report, source, run),
            plan: tables::plan(run),
            outputs: Vec::new(),
        }
    }
}

pub fn of_log(report: &Report, source: &Source, text: &str) -> Result<String> {
    let page = ReportPage {
        outputs: vec![(source.file_name().into(), raw(text, MAX_RAW_BYTES))],
        ..ReportPage::new(report, source, None)
    };
    Ok(page.render()?)
}

pub fn of_run(report: &Report, source: &Source, run: &Run) -> Result<String> {
    let mut page = ReportPage::new(report, source, Some(run));
    page.subject = printable(&format!("{}, {}", run.place(), run.started_at));
    page.method += &printable(&format!(" · {}", loads_of(run)));
    if let Some(exchanges) = &run.exchanges {
        let record = raw(&serde_json::to_string_pretty(exchanges)?, MAX_RAW_BYTES);
        page.outputs.push(("The host's record".into(), record));
    }
    let max_bytes = MAX_RAW_BYTES / run.vcpus.len().div_ceil(4).max(1);
    for vcpu in &run.vcpus {
        for (stream, text) in [("output", &vcpu.stdout), ("error", &vcpu.stderr)] {
            let title = format!("{}: standard {stream}", tables::cpu_name(run, vcpu));
            page.outputs
                .extend((!text.is_empty()).then(|| (title, raw(text, max_bytes))));
        }
    }
    Ok(page.render()?)
}

pub fn of_comparison(comparison: &Comparison) -> Result<String> {
    let page = ComparisonPage {
        is_emulated: comparison.is_emulated(),
        stages: comparison.table(),
        steps: tables::steps(comparison),
        histogram: charts::histogram_overlay(comparison),
        maxima: Some(charts::maxima(comparison)),
        timeline: charts::timeline_overlay(comparison),
        runs: tables::runs(comparison),
        remarks: without_hints(&comparison.remarks()),
    };
    Ok(page.render()?)
}

fn loads_of(run: &Run) -> String {
    match &run.loads[..] {
        [] => "no load".into(),
        loads => format!("load: {}", loads.join(", ")),
    }
}

/// A sentence may end in advice on a flag, after a semicolon. That is for the terminal.
fn without_hints(sentences: &[String]) -> Vec<String> {
    let is_flag = |word: &str| {
        let name = word.trim_start_matches('-');
        name != word && name.starts_with(|it: char| it.is_ascii_alphabetic())
    };
    let fact = |sentence: &String| match sentence.rsplit_once("; ") {
        Some((fact, hint)) if hint.split(' ').any(is_flag) => fact.to_owned(),
        _ => sentence.clone(),
    };
    sentences.iter().map(fact).collect()
}

/// A tool's output with its control characters made visible, and without its middle if long.
fn raw(text: &str, max_bytes: usize) -> String {
    let visible = |text: &str| -> String {
        let line = |line: &str| {
            line.split('\t')
                .map(printable)
                .collect::<Vec<_>>()
                .join("\t")
                + "\n"
        };
        text.lines().map(line).collect()
    };
    if text.len() <= max_bytes {
        return visible(text);
    }
    let boundary = |from| {
        (from..)
            .find(|&at| text.is_char_boundary(at))
            .unwrap_or(from)
    };
    let (head, tail) = (
        boundary(max_bytes / 2),
        boundary(text.len() - max_bytes / 2),
    );
    let gap = format!(
        "\n[{} bytes are left out here]\n\n",
        grouped((tail - head) as u64)
    );
    visible(&text[..head]) + &gap + &visible(&text[tail..])
}

/// Whether takt wrote the page that `text` is, or begins.
pub(crate) fn is_own_page(text: &str) -> bool {
    text.contains("<meta name=\"generator\" content=\"takt ")
}

pub fn holds_own_page(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).is_ok_and(|file| file.take(HEAD_BYTES).read_to_end(&mut head).is_ok())
        && is_own_page(&text::decode(&head))
}

/// Also fails if `path` holds anything but an earlier page. With a forgotten name, as in
/// `--html a.json b.json c.json`, that would be a measurement.
pub fn ensure_writable(path: &Path) -> Result<()> {
    ensure!(path != Path::new("-"), "--html needs the name of a file");
    let is_empty = |found: Metadata| found.is_file() && found.len() == 0;
    ensure!(
        path.metadata().map_or(true, is_empty) || holds_own_page(path),
        "{} exists and is not a page of takt's; give --html another name",
        path.display()
    );
    files::temporary_file_for(&behind_links(path)).map(drop)
}

pub fn write(path: &Path, page: &str) -> Result<()> {
    ensure_writable(path)?;
    files::write_atomically(&behind_links(path), page)
}

fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.into())
}
