//! Holds a stored run on the bus against what was declared of that bus.

use serde::Serialize;
use takt_model::bus::{BusRun, port_name};
use takt_model::measurement::Measurement;
use takt_model::run::Run;

use crate::figures::{grouped, latency, to_whole_ns};

/// What a report has of a bus, besides its round trips.
#[derive(Clone, Debug, Serialize)]
pub struct Bus {
    pub late: u64,
    pub avg_jitter_us: Option<f64>,
    pub max_jitter_us: Option<f64>,
    pub jitter_limit_us: f64,
    pub fewest_slaves: Option<u16>,
    pub most_slaves: Option<u16>,
    pub declared_slaves: Option<u16>,
    pub link_losses: u64,
}

/// A line of the report.
pub(crate) struct Criterion {
    pub name: &'static str,
    pub required: String,
    pub found: String,
    pub breach: Option<String>,
}

impl Bus {
    pub(crate) fn of(run: &Run) -> Option<Self> {
        let (bus, sent) = (run.bus.as_ref()?, run.exchanges.as_ref()?.sent());
        let (tally, us) = (bus.tally, |ns: u64| (sent > 0).then(|| ns as f64 / 1e3));
        Some(Self {
            late: tally.late,
            avg_jitter_us: us(tally.jitter_sum_ns).map(|sum| to_whole_ns(sum / sent as f64)),
            max_jitter_us: us(tally.max_jitter_ns),
            jitter_limit_us: bus.declared.max_jitter_us,
            fewest_slaves: tally.fewest_slaves,
            most_slaves: tally.most_slaves,
            declared_slaves: bus.declared.slaves,
            link_losses: tally.link_losses,
        })
    }

    pub(crate) fn criteria(&self) -> [Criterion; 4] {
        let none = |name, count: u64, breach: &str| Criterion {
            name,
            required: "none".into(),
            found: grouped(count),
            breach: (count > 0).then(|| breach.replace("{}", &grouped(count))),
        };
        let (worst, limit) = (
            latency(self.max_jitter_us),
            latency(Some(self.jitter_limit_us)),
        );
        let jitter = Criterion {
            name: "Send jitter",
            required: format!("at most {limit}"),
            found: match self.avg_jitter_us {
                None => worst.clone(),
                avg_us => format!("{worst}, and {} on average", latency(avg_us)),
            },
            breach: (self.max_jitter_us > Some(self.jitter_limit_us))
                .then(|| format!("the worst send jitter, {worst}, is over the limit of {limit}")),
        };
        let late = "{} frame(s) came back after the next cycle was due; none may be late";
        let link =
            "the link went down {} time(s); check the cable to the first slave, and its power";
        [
            none("Link losses", self.link_losses, link),
            self.slaves(),
            none("Late", self.late, late),
            jitter,
        ]
    }

    fn slaves(&self) -> Criterion {
        let counts = self.fewest_slaves.zip(self.most_slaves);
        let breach = counts.and_then(|(fewest, most)| {
            let wanted = self.declared_slaves.unwrap_or(most);
            let when = if fewest == most { "" } else { "at times " };
            if fewest < wanted {
                return Some(format!(
                    "{when}only {fewest} of {wanted} slaves answered; in a line without branches, \
                     the first that is missing has position {fewest}, counted from 0"
                ));
            }
            (most > wanted).then(|| {
                format!("{when}{most} slaves answered, and ethercat.slaves declares {wanted}")
            })
        });
        Criterion {
            name: "Slaves",
            required: (self.declared_slaves).map_or("always the same".into(), |it| it.to_string()),
            found: match counts {
                None => "none".into(),
                Some((fewest, most)) if fewest == most => most.to_string(),
                Some((fewest, most)) => format!("{fewest} to {most}"),
            },
            breach,
        }
    }
}

fn unplugged(bus: &BusRun, sent: u64) -> Option<String> {
    let port = port_name(bus.declared.port);
    let finding = match bus.had_link_at_start {
        false => format!("{port} has no link"),
        true if sent > 0 && bus.tally.most_slaves.unwrap_or(0) == 0 => {
            format!("{port} has a link, but no slave answers")
        }
        true => return None,
    };
    Some(format!(
        "the bus is unplugged: {finding}; check the cable to the first slave, and its power"
    ))
}

/// Adds to the figures of the run's round trips.
pub(crate) fn judge(run: &Run, measured: &mut Measurement) {
    let (Some(bus), Some(frames), Some(figures)) = (&run.bus, &run.exchanges, Bus::of(run)) else {
        return measured.doubt("the run holds nothing of its bus");
    };
    measured.unplugged = unplugged(bus, frames.sent());
    let breaches = figures.criteria().into_iter().filter_map(|it| it.breach);
    measured.breaches.splice(0..0, breaches);
    if frames.answered > 0 && figures.fewest_slaves.is_none() {
        measured.doubt("it has round trips, but no count of the slaves");
    }
    measured.note(
        "each latency is the round trip of a 60-byte broadcast read, from the guest's last vCPU \
         and back to it; a longer frame takes longer",
    );
    if bus.declared.has_native_driver {
        measured.note(
            "the frames went through Linux' driver, and the master's go through IgH's native one",
        );
    }
    if run.environment.cobalt_version.is_some() {
        measured.note(
            "this did not use Cobalt's real-time path, but a Linux thread and Linux' driver; a \
             control program that uses RTDM takes another way through the guest",
        );
    }
}
