//! The worst case over time.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// In any order; threads that ran side by side have their points mixed.
    pub points: Vec<Point>,
    /// Each point is the worst so far, and not that of its own interval.
    pub is_cumulative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Since the start of the run.
    pub at_s: f64,
    pub worst_us: f64,
}

impl Timeline {
    pub fn record(&mut self, at_s: f64, worst_us: f64) {
        self.points.push(Point { at_s, worst_us });
    }

    /// For a display that shows only the maximum so far. Keeps the points at which it rose.
    pub fn record_so_far(&mut self, at_s: f64, worst_us: f64) {
        self.is_cumulative = true;
        if self
            .points
            .last()
            .is_none_or(|last| worst_us > last.worst_us)
        {
            self.record(at_s, worst_us);
        }
    }

    /// The points at which the worst so far rose, in order.
    pub fn rises(&self) -> Vec<Point> {
        let mut points = self.points.clone();
        points.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
        let mut rising = Self::default();
        for point in points {
            rising.record_so_far(point.at_s, point.worst_us);
        }
        rising.points
    }

    /// Keeps only what shows the worst so far: its rises, and the end.
    pub fn condense(&mut self) {
        let end = self.points.iter().max_by(|a, b| a.at_s.total_cmp(&b.at_s));
        self.points = self.rises().into_iter().chain(end.copied()).collect();
    }

    pub fn extend(&mut self, other: Self) {
        self.is_cumulative |= other.is_cumulative;
        self.points.extend(other.points);
    }

    /// The first of the highest points.
    pub fn peak(&self) -> Option<Point> {
        self.points.iter().copied().max_by(|a, b| {
            let by_latency = a.worst_us.total_cmp(&b.worst_us);
            by_latency.then(b.at_s.total_cmp(&a.at_s))
        })
    }
}
