//! Prometheus' text format, as node_exporter's textfile collector reads it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Serialize;
use takt_model::text::printable;

const MAX_LABEL_CHARS: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Metric {
    /// Without `takt_`. A counter's ends in `_total`.
    pub name: &'static str,
    pub help: &'static str,
}

pub(crate) const fn metric(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help }
}

type Labels = BTreeMap<&'static str, String>;

#[derive(Serialize)]
struct Sample {
    /// A histogram's `_bucket`, `_sum` or `_count`.
    #[serde(skip_serializing_if = "str::is_empty")]
    suffix: &'static str,
    labels: Labels,
    value: f64,
}

#[derive(Serialize)]
struct Family {
    help: &'static str,
    samples: Vec<Sample>,
    #[serde(skip)]
    seen: HashSet<(&'static str, Labels)>,
}

#[derive(Default, Serialize)]
pub(super) struct Exposition(BTreeMap<String, Family>);

impl Exposition {
    pub(super) fn add(&mut self, metric: Metric, labels: &[(&'static str, &str)], value: f64) {
        self.add_part(metric, "", labels, value);
    }

    /// Each bucket has its upper bound, and the count of what is in no bucket before it.
    pub(super) fn add_histogram(
        &mut self,
        metric: Metric,
        labels: &[(&'static str, &str)],
        buckets: impl Iterator<Item = (f64, u64)>,
        sum: f64,
    ) {
        let mut total = 0.0;
        let bounded = buckets.map(|(bound, count)| (bound.to_string(), count));
        for (bound, count) in bounded.chain([("+Inf".into(), 0)]) {
            total += count as f64;
            self.add_part(
                metric,
                "_bucket",
                &[labels, &[("le", &bound)]].concat(),
                total,
            );
        }
        self.add_part(metric, "_sum", labels, sum);
        self.add_part(metric, "_count", labels, total);
    }

    fn add_part(
        &mut self,
        metric: Metric,
        suffix: &'static str,
        labels: &[(&'static str, &str)],
        value: f64,
    ) {
        let as_text = |value| printable(value).chars().take(MAX_LABEL_CHARS).collect();
        let labels: Labels = (labels.iter().map(|&(name, value)| (name, as_text(value)))).collect();
        let family = self.0.entry(format!("takt_{}", metric.name));
        let family = family.or_insert(Family {
            help: metric.help,
            samples: Vec::new(),
            seen: HashSet::new(),
        });
        // node_exporter answers a series that comes twice with an error.
        if family.seen.insert((suffix, labels.clone())) {
            family.samples.push(Sample {
                suffix,
                labels,
                value,
            });
        }
    }

    /// What the machine does not state gets no sample, and never a zero.
    pub(crate) fn add_known(
        &mut self,
        metric: Metric,
        labels: &[(&'static str, &str)],
        value: Option<f64>,
    ) {
        if let Some(value) = value {
            self.add(metric, labels, value);
        }
    }

    pub(crate) fn add_flag(
        &mut self,
        metric: Metric,
        labels: &[(&'static str, &str)],
        is_set: bool,
    ) {
        self.add(metric, labels, f64::from(u8::from(is_set)));
    }
}

impl fmt::Display for Exposition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, family) in &self.0 {
            let kind = match name.ends_with("_total") {
                true => "counter",
                false if family.samples.iter().any(|it| !it.suffix.is_empty()) => "histogram",
                false => "gauge",
            };
            writeln!(out, "# HELP {name} {}\n# TYPE {name} {kind}", family.help)?;
            for Sample {
                suffix,
                labels,
                value,
            } in &family.samples
            {
                let quoted = |(label, text): (&&str, &String)| {
                    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
                    format!("{label}=\"{text}\"")
                };
                match labels.iter().map(quoted).collect::<Vec<_>>().join(",") {
                    labels if labels.is_empty() => writeln!(out, "{name}{suffix} {value}")?,
                    labels => writeln!(out, "{name}{suffix}{{{labels}}} {value}")?,
                }
            }
        }
        Ok(())
    }
}
