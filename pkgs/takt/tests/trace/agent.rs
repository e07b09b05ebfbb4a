//! The host's talk with an agent that is honest, and with ones that are not.

use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use takt::trace::call::Call;
use takt_agent::trace::in_guest;
use takt_agent::trace::protocol::{Answer, LateSample, TraceCommand, TraceRequest, monotonic_ns};
use takt_sys::Machine;
use takt_sys::wire::Wire;

const WATCH: TraceRequest = TraceRequest {
    threshold_us: 50,
    period_us: 100,
    duration_s: 600,
    vcpus: 1,
    recording: None,
};
const MAGIC_HEX: &str = "17084474726163696e67";

fn go_on() -> Result<()> {
    Ok(())
}

fn call(agent: impl FnOnce(&mut Wire) -> Result<()> + Send + 'static) -> Result<Call> {
    let (ours, theirs) = UnixStream::pair()?;
    thread::spawn(move || {
        let mut wire = Wire::new(theirs)?;
        let outcome = agent(&mut wire);
        outcome.or_else(|error| {
            wire.send(&Answer::Refused {
                reason: error.to_string(),
            })
        })
    });
    Call::await_ready(Wire::new(ours)?, go_on)
}

/// An agent that meets each order with what `answers` gives.
fn scripted(answers: impl Fn(TraceCommand) -> Vec<Answer> + Send + 'static) -> Call {
    let agent = move |wire: &mut Wire| {
        wire.send(&Answer::Ready)?;
        loop {
            let order = wire.receive(Duration::from_secs(600))?;
            answers(order).iter().try_for_each(|it| wire.send(it))?;
        }
    };
    call(agent).unwrap()
}

fn sample(vcpu: u32, woke_ns: u64) -> LateSample {
    LateSample {
        vcpu,
        latency_ns: 80_000,
        woke_ns,
    }
}

fn complaint<T>(outcome: Result<T>) -> String {
    format!("{:#}", outcome.err().expect("an error"))
}

#[test]
fn puts_the_guests_sample_on_the_hosts_clock() {
    let (woke_ns, ahead_ns) = (monotonic_ns(), 3_600_000_000_000);
    let mut call = scripted(move |_| {
        vec![Answer::Clock {
            now_ns: monotonic_ns() + ahead_ns,
        }]
    });
    let moment = call.locate(&sample(0, woke_ns + ahead_ns), go_on).unwrap();
    assert!(
        moment.woke_ns.abs_diff(woke_ns) <= moment.uncertainty_ns,
        "{moment:?}"
    );
    assert!(moment.offset_ns.abs_diff(-(ahead_ns as i64)) <= moment.uncertainty_ns);
    assert!(complaint(call.locate(&sample(0, u64::MAX), go_on)).contains("does not agree"));
}

#[test]
fn believes_neither_an_early_end_nor_a_vcpu_that_is_not_there() {
    let wait =
        |answer: fn() -> Answer| scripted(move |_| vec![answer()]).await_late_sample(&WATCH, go_on);
    assert_eq!(
        wait(|| Answer::Late(sample(0, 5))).unwrap(),
        Some(sample(0, 5))
    );
    assert!(complaint(wait(|| Answer::Late(sample(1, 5)))).contains("not asked"));
    assert!(complaint(wait(|| Answer::OnTime)).contains("ended early"));
}

#[test]
fn a_silent_guest_does_not_hold_up_a_signal() {
    let mut looks = 0;
    let outcome = scripted(|_| Vec::new()).await_late_sample(&WATCH, || {
        looks += 1;
        if looks > 3 { bail!("stopped") } else { Ok(()) }
    });
    assert_eq!(complaint(outcome), "stopped");
}

#[test]
fn takes_a_recording_only_if_it_is_one_and_within_the_limit() {
    let fetch = |hex: String| {
        scripted(move |_| vec![Answer::Data { hex: hex.clone() }, Answer::Sent])
            .fetch_recording(0, 1, go_on)
    };
    assert_eq!(
        fetch(format!("{MAGIC_HEX}ff")).unwrap(),
        b"\x17\x08Dtracing\xff"
    );
    assert!(complaint(fetch("00".into())).contains("not asked"));
    assert!(complaint(fetch(format!("{MAGIC_HEX}0µ0"))).contains("damaged"));

    let flood = call(|wire| {
        wire.send(&Answer::Ready)?;
        let data = Answer::Data {
            hex: "00".repeat(1 << 12),
        };
        (0..=256).try_for_each(|_| wire.send(&data))?;
        wire.send(&Answer::Sent)
    });
    assert!(complaint(flood.unwrap().fetch_recording(0, 1, go_on)).contains("more than 1 MiB"));
}

#[test]
fn the_agent_refuses_a_watch_out_of_bounds() {
    let watch = TraceRequest {
        period_us: 0,
        ..WATCH
    };
    let refusal = call(move |wire| in_guest::serve(&Machine::live(), wire, &watch));
    assert!(complaint(refusal).contains("the period in µs must be from 20"));
}
