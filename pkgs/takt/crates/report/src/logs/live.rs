//! The worst case in a tool's output, while that is still arriving.
//!
//! This serves the progress display and the worst case over time. The verdict comes from the
//! readers in `logs`.

/// Far above any row of the tools.
const MAX_LINE_BYTES: usize = 16 << 10;

/// One stream of one tool.
#[derive(Clone, Default)]
pub struct Live {
    unfinished_line: String,
    has_summary_begun: bool,
}

impl Live {
    /// The highest latency on the lines that `text` completes, in µs.
    pub fn feed(&mut self, text: &str) -> Option<f64> {
        let mut worst_us = None::<f64>;
        for piece in text.split_inclusive('\n') {
            if self.unfinished_line.len() <= MAX_LINE_BYTES {
                self.unfinished_line.push_str(piece);
            }
            if piece.ends_with('\n') {
                let on_line = worst_on(self.unfinished_line.trim());
                worst_us = worst_us.into_iter().chain(on_line).reduce(f64::max);
                self.has_summary_begun |= begins_summary(self.unfinished_line.trim());
                self.unfinished_line.clear();
            }
        }
        worst_us
    }

    /// If so, the tool measures no more, though its histogram may take long to arrive.
    pub fn has_summary_begun(&self) -> bool {
        self.has_summary_begun
    }
}

fn begins_summary(line: &str) -> bool {
    const HEADINGS: [&str; 3] = ["---|--param|", "# Histogram", "# RTLA "];
    HEADINGS.iter().any(|heading| line.starts_with(heading))
}

fn worst_on(line: &str) -> Option<f64> {
    /// The summaries of cyclictest, timerlat and oslat.
    const LABELS: [&str; 3] = ["# Max Latencies:", "max:", "Maximum:"];
    let figures = if line.starts_with("RTD|") {
        line.split('|').nth(7)?
    } else if line.starts_with("RTS|") {
        line.split('|').nth(3)?
    } else if is_cyclictest_status(line) && !line.contains("C:      0 ") {
        line.split_once("Max:")?.1
    } else {
        LABELS.iter().find_map(|label| line.strip_prefix(label))?
    };
    let figures = figures.split_whitespace();
    figures
        .filter_map(|word| word.parse().ok())
        // `latency` shows -10000 until it has a figure.
        .filter(|us: &f64| (-9999.0..1e15).contains(us))
        .reduce(f64::max)
}

/// What cyclictest answers to SIGUSR1, between comment lines.
pub(crate) fn is_cyclictest_status(line: &str) -> bool {
    line.starts_with("T:")
}
