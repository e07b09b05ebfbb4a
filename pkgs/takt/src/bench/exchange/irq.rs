//! The interrupt response as a run of `takt bench`.

use anyhow::Result;
use takt_channel::irq::{Doorbell, Event, Schedule};

use super::session::Session;

pub fn measure(session: &Session) -> Result<()> {
    let mut doorbell = Doorbell::open(session.name, session.guest)?;
    session.note(doorbell.path().describe());
    session.note(
        "Each interrupt is timed on the host's clock, from before it is raised until the host \
         sees the answer.",
    );
    let schedule = Schedule {
        period: session.period,
        count: session.count,
    };
    let switches_before = doorbell.mode_switches();
    let report = |event| match event {
        Event::Answered(time) => session.answered(time),
        Event::Lost => session.lost(),
    };
    let outcome = doorbell.measure(schedule, || session.is_stopped(), report);
    let switches = doorbell.mode_switches().zip(switches_before);
    let switches = switches.map(|(after, before)| after.wrapping_sub(before).into());
    session.faults(None, switches);
    if let late @ 1.. = doorbell.raised_late() {
        session.note(&format!(
            "The host raised {late} interrupts more than a quarter of a period late."
        ));
    }
    outcome
}
