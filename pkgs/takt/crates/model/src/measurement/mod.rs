//! What one benchmark says about itself, whichever tool ran it.

mod histogram;
mod spread;
mod timeline;

pub use histogram::Histogram;
pub use spread::{Spread, Statistics};
pub use timeline::{Point, Timeline};

/// The one fact that shifts the figures.
pub const TIMER_GRAVITY: &str = "Timer gravity";

/// The tools count whole seconds and spend part of one on starting.
const CLOCK_SLACK_S: f64 = 1.5;

/// Twice the kernel's longest command line.
const MAX_FACT_CHARS: usize = 4096;

/// A figure that the source does not state is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    pub tool: &'static str,
    pub min_us: Option<f64>,
    pub avg_us: Option<f64>,
    pub max_us: Option<f64>,
    /// A bound on the maximum, when only a bucket or a threshold shows it.
    pub max_bound_us: Option<f64>,
    pub samples: Option<u64>,
    pub overruns: Option<u64>,
    pub mode_switches: Option<u64>,
    /// Commands, interrupts or frames that got no answer, and so are no samples.
    pub lost: Option<u64>,
    /// The fewest samples that pass, where a count takes the place of a duration.
    pub min_samples: Option<u64>,
    pub duration_s: Option<f64>,
    pub period_us: Option<f64>,
    pub histogram: Option<Histogram>,
    pub timeline: Timeline,
    pub statistics: Statistics,
    /// The threads or CPUs that the figures merge, where the tool tells them apart.
    pub threads: Vec<Thread>,
    /// What the log says about its setting, such as the kernel, by name.
    pub facts: Vec<(&'static str, String)>,
    /// How it showed that there was no bus to measure.
    pub unplugged: Option<String>,
    /// Proof of a bad run that no figure carries.
    pub breaches: Vec<String>,
    /// Why the figures may not be the whole truth.
    pub doubts: Vec<String>,
    /// What was assumed, and what the figures do not cover.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Thread {
    pub name: String,
    pub min_us: Option<f64>,
    pub avg_us: Option<f64>,
    pub max_us: Option<f64>,
    pub samples: Option<u64>,
}

impl Measurement {
    pub fn of(tool: &'static str) -> Self {
        Self {
            tool,
            ..Self::default()
        }
    }

    pub fn doubt(&mut self, doubt: impl Into<String>) {
        extend_new(&mut self.doubts, [doubt.into()]);
    }

    pub fn breach(&mut self, breach: impl Into<String>) {
        extend_new(&mut self.breaches, [breach.into()]);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        extend_new(&mut self.notes, [note.into()]);
    }

    /// Keeps the first value of each name.
    pub fn fact(&mut self, name: &'static str, value: &str) {
        if self.facts.iter().all(|(known, _)| *known != name) {
            let value = value.trim().chars().take(MAX_FACT_CHARS);
            self.facts.push((name, value.collect()));
        }
    }

    /// Lists these figures as those of one thread, so that they outlast a merge.
    pub fn named(mut self, name: String) -> Self {
        self.threads = vec![Thread {
            name,
            min_us: self.min_us,
            avg_us: self.avg_us,
            max_us: self.max_us,
            samples: self.samples,
        }];
        self
    }

    /// For tools that drop fractions of a microsecond: their 50 may have been 50.9.
    pub fn allow_for_dropped_fraction(&mut self) {
        let bound_us = self.max_us.map(|max_us| max_us + 1.0);
        self.max_bound_us = combine(self.max_bound_us, bound_us, f64::max);
    }

    pub fn raise_max(&mut self, seen_us: f64) {
        self.max_us = combine(self.max_us, Some(seen_us), f64::max);
    }

    pub fn lower_min(&mut self, seen_us: f64) {
        self.min_us = combine(self.min_us, Some(seen_us), f64::min);
    }

    /// Holds the figures of one thread against each other, and derives what follows from them.
    pub fn cross_checked(mut self) -> Self {
        // Some tools round the mean and the extremes differently.
        if let (Some(min), Some(avg), Some(max)) = (self.min_us, self.avg_us, self.max_us)
            && (min > max || avg < min - 1.0 || avg > max + 1.0)
        {
            self.doubt(format!(
                "minimum {min}, mean {avg} and maximum {max} µs disagree"
            ));
        }
        if let (Some(histogram), Some(samples)) = (&self.histogram, self.samples)
            && histogram.total() != samples
        {
            let total = histogram.total();
            self.doubt(format!(
                "the histogram holds {total} samples, the summary {samples}"
            ));
        }
        if self.samples == Some(0) {
            self.doubt("a thread took no samples");
        }
        if let Some(period_us) = self.period_us {
            self.check_overruns(period_us);
            self.check_sample_rate(period_us);
        }
        self
    }

