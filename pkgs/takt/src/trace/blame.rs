//! From a timeline to a culprit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::timeline::{Holder, Kind, Stretch, Timeline};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub holder: Holder,
    pub held_us: f64,
    /// How often it took the CPU.
    pub times: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub culprit: Share,
    /// All who had the CPU while the sample was late, the longest first.
    pub holders: Vec<Share>,
    /// That time, on the trace's clock.
    pub from_s: f64,
    pub to_s: f64,
    /// SMIs at about that time. `None` where the CPU does not count them and none was traced.
    pub smis: Option<u64>,
}

fn is_host(holder: &Holder) -> bool {
    !matches!(holder.kind, Kind::Guest | Kind::Unknown)
}

/// The clocks leave some play. Within it, this finds where the guest can have run least.
fn late_span(stretches: &[Stretch], latency_ns: u64) -> Range<u64> {
    let (Some(first), Some(last)) = (stretches.first(), stretches.last()) else {
        return 0..0;
    };
    let earliest_ns = first.span_ns.start;
    let latest_ns = last.span_ns.end.saturating_sub(latency_ns).max(earliest_ns);
    let is_away = |it: &Stretch| u64::from(it.holder.kind != Kind::Guest);
    let mut away_before_ns = vec![0];
    for (index, it) in stretches.iter().enumerate() {
        away_before_ns
            .push(away_before_ns[index] + is_away(it) * (it.span_ns.end - it.span_ns.start));
    }
    let away_until_ns = |time_ns: u64| {
        let index = stretches.partition_point(|it| it.span_ns.end <= time_ns);
        let part_ns = (stretches.get(index)).map(|it| is_away(it) * (time_ns - it.span_ns.start));
        away_before_ns[index] + part_ns.unwrap_or_default()
    };
    let middle_ns = earliest_ns.midpoint(latest_ns);
    let edges = stretches.iter().map(|it| &it.span_ns);
    let starts = edges.flat_map(|it| [it.start, it.end.saturating_sub(latency_ns)]);
    let starts = starts.chain([middle_ns]);
    let spans = (starts.map(|start_ns| start_ns.clamp(earliest_ns, latest_ns)))
        .map(|start_ns| start_ns..start_ns.saturating_add(latency_ns));
    let best = spans.max_by_key(|span| {
        let away_ns = away_until_ns(span.end) - away_until_ns(span.start);
        (away_ns, Reverse(span.start.abs_diff(middle_ns)))
    });
    best.unwrap_or_default()
}

fn shares(stretches: &[Stretch], span: &Range<u64>) -> Vec<Share> {
    let mut by_holder = BTreeMap::<&Holder, (u64, u64)>::new();
    let mut previous = None;
    for Stretch { span_ns, holder } in stretches {
        let held_ns = (span_ns.end.min(span.end)).saturating_sub(span_ns.start.max(span.start));
        if held_ns > 0 {
            let (total_ns, times) = by_holder.entry(holder).or_default();
            *total_ns += held_ns;
            *times += u64::from(previous.replace(holder) != Some(holder));
        }
    }
    let mut totals: Vec<_> = by_holder.into_iter().collect();
    totals.sort_by_key(|(_, (total_ns, _))| Reverse(*total_ns));
    let share = |(holder, (total_ns, times)): (&Holder, (u64, u64))| Share {
        holder: holder.clone(),
        held_us: total_ns as f64 / 1e3,
        times,
    };
    totals.into_iter().map(share).collect()
}

impl Blame {
    /// `counted_smis` tells how many the CPU counted near a span, if it counts them.
    pub fn of(
        timeline: Timeline,
        latency_ns: u64,
        counted_smis: impl FnOnce(&Range<u64>) -> Option<u64>,
    ) -> Self {
        let (stretches, smi_exits_ns) = timeline.finish();
        let span = late_span(&stretches, latency_ns);
        let holders = shares(&stretches, &span);
        let traced_smis = (!smi_exits_ns.is_empty()).then_some(smi_exits_ns.len() as u64);
        let smis = counted_smis(&span).max(traced_smis);

        let share_of = |kind: Kind| {
            let share = holders.iter().find(|it| it.holder.kind == kind).cloned();
            share.unwrap_or(Share {
                holder: Holder::plain(kind),
                held_us: 0.0,
                times: 0,
            })
        };
        let (guest, unknown) = (share_of(Kind::Guest), share_of(Kind::Unknown));
        let mut of_host = holders.iter().filter(|it| is_host(&it.holder));
        let host_us: f64 = of_host.clone().map(|it| it.held_us).sum();
        // A verdict must stand whoever had the time that the trace does not show.
        let culprit = match (of_host.next(), smis) {
            (Some(first), _) if host_us >= guest.held_us + unknown.held_us => first.clone(),
            _ if guest.held_us <= host_us + unknown.held_us => unknown,
            // To the host, the firmware's time looks like the guest's.
            (_, Some(times @ 1..)) => Share {
                holder: Holder::plain(Kind::Smi),
                times,
                ..guest
            },
            _ => guest,
        };
        Self {
            culprit,
            holders,
            from_s: span.start as f64 / 1e9,
            to_s: span.end as f64 / 1e9,
            smis,
        }
    }
}
