//! Polling with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

/// Tries until `attempt` succeeds. Past `timeout`, its last error stands.
pub fn retry<T>(
    timeout: Duration,
    pause: Duration,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(_) if started.elapsed() < timeout => sleep(pause),
            outcome => return outcome,
        }
    }
}
