//! Command to output. Its commands take the path of a move, but make the driver write the pulses
//! that it has already, so the arm stays where it is.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use takt_channel::Link;
use takt_channel::robot::arm::{Arm, PATIENCE};
use takt_channel::robot::protocol::{Command, State, Status};

use super::session::Session;

/// Longer than an answer should take. After it, the host looks only now and then.
const WATCH_CLOSELY: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_micros(20);
/// Its multiples fill the range from 0 to 1 evenly, however many are taken.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
const MAX_LOST_IN_A_ROW: u32 = 3;

pub fn measure(session: &Session) -> Result<()> {
    over(Link::open(session.name, session.guest)?, session)
}

pub fn over(link: Link, session: &Session) -> Result<()> {
    let mut arm = Arm::connect(link, session.stop)?;
    arm.check_enabled()?;
    let first = arm.status().clone();
    ensure!(first.state == State::Holding, "the arm is not at rest");
    // Spinning on the only housekeeping CPU would hold up QEMU, and with it an emulated adapter.
    let may_spin = rustix::thread::sched_getaffinity(None)?.count() > 1;
    describe(session, &first, may_spin);

    // Otherwise a period that is a multiple of the cycle would always meet it at the same point.
    let spread = Duration::from_micros(first.cycle_us.into()).min(session.period);
    let (mut due, mut lost_in_a_row) = (Instant::now(), 0);
    for number in 0..session.count {
        due = (due + session.period).max(Instant::now() + NAP);
        let offset = spread.mul_f64((number as f64 * GOLDEN_RATIO).fract());
        sleep((due + offset).saturating_duration_since(Instant::now()));
        if session.is_stopped() {
            break;
        }
        arm.catch_up()?;
        let outcome = time_one(&mut arm, may_spin);
        if let Ok(Some(latency)) = outcome {
            session.answered(latency);
            lost_in_a_row = 0;
        } else {
            session.lost();
            lost_in_a_row += 1;
        }
        outcome?;
        ensure!(
            lost_in_a_row < MAX_LOST_IN_A_ROW,
            "the controller has stopped answering"
        );
        let now = arm.status();
        let rise = |now: u32, first: u32| u64::from(now.wrapping_sub(first));
        let switches = now.mode_switches.zip(first.mode_switches);
        session.faults(
            Some(rise(now.overruns, first.overruns)),
            switches.map(|(now, first)| rise(now, first)),
        );
    }
    Ok(())
}

fn time_one(arm: &mut Arm, may_spin: bool) -> Result<Option<Duration>> {
    let message = arm.draft(Command::Probe);
    let sent = Instant::now();
    arm.send(&message)?;
    loop {
        let has_heard = arm.listen(Duration::ZERO)?;
        let waited = sent.elapsed();
        if arm.is_answered()? {
            return Ok(Some(waited));
        } else if waited > PATIENCE {
            return Ok(None);
        } else if waited > WATCH_CLOSELY {
            sleep(WATCH_CLOSELY / 20);
        } else if !may_spin && !has_heard {
            sleep(NAP);
        }
    }
}

fn describe(session: &Session, status: &Status, may_spin: bool) {
    let (driver, cycle_us, priority) = (&status.driver, status.cycle_us, status.priority);
    session.note(&format!(
        "the controller has a cycle of {cycle_us} µs at priority {priority}, and the driver {driver}"
    ));
    let naps = if may_spin {
        ""
    } else {
        ", for which it looks between naps of 20 µs"
    };
    session.note(&format!(
        "each time ends when the host sees the answer that follows the write{naps}, so it is an \
         upper bound; the servo gets the pulse in its next frame, up to 20 ms later"
    ));
}
