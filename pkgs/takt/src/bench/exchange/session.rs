//! What a source is to measure, and where its results go.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use takt_model::plan::Guest;
use takt_sys::Machine;

pub(super) enum Event {
    Answered(Duration),
    Lost,
    Faults(Option<u64>, Option<u64>),
    Note(String),
}

pub struct Session<'a> {
    pub machine: &'a Machine,
    pub name: &'a str,
    pub guest: &'a Guest,
    pub count: u64,
    pub period: Duration,
    pub(super) events: SyncSender<Event>,
    pub stop: &'a AtomicBool,
}

impl Session<'_> {
    /// Neither allocates nor makes a system call.
    pub fn answered(&self, latency: Duration) {
        self.send(Event::Answered(latency));
    }

    pub fn lost(&self) {
        self.send(Event::Lost);
    }

    /// The guest program's totals since the run began.
    pub fn faults(&self, overruns: Option<u64>, mode_switches: Option<u64>) {
        self.send(Event::Faults(overruns, mode_switches));
    }

    /// A line for the report.
    pub fn note(&self, text: &str) {
        self.send(Event::Note(text.into()));
    }

    /// Whether the source should return now.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn send(&self, event: Event) {
        // The receiver outlives the source.
        let _ = self.events.send(event);
    }
}
