//! Storing a run while it goes on, so that a power cut keeps what was measured.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use takt_model::run::Run;

/// Stands in the file until the run has ended.
const UNFINISHED: &str = "it has no end: the power failed, takt was killed, or it is still running";
const SHORTEST_PAUSE_S: f64 = 2.0;
const LONGEST_PAUSE_S: f64 = 60.0;

pub struct Checkpoints {
    path: PathBuf,
    /// Apart from the measurement, because a loaded disk can take seconds.
    writer: Option<JoinHandle<Result<()>>>,
    stored_at_s: f64,
    stored_worst_us: Option<f64>,
}

impl Checkpoints {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            writer: None,
            stored_at_s: 0.0,
            stored_worst_us: None,
        }
    }

    /// Stores the run if it is time to. An error is that of the checkpoint before.
    pub fn offer(&mut self, run: &Run) -> Result<()> {
        // The file grows, so it is rewritten ever more seldom; but a new worst case is the result.
        let pause_s = if run.worst_so_far_us() == self.stored_worst_us {
            (run.elapsed_s / 20.0).clamp(SHORTEST_PAUSE_S, LONGEST_PAUSE_S)
        } else {
            SHORTEST_PAUSE_S
        };
        let is_writing = self.writer.as_ref().is_some_and(|it| !it.is_finished());
        if is_writing || run.elapsed_s < self.stored_at_s + pause_s {
            return Ok(());
        }
        let before = self.wait();
        (self.stored_at_s, self.stored_worst_us) = (run.elapsed_s, run.worst_so_far_us());
        let run = Run {
            interruption: Some(UNFINISHED.into()),
            ..run.clone()
        };
        let path = self.path.clone();
        self.writer = Some(thread::spawn(move || takt_sys::runs::store(&path, &run)));
        before
    }

    /// For the checkpoint that is being written.
    pub fn wait(&mut self) -> Result<()> {
        let joined = self.writer.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.map_err(|_| anyhow!("the writer of checkpoints panicked"))?
    }

    pub fn finish(mut self, run: &Run) -> Result<()> {
        // Whatever became of the last checkpoint, this replaces it.
        let _ = self.wait();
        takt_sys::runs::store(&self.path, run)
    }
}
