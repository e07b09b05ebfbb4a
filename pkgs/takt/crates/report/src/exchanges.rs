//! Holds a stored run of commands, interrupts or frames against its plan, and its figures against each other.

use takt_model::exchanges::RoundTrips;
use takt_model::measurement::{Histogram, Measurement, Spread};
use takt_model::run::{Run, Tool};

use crate::bus;
use crate::figures::{excerpt, grouped};

/// How much longer than its periods a run may take: a share, and the time to start.
const STRETCH: f64 = 1.1;
const OVERHEAD_S: f64 = 1.0;

pub(crate) fn measure(run: &Run) -> Measurement {
    let tool = run.method.tool;
    let Some(exchanges) = &run.exchanges else {
        let mut blank = Measurement::of(tool.name());
        blank.doubt(format!("the run holds no {}", tool.requests()));
        return blank;
    };
    let mut measured = figures(tool.name(), exchanges);
    let period_us = f64::from(run.method.period_us);
    measured.period_us = Some(period_us);
    measured.min_samples = tool.standard_count();
    // A bus' cycle that is missed sends nothing.
    let is_bus = tool == Tool::Ethercat;
    let missed = exchanges.overruns.filter(|_| is_bus).unwrap_or(0);
    let periods = exchanges.sent().saturating_add(missed);
    let duration_s = periods as f64 * period_us / 1e6;
    measured.duration_s = Some(duration_s);
    for worst in run.vcpus.iter().flat_map(|vcpu| &vcpu.worst_so_far) {
        measured.timeline.record_so_far(worst.at_s, worst.max_us);
        if measured.max_us < Some(worst.max_us) {
            measured.doubt("it reported more on the way than its maximum");
            measured.raise_max(worst.max_us);
        }
    }

    let (requests, sent) = (tool.requests(), grouped(exchanges.sent()));
    if exchanges.lost > 0 {
        let lost = grouped(exchanges.lost);
        measured.breach(format!(
            "{lost} of {sent} {requests} got no answer; none may be lost"
        ));
    }
    if run.interruption.is_none() && periods != exchanges.planned {
        let planned = grouped(exchanges.planned);
        measured.doubt(format!("it accounts for {sent} of {planned} {requests}"));
    }
    if is_bus {
        bus::judge(run, &mut measured);
        return measured;
    }
    if run.interruption.is_none() && run.elapsed_s > duration_s * STRETCH + OVERHEAD_S {
        measured.doubt(format!(
            "it did not keep its period: {duration_s} s took {:.1} s; raise --period-us",
            run.elapsed_s
        ));
    }
    if run.environment.cobalt_version.is_some() && exchanges.mode_switches.is_none() {
        measured.doubt("the guest's program counts no mode switches; was it built for Cobalt?");
    }
    if run.preset.is_some() {
        measured.doubt(format!("no preset is met by {}", tool.name()));
    }
    measured.note(format!(
        "this times {requests} from the host; it says nothing of the guest's timer latency, \
         and is no acceptance run"
    ));
    for note in &exchanges.notes {
        measured.note(excerpt(note));
    }
    measured
}

fn figures(tool: &'static str, exchanges: &RoundTrips) -> Measurement {
    let mut measured = Measurement {
        min_us: exchanges.min_us(),
        avg_us: exchanges.mean_us(),
        max_us: exchanges.max_us(),
        samples: Some(exchanges.answered),
        overruns: exchanges.overruns,
        mode_switches: exchanges.mode_switches,
        lost: Some(exchanges.lost),
        ..Measurement::of(tool)
    };
    let spread = exchanges.mean_us().zip(exchanges.std_dev_us());
    measured.statistics.avg = spread.map(|(mean_us, std_dev_us)| Spread {
        samples: exchanges.answered,
        mean_us,
        std_dev_us,
        from_buckets: false,
    });
    measured.attach(Histogram {
        overflows: exchanges.overflows,
        ..Histogram::new(1.0, exchanges.histogram_us.clone())
    });
    measured.cross_checked()
}
