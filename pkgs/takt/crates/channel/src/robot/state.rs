//! What `takt robot` prints.

use std::fmt;

use serde::Serialize;
use takt_model::versioned::Versioned;

use super::angles::degrees;
use super::protocol::{Cause, JOINTS, State, Status};

#[derive(Serialize)]
pub struct ArmState {
    /// `None` after a failure, since the last status may be out of date.
    #[serde(flatten)]
    controller: Option<Controller>,
    pub poses_reached: u64,
    /// Why the command did not finish.
    pub failure: Option<String>,
}

#[derive(Serialize)]
struct Controller {
    state: State,
    cause: Cause,
    driver: String,
    cycle_us: u32,
    priority: u32,
    overruns: u32,
    mode_switches: Option<u32>,
    max_speed_deg_s: u32,
    hold_after_ms: u32,
    joints: [Joint; JOINTS],
}

/// What the driver was given. No sensor says where the arm is.
#[derive(Serialize)]
struct Joint {
    angle_deg: Option<f64>,
    pulse_us: Option<f64>,
    min_deg: f64,
    max_deg: f64,
}

impl Versioned for ArmState {
    const FORMAT: &'static str = "takt-robot";
    const VERSION: u64 = 1;
}

impl ArmState {
    pub fn of(outcome: anyhow::Result<&Status>, poses_reached: u64) -> Self {
        Self {
            failure: (outcome.as_ref().err()).map(|error| format!("{error:#}")),
            controller: outcome.ok().map(Controller::of),
            poses_reached,
        }
    }
}

impl Controller {
    fn of(status: &Status) -> Self {
        let is_known = matches!(status.state, State::Holding | State::Moving);
        let joint = |joint: usize| Joint {
            angle_deg: is_known.then(|| degrees(status.position[joint])),
            pulse_us: is_known.then(|| f64::from(status.pulses_ns[joint]) / 1000.0),
            min_deg: degrees(status.min[joint]),
            max_deg: degrees(status.max[joint]),
        };
        Self {
            state: status.state,
            cause: status.cause,
            driver: status.driver.clone(),
            cycle_us: status.cycle_us,
            priority: status.priority,
            overruns: status.overruns,
            mode_switches: status.mode_switches,
            max_speed_deg_s: status.speed_deg_s,
            hold_after_ms: status.hold_after_ms,
            joints: std::array::from_fn(joint),
        }
    }
}

impl fmt::Display for ArmState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(failure) = &self.failure {
            writeln!(out, "Not finished: {failure}")?;
        }
        self.controller.as_ref().map_or(Ok(()), |it| it.fmt(out))
    }
}

impl fmt::Display for Controller {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match (self.state, self.cause) {
            (State::Off, _) => "Off: the position is unknown until 'takt robot enable'",
            (State::Fault, _) => "The output has failed",
            (State::Moving, _) => "Moving",
            (_, Cause::Started) => "Holding where the controller found it on starting",
            (_, Cause::Commanded) => "Holding",
            (_, Cause::Arrived) => "Holding at its target",
            (_, Cause::CommandsStopped) => "Holding, because commands stopped during a move",
            (_, Cause::BadCommand) => "Holding, because of a bad command during a move",
        };
        writeln!(out, "{state}\n\n  joint  angle, °  pulse, µs  limits, °")?;
        for (number, joint) in (1..).zip(&self.joints) {
            let [angle, pulse] = [joint.angle_deg, joint.pulse_us]
                .map(|figure| figure.map_or("-".into(), |it| format!("{it:.1}")));
            let (min, max) = (joint.min_deg, joint.max_deg);
            writeln!(out, "  {number:>5}  {angle:>8}  {pulse:>9}  {min} to {max}")?;
        }
        writeln!(
            out,
            "\n  Driver {}, at most {}°/s, holds after {} ms without commands",
            self.driver, self.max_speed_deg_s, self.hold_after_ms
        )?;
        let (cycle_us, priority, overruns) = (self.cycle_us, self.priority, self.overruns);
        write!(
            out,
            "  Cycle of {cycle_us} µs at priority {priority}: {overruns} overruns"
        )?;
        match self.mode_switches {
            Some(count) => writeln!(out, ", {count} mode switches"),
            None => writeln!(out),
        }
    }
}
