//! What is kept of a guest's console or journal: two files of bounded size, and of the console a
//! part in the host's journal. A guest that floods must neither wear out the disk nor push the host's own messages out of the journal.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use takt_sys::{files, is_absent};

use super::filter::Filter;

pub const CONSOLE: &str = "console.log";
pub const JOURNAL: &str = "journal.log";
const MAX_LOG_BYTES: u64 = 64 << 20;
const MAX_LINE_BYTES: usize = 1000;
/// What the journal stores with each line, about.
const JOURNAL_ENTRY_BYTES: usize = 200;

pub fn folder_of(guest_name: &str) -> PathBuf {
    Path::new("/var/log/takt").join(guest_name)
}

fn older_than(file: &Path) -> PathBuf {
    file.with_extension("log.1")
}

/// All that is kept, oldest first. QEMU's user can write these files, so they are filtered again.
pub fn read(file: &Path) -> Result<String> {
    let mut text = String::new();
    for part in [&older_than(file), file] {
        match files::read_text(part, MAX_LOG_BYTES) {
            Err(error) if is_absent(&error) => {}
            part => text += &Filter::for_text().pass(part?.as_bytes()),
        }
    }
    Ok(text)
}

/// Reads only the files' ends, as the guests run meanwhile.
pub fn last_lines(file: &Path, count: usize) -> Result<Vec<String>> {
    const END_BYTES: u64 = 32 << 10;
    let mut end = Vec::new();
    for part in [&older_than(file), file] {
        let mut read_end = || {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let mut file = File::options().read(true).custom_flags(flags).open(part)?;
            file.seek(SeekFrom::Start(
                file.metadata()?.len().saturating_sub(END_BYTES),
            ))?;
            file.take(END_BYTES).read_to_end(&mut end)
        };
        match read_end() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => drop(outcome.with_context(|| format!("cannot read {}", part.display()))?),
        }
    }
    // If the newer file fills this, nothing of the older one belongs before it.
    let text = Filter::for_text().pass(&end[end.len().saturating_sub(END_BYTES as usize)..]);
    let lines: Vec<_> = text
        .lines()
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect();
    Ok(lines[lines.len().saturating_sub(count)..].to_vec())
}

/// A rate with room for bursts. Once it is spent, it stays shut until it has recovered a little.
struct Budget {
    left_bytes: f64,
    burst_bytes: f64,
    bytes_per_s: f64,
    counted_at: Instant,
    is_shut: bool,
}

enum Admission {
    Granted,
    FirstRefusal,
    Refused,
}

impl Budget {
    fn new(burst_bytes: u32, bytes_per_s: u32) -> Self {
        Self {
            left_bytes: burst_bytes.into(),
            burst_bytes: burst_bytes.into(),
            bytes_per_s: bytes_per_s.into(),
            counted_at: Instant::now(),
            is_shut: false,
        }
    }

    fn admit(&mut self, bytes: usize) -> Admission {
        const REOPENS_AT_BYTES: f64 = 16384.0;
        let before = std::mem::replace(&mut self.counted_at, Instant::now());
        let earned_bytes = (self.counted_at - before).as_secs_f64() * self.bytes_per_s;
        self.left_bytes = self.burst_bytes.min(self.left_bytes + earned_bytes);
        let needed_bytes = if self.is_shut {
            REOPENS_AT_BYTES
        } else {
            bytes as f64
        };
        let was_shut = std::mem::replace(&mut self.is_shut, self.left_bytes < needed_bytes);
        match (self.is_shut, was_shut) {
            (false, _) => {
                self.left_bytes -= bytes as f64;
                Admission::Granted
            }
            (true, false) => Admission::FirstRefusal,
            (true, true) => Admission::Refused,
        }
    }
}

pub struct Log<Journal> {
    filter: Filter,
    /// What has come of the line that is not ended yet.
    line: String,
    files: Files,
    file_budget: Budget,
    journal: Journal,
    journal_budget: Budget,
}

impl<Journal: Write> Log<Journal> {
    pub fn new(file: &Path, max_bytes: u64, journal: Journal) -> Self {
        let mut files = Files {
            path: file.to_owned(),
            max_file_bytes: max_bytes.min(MAX_LOG_BYTES) / 2,
            newer: None,
        };
        files.append(&format!("\n{} takt: the guest starts\n", now()));
        Self {
            filter: Filter::for_text(),
            line: String::new(),
            files,
            // What a real port carries at 115200 baud.
            file_budget: Budget::new(2 << 20, 11520),
            journal,
            journal_budget: Budget::new(512 << 10, 100),
        }
    }

    pub fn record(&mut self, bytes: &[u8]) {
        let text = self.filter.pass(bytes);
        let mut piece = String::new();
        for character in text.chars() {
            if self.line.is_empty() {
                if character == '\n' {
                    continue;
                }
                piece = format!("{} ", now());
            }
            piece.push(character);
            self.line.push(character);
            if character != '\n' && self.line.len() >= MAX_LINE_BYTES {
                piece.push('\n');
                self.line.push('\n');
            }
            if self.line.ends_with('\n') {
                self.write_to_file(&std::mem::take(&mut piece));
                self.end_line();
            }
        }
        // A prompt, or a dying guest's last words, has no end.
        if !piece.is_empty() {
            self.write_to_file(&piece);
        }
    }

    /// So that it outlasts a power cut. A disk that fails here has cost the log already.
    pub fn sync(&self) {
        let _ = self.files.newer.as_ref().map(|(file, _)| file.sync_all());
    }

    fn write_to_file(&mut self, piece: &str) {
        match self.file_budget.admit(piece.len()) {
            Admission::Granted => self.files.append(piece),
            Admission::FirstRefusal => {
                let notice = format!("\n{} takt: the guest floods; some is left out\n", now());
                self.files.append(&notice);
            }
            Admission::Refused => {}
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let entry = match self.journal_budget.admit(line.len() + JOURNAL_ENTRY_BYTES) {
            // The bar keeps a guest from passing for takt, or choosing a log level.
            Admission::Granted => format!("| {line}"),
            Admission::FirstRefusal => {
                "takt: the guest says much; see 'takt console --log'\n".into()
            }
            Admission::Refused => return,
        };
        // A journal that is down is no reason to stop the console.
        let _ = self.journal.write_all(entry.as_bytes());
    }
}

fn now() -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_millis(SystemTime::now())
}

struct Files {
    path: PathBuf,
    max_file_bytes: u64,
    /// With its size.
    newer: Option<(File, u64)>,
}

impl Files {
    /// A full disk costs the log, and not the guest. Each piece tries anew.
    fn append(&mut self, piece: &str) {
        self.newer = self.try_append(piece).ok();
    }

    fn try_append(&mut self, piece: &str) -> io::Result<(File, u64)> {
        let path = &self.path;
        let open = || {
            let file = File::options().create(true).append(true).open(path)?;
            let size_bytes = file.metadata()?.len();
            io::Result::Ok((file, size_bytes))
        };
        let (mut file, mut size_bytes) = self.newer.take().map_or_else(open, Ok)?;
        if size_bytes + piece.len() as u64 > self.max_file_bytes {
            fs::rename(path, older_than(path))?;
            (file, size_bytes) = open()?;
        }
        file.write_all(piece.as_bytes())?;
        Ok((file, size_bytes + piece.len() as u64))
    }
}
