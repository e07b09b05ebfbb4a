//! Reading a run or a log and judging it, as `report` and `compare` both do.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_model::run::Run;
use takt_sys::text;

use crate::logs::{self, Hints, Unit};
use crate::{Criteria, Purpose, Report, Source, html};

/// With this and the readers' own limits, a report needs less than 1 GB of memory.
const MAX_INPUT_MIB: u64 = 64;

#[derive(clap::Args, Default)]
pub struct Options {
    /// The highest latency that passes [default: a stored run's own limit, else 50]
    #[arg(long, value_name = "N", value_parser = positive_us)]
    max_latency_us: Option<f64>,
    /// The shortest run that passes, such as 90s, 10m or 12h [default: 10m, or a stored run's own if longer]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    min_duration: Option<Duration>,
    /// The unit of cyclictest's text output: ns after `cyclictest -N` [default: us]
    #[arg(long)]
    unit: Option<Unit>,
    /// The period, for a cyclictest histogram, rtla timerlat or `latmus -q`, which do not state it
    #[arg(long, value_name = "N", value_parser = positive_us)]
    period_us: Option<f64>,
    /// The bucket size of `latency -B` or `rtla timerlat hist -b`, in nanoseconds [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    bucket_ns: Option<u32>,
    /// How many threads or CPUs a log must show
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
}

pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
    pub report: Report,
    /// `None` for a log.
    pub run: Option<Run>,
}

impl Input {
    pub fn source(&self) -> Source {
        Source::new(&self.name, &self.bytes)
    }

    pub fn page(&self) -> Result<String> {
        match &self.run {
            Some(run) => html::of_run(&self.report, &self.source(), run),
            None => html::of_log(&self.report, &self.source(), &text_of(&self.bytes)),
        }
    }
}

fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    logs::without_nuls(text::decode(bytes))
}

impl Options {
    pub fn read(&self, path: &Path) -> Result<Input> {
        let name = match path.to_string_lossy() {
            name if name == "-" => "standard input".into(),
            name => name.into_owned(),
        };
        let context = || format!("cannot read {name}");
        let bytes = read(path).with_context(context)?;
        let (report, run) = self.judge(&bytes).with_context(context)?;
        Ok(Input {
            name,
            bytes,
            report,
            run,
        })
    }

    fn judge(&self, bytes: &[u8]) -> Result<(Report, Option<Run>)> {
        text::ensure_unpacked(bytes)?;
        let text = &*text_of(bytes);
        ensure!(
            !hides_output(bytes, text),
            "it mixes UTF-16 with another encoding, as when two shells write to one file; \
             give each run in a file of its own"
        );
        // Read as a log, its raw output would lose the audit and that the machine was emulated.
        ensure!(
            !html::is_own_page(text),
            "it is a page that takt wrote; give the run or log from which it was made"
        );
        if is_stored_run(text) {
            let run =
                Run::from_json(text).context("expected a run just as `takt bench` stored it")?;
            let criteria = self.overriding(Criteria::for_run(&run, Purpose::Report)?);
            return Ok((Report::of_run(&run, &criteria), Some(run)));
        }
        let hints = Hints {
            unit: self.unit,
            period_us: self.period_us,
            bucket_ns: self.bucket_ns,
            threads: self.threads.map(usize::from),
            ..Hints::default()
        };
        let report = Report::of_log(text, &hints, &self.overriding(Criteria::THESIS))?;
        Ok((report, None))
    }

    fn overriding(&self, own: Criteria) -> Criteria {
        Criteria {
            max_latency_us: self.max_latency_us.unwrap_or(own.max_latency_us),
            min_duration: self.min_duration.unwrap_or(own.min_duration),
            ..own
        }
    }
}

/// What is appended to UTF-16 in another encoding decodes to nonsense, but shows in the bytes.
fn hides_output(bytes: &[u8], text: &str) -> bool {
    bytes.contains(&0) && {
        let narrow: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != 0).collect();
        logs::count_pieces(&narrow) > logs::count_pieces(text.as_bytes())
    }
}

/// Errs towards yes: read as a log, a damaged run would lose what the host saw.
fn is_stored_run(text: &str) -> bool {
    text.contains("\"takt-run\"")
        || text.contains("\"stdout\"") && text.trim_start().starts_with('{')
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let max_bytes = MAX_INPUT_MIB << 20;
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= max_bytes,
        "it is larger than {MAX_INPUT_MIB} MiB; split it by run, or run the tool with -q"
    );
    Ok(bytes)
}

fn positive_us(text: &str) -> Result<f64, &'static str> {
    let value = text
        .parse()
        .ok()
        .filter(|us: &f64| (0.001..=1e12).contains(us));
    value.ok_or("give a positive number of microseconds, such as 50 or 17.5")
}
