//! How far a run has come, and its worst case so far.

use std::time::Duration;

use takt_model::run::Run;

/// A log gets a line for each tenth of the run, and for a new worst case this often at most.
const LOG_PAUSE_S: u64 = 5;

/// One line that a terminal rewrites, or a few lines for a log.
pub struct Progress {
    is_terminal: bool,
    shown: Option<(u64, Option<f64>)>,
}

impl Progress {
    pub fn new(is_terminal: bool) -> Self {
        Self {
            is_terminal,
            shown: None,
        }
    }

    /// What to print now, if anything.
    pub fn update(&mut self, run: &Run) -> Option<String> {
        let total_s = u64::from(run.method.duration_s);
        let (now_s, worst_us) = (run.elapsed_s as u64, run.worst_so_far_us());
        let is_due = self.shown.is_none_or(|(shown_s, shown_us)| {
            let pause_s = match self.is_terminal {
                true => 1,
                false if worst_us == shown_us => (total_s / 10).max(LOG_PAUSE_S),
                false => LOG_PAUSE_S,
            };
            now_s >= shown_s + pause_s || shown_us.is_none() && worst_us.is_some()
        });
        if !is_due {
            return None;
        }
        self.shown = Some((now_s, worst_us));
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
        let limit_us = run.max_latency_us;
        let worst = match worst_us {
            None => "no figure yet".into(),
            Some(us) if run.emulated => format!("worst so far {us} µs (emulated)"),
            Some(us) if us > limit_us => format!("worst so far {us} µs, OVER {limit_us} µs"),
            Some(us) => format!("worst so far {us} µs of {limit_us} µs"),
        };
        let line = match &run.exchanges {
            None => format!("{} of {}, {worst}", time(now_s.min(total_s)), time(total_s)),
            Some(it) => format!("{} of {}, {} lost, {worst}", it.sent(), it.planned, it.lost),
        };
        Some(match self.is_terminal {
            true => format!("\r  {line:<70}"),
            false => format!("  {line}\n"),
        })
    }

    /// What ends the display.
    pub(crate) fn ending(&self) -> &'static str {
        match self.shown {
            Some(_) if self.is_terminal => "\n",
            _ => "",
        }
    }
}
