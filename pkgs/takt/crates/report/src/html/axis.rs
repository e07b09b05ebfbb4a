//! From figures to places in a plot, and the ticks that explain them.

use crate::figures::{duration, to_whole_ns};

/// Beyond this, a linear axis squeezes the bulk of the samples into its first few points.
const WIDEST_LINEAR_US: f64 = 120.0;
/// Keeps the highest figure off the frame.
const MARGIN: f64 = 1.08;
const MAX_TICKS: usize = 9;
const CLOCK_STEPS_S: [f64; 14] = [
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21_600.0,
    43_200.0,
];

pub(super) struct Axis {
    pub title: String,
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub(super) fn latency(title: &str, lowest_us: f64, highest_us: f64) -> Self {
        if highest_us > WIDEST_LINEAR_US {
            // The first bucket begins at 0, which a logarithmic axis never reaches.
            let low = [10.0, 1.0]
                .into_iter()
                .find(|&low| low < lowest_us)
                .unwrap_or(0.5);
            let title = format!("{title}, µs (logarithmic)");
            return Self::logarithmic(title, low, highest_us * MARGIN.powi(4));
        }
        let high = highest_us.max(0.01) * MARGIN;
        Self::linear(format!("{title}, µs"), high, round_step(high), short)
    }

    pub(super) fn samples(title: &str, most: u64) -> Self {
        // Starts below 1, so that a single sample has a bar.
        let title = format!("{title} (logarithmic)");
        Self::logarithmic(title, 0.3, (most as f64 * 4.0).max(1000.0))
    }

    pub(super) fn time(duration_s: f64) -> Self {
        let high = duration_s.max(1.0);
        let fits = |step_s: &f64| high / step_s < MAX_TICKS as f64;
        let days = || round_step(high / 86_400.0).ceil() * 86_400.0;
        let step_s = CLOCK_STEPS_S.into_iter().find(fits).unwrap_or_else(days);
        Self::linear("Time since the start".into(), high, step_s, duration)
    }

    /// The n-th name stands at n + 0.5.
    pub(super) fn named(title: &str, names: impl Iterator<Item = String>) -> Self {
        let ticks: Vec<_> = (0..).map(|n| f64::from(n) + 0.5).zip(names).collect();
        Self {
            title: title.into(),
            low: 0.0,
            high: ticks.len() as f64,
            is_logarithmic: false,
            ticks,
        }
    }

    fn linear(title: String, high: f64, step: f64, label: impl Fn(f64) -> String) -> Self {
        let values = (0..=MAX_TICKS).map(|n| n as f64 * step);
        let ticks = values.filter(|&at| at <= high).map(|at| (at, label(at)));
        Self {
            title,
            low: 0.0,
            high,
            is_logarithmic: false,
            ticks: ticks.collect(),
        }
    }

    fn logarithmic(title: String, low: f64, high: f64) -> Self {
        let powers = low.log10().floor() as i32..=high.log10().floor().min(30.0) as i32;
        let values = |factors: &'static [f64]| -> Vec<f64> {
            let decade = |power| factors.iter().map(move |factor| factor * 10f64.powi(power));
            let all = powers.clone().flat_map(decade);
            all.filter(|at| (low..=high).contains(at)).collect()
        };
        let fine = Some(values(&[1.0, 2.0, 5.0])).filter(|fine| fine.len() <= MAX_TICKS + 2);
        let values = fine.unwrap_or_else(|| values(&[1.0]));
        let stride = values.len().div_ceil(MAX_TICKS + 2).max(1);
        let ticks = values.into_iter().step_by(stride).map(|at| (at, short(at)));
        Self {
            title,
            low,
            high,
            is_logarithmic: true,
            ticks: ticks.collect(),
        }
    }

    /// From 0 to 1 along the axis.
    pub(super) fn share(&self, value: f64) -> f64 {
        let value = value.max(self.low).min(self.high);
        if self.is_logarithmic {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            value / self.high
        }
    }
}

/// 1, 2 or 5 times a power of ten.
fn round_step(span: f64) -> f64 {
    let least = span / MAX_TICKS as f64;
    let decade = 10f64.powf(least.log10().floor());
    let factor = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|factor| factor * decade >= least);
    factor.unwrap_or(10.0) * decade
}

/// Short enough for the margin: 20, 500, 10³, 2·10⁴.
fn short(value: f64) -> String {
    if value < 1000.0 {
        return to_whole_ns(value).to_string();
    }
    let scientific = format!("{value:.0e}");
    let (factor, power) = scientific.split_once('e').unwrap_or_default();
    let raised = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize);
    let power: String = power.chars().filter_map(raised).collect();
    match factor {
        "1" => format!("10{power}"),
        _ => format!("{factor}·10{power}"),
    }
}
