//! Between a source of commands or interrupts and the run that keeps its results.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use takt::bench::exchange::{self, Session};
use takt::model::exchanges::RoundTrips;
use takt::model::plan::Plan;
use takt::model::run::{Run, Tool};
use takt_agent::protocol;

use crate::{empty_machine, stored_run};

fn collected(
    source: exchange::Source,
    keep_going: impl FnMut(&mut Run) -> Result<()>,
) -> (Run, Result<()>) {
    let plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let mut run = Run {
        exchanges: Some(RoundTrips::planned(200_000)),
        ..stored_run()
    };
    let (_folder, machine) = empty_machine();
    let outcome = exchange::collect(&machine, &plan.guests["plc"], source, &mut run, keep_going);
    (run, outcome)
}

#[test]
fn more_results_than_the_queue_holds_all_arrive_also_before_an_error() {
    let source = |session: &Session| {
        (1..session.count).for_each(|ns| session.answered(Duration::from_nanos(ns)));
        session.lost();
        session.faults(Some(2), None);
        bail!("the guest went down")
    };
    let (run, outcome) = collected(source, |_| Ok(()));
    assert_eq!(outcome.unwrap_err().to_string(), "the guest went down");
    assert_eq!(run.worst_so_far_us(), Some(199.999));
    let it = run.exchanges.unwrap();
    assert_eq!((it.answered, it.lost, it.overruns), (199_999, 1, Some(2)));
}

#[test]
fn a_reason_to_stop_reaches_the_source_and_is_the_outcome() {
    let source = |session: &Session| {
        session.lost();
        while !session.is_stopped() {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    };
    let (_, outcome) = collected(source, |run| {
        ensure!(run.exchanges.as_ref().unwrap().lost == 0, "enough");
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "enough");
}

#[test]
fn neither_the_gate_nor_an_agent_takes_them_for_a_timer_test() {
    let method = exchange::method(Tool::IrqResponse, 100_000, 100, 99).unwrap();
    assert_eq!(method.duration_s, 10);
    assert!(protocol::validate_for_guest(&method, 1).is_err());
    for (count, period_us, cause) in [
        (0, 100, "at least 1"),
        (u64::MAX, 100, "48 h"),
        (9, 1, "from 20"),
    ] {
        let error = exchange::method(Tool::IrqResponse, count, period_us, 99).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
