//! Samples in buckets of one width.

use std::collections::BTreeMap;

use super::Spread;

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    pub width_us: f64,
    /// By bucket index, without the empty buckets.
    pub counts: BTreeMap<u64, u64>,
    /// Samples beyond the buckets.
    pub overflows: u64,
}

impl Histogram {
    pub fn new(width_us: f64, buckets: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut histogram = Self {
            width_us,
            counts: BTreeMap::new(),
            overflows: 0,
        };
        histogram.extend(buckets);
        histogram
    }

    fn extend(&mut self, buckets: impl IntoIterator<Item = (u64, u64)>) {
        for (index, count) in buckets.into_iter().filter(|&(_, count)| count > 0) {
            let held = self.counts.entry(index).or_default();
            *held = held.saturating_add(count);
        }
    }

    pub fn total(&self) -> u64 {
        self.counts
            .values()
            .fold(self.overflows, |sum, &count| sum.saturating_add(count))
    }

    pub fn top_index(&self) -> Option<u64> {
        self.counts.keys().next_back().copied()
    }

    pub fn floor_us(&self, index: u64) -> f64 {
        // Whole nanoseconds, so that 3 × 0.1 is not 0.30000000000000004.
        (index as f64 * self.width_us * 1000.0).round() / 1000.0
    }

    pub fn index_of(&self, latency_us: f64) -> u64 {
        (latency_us / self.width_us + 1e-6) as u64
    }

    /// For tools whose last bucket also takes all that lies beyond it.
    pub fn treat_top_as_overflow(&mut self) {
        if let Some((_, count)) = self.counts.pop_last() {
            self.overflows = self.overflows.saturating_add(count);
        }
    }

    /// The lower and upper edge and the samples of each bucket that has any.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, f64, u64)> {
        self.counts.iter().map(|(&index, &count)| {
            (
                self.floor_us(index),
                self.floor_us(index.saturating_add(1)),
                count,
            )
        })
    }

    /// Of the samples within the buckets.
    pub fn spread(&self) -> Option<Spread> {
        let floors = self.buckets().map(|(from_us, _, count)| (from_us, count));
        Spread::of(floors, true)
    }

    /// `None` if the buckets differ in width.
    pub(super) fn plus(mut self, other: Self) -> Option<Self> {
        self.extend(other.counts);
        self.overflows = self.overflows.saturating_add(other.overflows);
        (self.width_us == other.width_us).then_some(self)
    }
}
