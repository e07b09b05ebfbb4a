//! Count, mean and standard deviation, which can be pooled over threads.

use serde::Serialize;

/// The table that `latency -s` prints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    /// Of each second's best sample.
    pub min: Option<Spread>,
    /// Of all samples.
    pub avg: Option<Spread>,
    /// Of each second's worst sample.
    pub max: Option<Spread>,
}

impl Statistics {
    pub fn pooled(self, other: Self) -> Self {
        let pool = |a: Option<Spread>, b| Some(a?.pooled(b?));
        Self {
            min: pool(self.min, other.min),
            avg: pool(self.avg, other.avg),
            max: pool(self.max, other.max),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub samples: u64,
    pub mean_us: f64,
    pub std_dev_us: f64,
    /// Each sample counted as its bucket's lower edge, so the mean is too low.
    pub from_buckets: bool,
}

impl Spread {
    /// Of latencies, each with the number of its samples.
    pub fn of(values: impl Iterator<Item = (f64, u64)>, from_buckets: bool) -> Option<Self> {
        let alike = |(mean_us, samples)| Self {
            samples,
            mean_us,
            std_dev_us: 0.0,
            from_buckets,
        };
        values.map(alike).reduce(Self::pooled)
    }

    fn pooled(self, other: Self) -> Self {
        let (a, b) = (self.samples as f64, other.samples as f64);
        let (gap_us, share) = (other.mean_us - self.mean_us, b / (a + b).max(1.0));
        let squares = self.squares() + other.squares() + gap_us * gap_us * a * share;
        Self {
            samples: self.samples.saturating_add(other.samples),
            mean_us: self.mean_us + gap_us * share,
            std_dev_us: (squares / (a + b - 1.0).max(1.0)).sqrt(),
            from_buckets: self.from_buckets || other.from_buckets,
        }
    }

    /// The sum of the squared distances from the mean.
    fn squares(&self) -> f64 {
        self.std_dev_us.powi(2) * self.samples.saturating_sub(1) as f64
    }
}