    fn check_overruns(&mut self, period_us: f64) {
        let Some(max_us) = self.max_us else { return };
        if max_us < period_us {
            self.overruns = self.overruns.or(self.doubts.is_empty().then_some(0));
        } else if self.overruns.unwrap_or(0) == 0 {
            self.overruns = None;
            self.breach(format!(
                "a wake-up came a whole period ({period_us} µs) late: an overrun"
            ));
        }
    }

    fn check_sample_rate(&mut self, period_us: f64) {
        let (Some(samples), Some(duration_s)) = (self.samples, self.duration_s) else {
            return;
        };
        let period_s = period_us / 1e6;
        let sampled_s = samples as f64 * period_s;
        let missed_s = self.overruns.unwrap_or(0) as f64 * period_s;
        let slack_s = CLOCK_SLACK_S + period_s;
        if sampled_s + missed_s < duration_s - slack_s || sampled_s > duration_s * 1.001 + slack_s {
            self.doubt(format!(
                "{samples} samples at {period_us} µs make {sampled_s:.1} s, not the run's {duration_s} s"
            ));
        }
    }

    /// Joins threads that ran side by side: extremes, sums and the shortest duration.
    pub fn merge(threads: impl IntoIterator<Item = Self>) -> Option<Self> {
        threads.into_iter().reduce(Self::beside)
    }

    fn beside(mut self, mut other: Self) -> Self {
        self.avg_us = match (
            self.avg_us.zip(self.samples),
            other.avg_us.zip(other.samples),
        ) {
            (Some((a_us, a)), Some((b_us, b))) if a > 0 || b > 0 => {
                let share = b as f64 / (a as f64 + b as f64);
                Some(a_us + (b_us - a_us) * share)
            }
            _ => None,
        };
        self.min_us = combine(self.min_us, other.min_us, f64::min);
        self.samples = combine(self.samples, other.samples, u64::saturating_add);
        self.overruns = sum_of_faults(self.overruns, other.overruns);
        self.mode_switches = sum_of_faults(self.mode_switches, other.mode_switches);
        self.duration_s = self.duration_s.zip(other.duration_s).map(|(a, b)| a.min(b));
        self.period_us = self.period_us.filter(|_| self.period_us == other.period_us);
        self.histogram = self
            .histogram
            .zip(other.histogram.take())
            .and_then(|(a, b)| a.plus(b));
        self.statistics = self.statistics.pooled(other.statistics);
        self.threads.append(&mut other.threads);
        self.absorb(other);
        self
    }

    /// Takes over all of `other` that cannot be counted twice: its worst case, and its words.
    pub fn absorb(&mut self, other: Self) {
        self.timeline.extend(other.timeline);
        for (name, value) in other.facts {
            self.fact(name, &value);
        }
        self.max_us = combine(self.max_us, other.max_us, f64::max);
        self.max_bound_us = combine(self.max_bound_us, other.max_bound_us, f64::max);
        extend_new(&mut self.breaches, other.breaches);
        extend_new(&mut self.doubts, other.doubts);
        extend_new(&mut self.notes, other.notes);
    }

    /// For tools that count overflows apart: the top bucket holds the maximum, unless they do.
    pub fn attach(&mut self, histogram: Histogram) {
        let max_index = self.max_us.map(|max_us| histogram.index_of(max_us));
        let top = histogram.top_index();
        let agrees = if histogram.overflows > 0 {
            max_index > top
        } else {
            max_index == top
        };
        if !agrees && histogram.total() > 0 {
            self.doubt("the histogram disagrees with the stated maximum");
        }
        if let Some(top) = top {
            self.raise_max(histogram.floor_us(top));
        }
        self.histogram = Some(histogram);
    }

    /// The most that the true maximum can be.
    pub fn max_ceiling_us(&self) -> Option<f64> {
        combine(self.max_us, self.max_bound_us, f64::max)
    }

    /// A latency that `percent` of the samples did not exceed. `None` when there are too
    /// few samples to tell it from the maximum.
    pub fn percentile_us(&self, percent: f64) -> Option<f64> {
        let (histogram, ceiling_us) = (self.histogram.as_ref()?, self.max_ceiling_us()?);
        let total = histogram.total();
        let allowed_above = (total as f64 * (100.0 - percent) / 100.0 + 1e-6) as u64;
        if allowed_above == 0 {
            return None;
        }
        let mut above = total;
        for (&index, &count) in &histogram.counts {
            above = above.saturating_sub(count);
            if above <= allowed_above {
                return Some((histogram.floor_us(index) + histogram.width_us).min(ceiling_us));
            }
        }
        Some(ceiling_us)
    }
}

/// Bounded, because a damaged log can have something wrong on every line.
fn extend_new(texts: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for text in more {
        if texts.len() < 16 && !texts.contains(&text) {
            texts.push(text);
        }
    }
}

fn combine<T>(a: Option<T>, b: Option<T>, join: fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(join)
}

/// Known faults count even beside an unknown, but "none" needs every thread's word.
pub fn sum_of_faults(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    combine(a, b, u64::saturating_add).filter(|&sum| sum > 0 || a == b)
}
