//! The measured cycle, against a bus that is a thread.

use std::cell::Cell;
use std::io::Read;
use std::os::unix::net::UnixDatagram;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use takt_agent::ethercat::batch::Batch;
use takt_agent::ethercat::cycle::{Cycle, Event};

const SOURCE: [u8; 6] = [0, 1, 2, 3, 4, 5];

fn through(slaves: u8, mut frame: Vec<u8>) -> Vec<u8> {
    frame[6] |= 2;
    (frame[18], frame[26], frame[27]) = (slaves, 0x11, slaves);
    frame
}

/// `bus` gets each frame with those before it, and returns what comes back then. The cycle ends
/// once it has sent `count` frames, however long those take.
fn played(
    period: Duration,
    count: usize,
    bus: impl Fn(&[Vec<u8>]) -> Vec<Vec<u8>> + Sync,
) -> (Batch, Vec<Vec<u8>>, Result<()>) {
    let (near, far) = UnixDatagram::pair().unwrap();
    let (near, mut batch, sent) = (near.into(), Batch::default(), Cell::new(0));
    thread::scope(|scope| {
        let capture = scope.spawn(|| {
            let (mut frames, mut frame) = (Vec::new(), [0; 100]);
            while let Ok(length @ 1..) = far.recv(&mut frame) {
                frames.push(frame[..length].to_vec());
                bus(&frames).iter().for_each(|it| _ = far.send(it));
            }
            frames
        });
        let report = |event| {
            sent.set(sent.get() + usize::from(matches!(event, Event::Sent { .. })));
            batch.add(event);
            Ok(())
        };
        let cycle = Cycle::new(&near, SOURCE, report).unwrap();
        let outcome = cycle.run(period, u64::MAX, || sent.get() == count);
        near.set_nonblocking(false).unwrap();
        near.send(&[]).unwrap();
        (std::mem::take(&mut batch), capture.join().unwrap(), outcome)
    })
}

const PERIOD: Duration = Duration::from_millis(20);

fn last(frames: &[Vec<u8>]) -> Vec<u8> {
    frames.last().unwrap().clone()
}

#[test]
fn a_cycle_that_polls_gets_its_answers_and_never_sleeps() {
    let sleeps = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = takt_sys::threads::field(&status, "voluntary_ctxt_switches");
        count.unwrap().parse::<u64>().unwrap()
    };
    for polls in [true, false] {
        let (near, far) = UnixDatagram::pair().unwrap();
        let (near, mut batch, sent) = (socket2::Socket::from(near), Batch::default(), Cell::new(0));
        let mut sleeps_by_frame = Vec::new();
        // The bus answers in the same thread, so only the cycle could make that sleep.
        let report = |event| {
            if let Event::Sent { .. } = event {
                let mut frame = [0; 60];
                far.recv(&mut frame)?;
                far.send(&through(3, frame.into()))?;
                sent.set(sent.get() + 1);
                sleeps_by_frame.push(sleeps());
            }
            batch.add(event);
            Ok(())
        };
        let mut cycle = Cycle::new(&near, SOURCE, report).unwrap();
        if polls {
            cycle.polls = Some(Box::new(|frame| (&near).read(frame).is_ok()));
        }
        // A busy machine skips periods, so it is the frames that are counted.
        cycle.run(PERIOD, u64::MAX, || sent.get() == 20).unwrap();
        // Reading the code in from disk sleeps too, many times over, but in few of the periods.
        let periods_slept = sleeps_by_frame.windows(2).filter(|it| it[1] > it[0]);
        assert_eq!(periods_slept.count() < 10, polls, "{sleeps_by_frame:?}");
        assert_eq!((batch.round_trips_ns.len(), batch.lost), (20, 0));
    }
}

#[test]
fn each_frame_is_one_broadcast_read_of_register_0() {
    let (batch, frames, outcome) = played(PERIOD, 2, |it| vec![through(3, last(it))]);
    outcome.unwrap();
    let expected = "ffffffffffff 000102030405 88a4 0d10 07 02 0000 0000 0100 0000 00 0000";
    assert_eq!(
        hex::encode(&frames[1]),
        format!("{:0<120}", expected.replace(' ', ""))
    );
    assert_eq!((batch.round_trips_ns.len(), batch.lost), (2, 0));
    assert_eq!(batch.tally.fewest_slaves, Some(3));
}

#[test]
fn lost_frames_are_counted_exactly_also_beyond_the_indexes_and_no_frame_counts_twice() {
    let (batch, frames, _) = played(Duration::from_millis(5), 300, |it| match it.len() % 10 {
        0 => vec![],
        5 => vec![through(2, last(it)); 2],
        _ => vec![through(3, last(it))],
    });
    let dropped = 300 - frames.len() + frames.len() / 10;
    assert_eq!(
        (batch.lost as usize, batch.round_trips_ns.len()),
        (dropped, 300 - dropped)
    );
    assert_eq!(
        (batch.tally.fewest_slaves, batch.tally.most_slaves),
        (Some(2), Some(3))
    );
}

#[test]
fn a_frame_that_returns_only_behind_the_next_is_late_and_not_lost() {
    let (batch, ..) = played(PERIOD, 2, |it| match it {
        [_] => vec![],
        _ => it.iter().map(|it| through(1, it.clone())).collect(),
    });
    assert!(batch.tally.late >= 1 && batch.lost == 0, "{batch:?}");
}

#[test]
fn a_frame_of_another_master_ends_the_run() {
    let (.., outcome) = played(PERIOD, 50, |it| {
        let mut frame = last(it);
        frame[16] = 12;
        vec![frame]
    });
    assert!(outcome.unwrap_err().to_string().contains("another master"));
}

#[test]
fn a_cable_in_an_out_port_is_named() {
    let (.., outcome) = played(PERIOD, 50, |it| {
        let mut frame = through(1, last(it));
        frame[23] |= 0x40;
        vec![frame]
    });
    assert!(outcome.unwrap_err().to_string().contains("IN port"));
}

#[test]
fn a_run_gives_up_on_a_bus_without_slaves() {
    let (batch, _, outcome) = played(PERIOD, usize::MAX, |it| vec![through(0, last(it))]);
    assert!(outcome.is_ok() && batch.tally.most_slaves == Some(0));
}

#[test]
fn every_cycle_is_sent_or_missed() {
    let (near, _far) = UnixDatagram::pair().unwrap();
    let (near, mut batch) = (near.into(), Batch::default());
    let slow = |event| {
        thread::sleep(Duration::from_millis(10));
        batch.add(event);
        Ok(())
    };
    let cycle = Cycle::new(&near, SOURCE, slow).unwrap();
    cycle.run(Duration::from_millis(1), 50, || false).unwrap();
    assert!(
        batch.missed >= 40 && batch.missed + batch.lost == 50,
        "{batch:?}"
    );
    assert!(batch.tally.max_jitter_ns >= 9_000_000);
}
