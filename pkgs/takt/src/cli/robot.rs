//! `takt robot`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use takt_channel::Link;
use takt_channel::robot::ArmState;
use takt_channel::robot::angles::{self, Targets};
use takt_channel::robot::arm::Arm;
use takt_channel::robot::poses::{self, Pose};
use takt_channel::robot::protocol::{Angles, State};
use takt_sys::Machine;
use takt_sys::state::RunState;

use super::output::Output;
use crate::lifecycle::signals::stop_on_signals;

/// Moves the joints of the example's six-axis arm, and plays lists of poses.
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Shows the joints, the limits, and why the arm holds. It sends nothing.
    Status(Common),
    /// Switches the pulses on. Each servo jumps to its angle at full speed, so give where it is.
    Enable {
        /// Six angles in degrees
        #[arg(required = true, allow_negative_numbers = true)]
        angles: Vec<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Moves joints, and waits until they are there. Ctrl-C holds.
    Move {
        /// Six angles in degrees, or some joints, such as 2=30 5=-12.5
        #[arg(required = true, allow_negative_numbers = true)]
        angles: Vec<String>,
        /// Of the joint with the longest way [default: the controller's limit]
        #[arg(long, value_name = "N")]
        speed_deg_s: Option<u32>,
        #[command(flatten)]
        common: Common,
    },
    /// Checks a list of poses against the limits, and then goes through it. Ctrl-C holds.
    Play {
        /// Six angles on each line, or CSV with the columns j1 to j6, speed_deg_s and wait_s
        file: PathBuf,
        /// For the poses that have none [default: the controller's limit]
        #[arg(long, value_name = "N")]
        speed_deg_s: Option<u32>,
        /// How often to go through the list
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        times: u32,
        /// Only check the list, and move nothing
        #[arg(long)]
        check: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Switches the pulses off. The arm goes limp, and may fall.
    Off(Common),
}

#[derive(clap::Args)]
pub(super) struct Common {
    /// [default: the only one with a channel]
    #[arg(long, value_name = "NAME")]
    guest: Option<String>,
    /// Use the channel at this socket, in place of a guest's
    #[arg(long, value_name = "PATH", conflicts_with = "guest")]
    socket: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// A command, with its input read.
enum Task {
    Look,
    Enable(Angles),
    Move(Targets, Option<u32>),
    Check(Vec<Pose>),
    Play(Vec<Pose>, u32),
    Off,
}

impl Command {
    fn read(self) -> Result<(Task, Common)> {
        Ok(match self {
            Self::Status(common) => (Task::Look, common),
            Self::Off(common) => (Task::Off, common),
            Self::Enable { angles, common } => (Task::Enable(angles::all_six(&angles)?), common),
            Self::Move {
                angles,
                speed_deg_s,
                common,
            } => (Task::Move(angles::targets(&angles)?, speed_deg_s), common),
            Self::Play {
                file,
                speed_deg_s,
                times,
                check,
                common,
            } => {
                let poses = poses::read(&file);
                let mut poses = poses.with_context(|| format!("cannot read {}", file.display()))?;
                for pose in &mut poses {
                    pose.speed_deg_s = pose.speed_deg_s.or(speed_deg_s);
                }
                match check {
                    true => (Task::Check(poses), common),
                    false => (Task::Play(poses, times), common),
                }
            }
        })
    }
}

impl Task {
    fn check(&self, arm: &Arm) -> Result<()> {
        if matches!(self, Self::Move(..) | Self::Play(..)) {
            arm.check_enabled()?;
        }
        match self {
            Self::Look | Self::Off => Ok(()),
            Self::Enable(at) => arm.check_enable(*at),
            Self::Move(targets, speed_deg_s) => arm.check_move(*targets, *speed_deg_s),
            Self::Check(poses) | Self::Play(poses, _) => poses.iter().try_for_each(|pose| {
                let checked = arm.check_move(pose.angles.map(Some), pose.speed_deg_s);
                checked.with_context(|| format!("line {}", pose.line))
            }),
        }
    }

    fn carry_out(&self, arm: &mut Arm, poses_reached: &mut u64) -> Result<()> {
        match self {
            Self::Look | Self::Check(_) => Ok(()),
            Self::Off => arm.switch_off(),
            Self::Enable(at) => arm.enable(*at),
            Self::Move(targets, speed_deg_s) => arm
                .move_to(*targets, *speed_deg_s)
                .inspect(|()| *poses_reached += 1),
            Self::Play(poses, times) => (0..*times).flat_map(|_| poses).try_for_each(|pose| {
                let context = || format!("at the pose of line {}", pose.line);
                let moved = arm.move_to(pose.angles.map(Some), pose.speed_deg_s);
                moved.with_context(context)?;
                *poses_reached += 1;
                arm.wait(pose.wait).with_context(context)
            }),
        }
    }
}

impl Common {
    fn link(&self, machine: &Machine) -> Result<Link> {
        if let Some(socket) = &self.socket {
            return Link::connect(socket);
        }
        let plan = RunState::of(machine).require_active_plan()?;
        let linked = plan.guests.iter().filter(|(_, it)| it.channel.is_some());
        let names: Vec<_> = linked.map(|(name, _)| name).collect();
        let name = match (&self.guest, &names[..]) {
            (Some(name), _) | (None, &[name]) => name,
            (None, []) => {
                anyhow::bail!(
                    "no guest has a channel; set takt.guests.NAME.channel.enable, which takes a build machine"
                )
            }
            (None, _) => anyhow::bail!("name the arm's guest with --guest: one of {names:?}"),
        };
        Link::open(name, plan.guest(name)?)
    }
}

/// An error means that nothing was sent. Trouble after that is a command that did not pass.
pub(super) fn run(command: Command) -> Result<bool> {
    let (task, common) = command.read()?;
    let machine = Machine::live();
    let link = common.link(&machine)?;
    let stop = stop_on_signals(&machine)?;
    let mut arm = Arm::connect(link, &stop)?;
    task.check(&arm)?;
    let mut poses_reached = 0;
    let outcome = task.carry_out(&mut arm, &mut poses_reached);
    let state = ArmState::of(outcome.map(|()| arm.status()), poses_reached);
    common.output.print(&state)?;
    Ok(state.failure.is_none() && arm.status().state != State::Fault)
}
