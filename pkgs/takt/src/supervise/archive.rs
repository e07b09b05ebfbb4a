//! All that the supervisor writes to a disk, in a thread apart, so that a slow disk hides no hang.

use std::io;
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use takt_channel::health::journal;
use takt_channel::memory::Memory;
use takt_model::health::CycleTimes;
use takt_sys::warning::{warn, warn_on_error};
use takt_sys::{Machine, files};

use super::incident::Incident;
use super::judge::LOOK_EVERY;
use super::ring::Ring;
use crate::guest::console::log::{self, CONSOLE, JOURNAL, Log};

const RECORDED_LINES: usize = 100;
/// The guest's last words about an incident come a moment after it.
const AFTERMATH: Duration = Duration::from_secs(1);
/// A power cut costs the journal this much.
const SYNC_EVERY: Duration = Duration::from_secs(1);

/// An incident without its lines and its cause.
pub(super) struct Draft {
    pub incident: Incident,
    /// The miss at which the ring was frozen, and when it was seen.
    pub frozen_at: Option<(CycleTimes, Range<u64>)>,
}

pub(super) struct Archive<'a> {
    machine: &'a Machine,
    name: &'a str,
    journal: Option<(&'a Memory, Log<io::Sink>)>,
    taken_words: u32,
    unsynced_since: Option<Instant>,
}

impl<'a> Archive<'a> {
    pub(super) fn new(machine: &'a Machine, name: &'a str) -> Self {
        Self {
            machine,
            name,
            journal: None,
            taken_words: 0,
            unsynced_since: None,
        }
    }

    /// `is_resumed` when an earlier supervisor has kept the start of it.
    pub(super) fn keep_journal(&mut self, memory: &'a Memory, max_mib: u64, is_resumed: bool) {
        let folder = super::logs_of(self.machine, self.name);
        warn_on_error(files::make_private_folder(&folder));
        let log = Log::new(
            &folder.join(JOURNAL),
            max_mib.saturating_mul(1 << 20),
            io::sink(),
        );
        self.journal = Some((memory, log));
        self.taken_words = journal::written_words(memory) * u32::from(is_resumed);
    }

    /// Until the sender is dropped.
    pub(super) fn run(mut self, drafts: Receiver<Draft>, ring: Option<&Ring>) {
        loop {
            match drafts.recv_timeout(LOOK_EVERY) {
                Ok(draft) => self.complete(draft, ring),
                Err(RecvTimeoutError::Timeout) => self.take_journal(SYNC_EVERY),
                Err(RecvTimeoutError::Disconnected) => return self.take_journal(Duration::ZERO),
            }
        }
    }

    fn take_journal(&mut self, sync_after: Duration) {
        let Some((memory, log)) = &mut self.journal else {
            return;
        };
        let text = journal::take(*memory, &mut self.taken_words);
        if !text.is_empty() {
            log.record(&text);
            self.unsynced_since.get_or_insert_with(Instant::now);
        }
        if (self.unsynced_since.take_if(|it| it.elapsed() >= sync_after)).is_some() {
            log.sync();
        }
    }

    fn complete(
        &mut self,
        Draft {
            mut incident,
            frozen_at,
        }: Draft,
        ring: Option<&Ring>,
    ) {
        std::thread::sleep(AFTERMATH);
        self.take_journal(Duration::ZERO);
        let mut lines_of = |file: std::path::PathBuf| {
            log::last_lines(&file, RECORDED_LINES).unwrap_or_else(|error| {
                incident.notes.push(format!("{error:#}"));
                Vec::new()
            })
        };
        incident.journal = lines_of(super::logs_of(self.machine, self.name).join(JOURNAL));
        incident.console = lines_of(self.machine.path(log::folder_of(self.name)).join(CONSOLE));
        if let Some((ring, (miss, seen_ns))) = ring.zip(frozen_at) {
            match ring.explain(miss, &seen_ns) {
                Ok(cause) => incident.cause = Some(cause),
                Err(error) => incident.notes.push(format!("No cause: {error:#}")),
            }
            warn_on_error(ring.instance.start());
        }
        match incident.store(self.machine) {
            Ok(id) => eprintln!("takt: the evidence is in 'takt incidents {id}'"),
            Err(error) => warn(error.context("the incident's record is lost")),
        }
    }
}
