//! `takt robot` and the real controller of pkgs/takt-robot, as two processes. The package's build
//! leaves these out, since its source is the crate alone.

mod cell;

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, Signal, kill_process};
use takt::bench::exchange::{self, Session};
use takt::channel::server::Server;
use takt::channel::{Link, health};
use takt::model::exchanges::Exchanges;
use takt::model::plan::Plan;
use takt::model::run::Run;
use takt::model::versioned;
use takt::robot::timing;
use takt_sys::Machine;

use cell::{CONTROLLER, Cell, Process, compiled, eventually};

#[track_caller]
fn assert_fails(process: Process, cause: &str) {
    let (status, printed) = process.end();
    assert!(
        status == Some(1) && printed.contains(cause),
        "{status:?}: {printed}"
    );
}

#[test]
fn the_rules_of_motion_hold_cycle_by_cycle() {
    let program = compiled(
        "motion-test",
        "../takt-robot/motion.c tests/controller/motion_test.c",
    );
    assert!(Command::new(program).status().unwrap().success());
}

#[test]
fn the_controller_reports_each_cycle_and_the_ones_that_it_misses() {
    let cell = Cell::new();
    let server = Server::for_health(cell.folder.path()).unwrap();
    let memory = health::connect(cell.folder.path()).unwrap();
    let controller = cell.controller(&format!("--health-file {}", server.memory_path().display()));
    let reading = || health::Reading::of(&memory, 0);
    eventually(|| reading().is_cycling && reading().cycles > 10);
    let (pid, before) = (Pid::from_child(&controller.0), reading().overruns);
    kill_process(pid, Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_millis(200));
    kill_process(pid, Signal::CONT).unwrap();
    eventually(|| reading().overruns >= before + 100 && reading().max_late_ns > 100_000_000);
}

#[test]
fn poses_arrive_as_pulses_and_nothing_does_before_enable() {
    let cell = Cell::new();
    let untouched = cell.registers();
    let _controller = cell.controller("--limit 2:-45:45.5");
    assert!(cell.takt("status")["joints"][0]["angle_deg"].is_null());
    assert!(cell.refusal("move 1=5").contains("position is unknown"));
    assert_eq!(cell.registers(), untouched);

    cell.takt("enable -90 -45 0 45 90 10");
    assert_eq!(cell.counts(), [205, 256, 307, 359, 410, 319]);
    let registers = cell.registers();
    assert_eq!(
        [registers[0], registers[1], registers[0xfe]],
        [0x20, 0x04, 121]
    );
    assert_eq!(registers[30..0xfe], untouched[30..0xfe]);
    assert!(cell.refusal("enable 0 0 0 0 0 0").contains("on already"));
    assert!(cell.refusal("move 2=45.6").contains("-45° to 45.5°"));
    assert!(
        cell.refusal("move 2=0 --speed-deg-s 1001")
            .contains("1 to 1000")
    );

    assert_eq!(cell.takt("move 3=-18")["joints"][2]["pulse_us"], 1400.0);
    assert_eq!(cell.counts(), [205, 256, 287, 359, 410, 319]);
    let list = |text| fs::write(cell.folder.path().join("list"), text).unwrap();
    list("0 0 0 0 0 0\n0 46 0 0 0 0\n");
    assert!(cell.refusal("play list").contains("line 2: 46°"));
    list("0 0 0 0 0 0\n90 45 0 -45 -90 0\n");
    assert_eq!(cell.takt("play list --check")["poses_reached"], 0);
    assert_eq!(cell.takt("play list --times 2")["poses_reached"], 4);
    assert_eq!(cell.counts(), [410, 359, 307, 256, 205, 307]);

    assert_eq!(cell.takt("off")["state"], "off");
    assert_eq!(cell.counts(), [4096; 6]);
}

#[test]
fn the_arm_holds_when_the_host_program_dies() {
    let cell = Cell::new();
    let _controller = cell.controller("--hold-after-ms 1500");
    let mover = cell.slow_move();
    // Further than a move gets without being kept alive.
    eventually(|| cell.counts()[0] > 312);
    drop(mover);
    eventually(|| cell.takt("status")["cause"] == "commands_stopped");
    assert!((312..410).contains(&cell.counts()[0]));
}

#[test]
fn the_arm_does_not_jump_after_a_bus_that_hung() {
    let cell = Cell::new();
    let _controller = cell.controller("--hold-after-ms 1500");
    let mover = cell.slow_move();
    let bus = fs::File::open(cell.chip()).unwrap();
    flock(&bus, FlockOperation::LockExclusive).unwrap();
    let before = cell.counts()[0];
    // Until the hold, the move would go on for more than three counts.
    std::thread::sleep(Duration::from_secs(2));
    drop(bus);
    assert_fails(mover, "no command reached it");
    assert!(cell.counts()[0] <= before + 1);
}

#[test]
fn ctrl_c_holds_at_once() {
    let cell = Cell::new();
    let _controller = cell.controller("");
    let mover = cell.slow_move();
    kill_process(Pid::from_child(&mover.0), Signal::INT).unwrap();
    assert_fails(mover, "the arm holds");
    assert_eq!(cell.takt("status")["state"], "holding");
}

#[test]
fn a_restarted_controller_stays_where_the_chip_is() {
    let cell = Cell::new();
    let controller = cell.controller("");
    let mover = cell.slow_move();
    drop(controller);
    let left = cell.registers();
    let _controller = cell.controller("");
    assert_fails(mover, "has restarted");
    let status = cell.takt("status");
    assert!(status["state"] == "holding" && status["cause"] == "started");
    assert_eq!(cell.registers(), left);
    cell.takt("move 2=45");
    assert_eq!(cell.counts()[..2], [256 + u16::from(left[8]), 359]);
}

#[test]
fn a_bus_error_ends_the_move_and_the_controller() {
    let cell = Cell::new();
    let controller = cell.controller("");
    let mover = cell.slow_move();
    fs::write(cell.chip(), b"").unwrap();
    assert_fails(mover, "No such device or address");
    assert_eq!(controller.end().0, Some(2));
    assert_eq!(cell.controller("").end().0, Some(2));
}

#[test]
fn a_chip_that_lost_power_stays_off() {
    let cell = Cell::new();
    let controller = cell.controller("");
    cell.takt("enable 0 0 0 0 0 0");
    cell.power_up_chip();
    assert_eq!(controller.end().0, Some(2));
    let _controller = cell.controller("");
    assert_eq!(cell.takt("status")["state"], "off");
    assert_eq!(cell.counts(), [4096; 6]);
}

#[test]
fn a_wrong_option_is_refused() {
    let limits = ["1:nan:5", "1:5:-5", "7:0:0", "1:-91:0", "1:0:5,5"].map(|it| ["--limit", it]);
    let others = [
        ["--speed-deg-s", "0"],
        ["--cycle-ms", "21"],
        ["--driver", "varan"],
        ["--x", "1"],
    ];
    for flag in limits.into_iter().chain(others) {
        let output = Command::new(&*CONTROLLER).args(flag).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.contains(&format!("cannot use '{}'", flag.join(" "))),
            "{said}"
        );
    }
}

/// `attend` is told how many commands have been sent.
fn timed(cell: &Cell, count: u64, mut attend: impl FnMut(u64)) -> (Exchanges, anyhow::Result<()>) {
    let plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let mut run: Run = versioned::from_json(include_str!("../fixtures/run-v1.json")).unwrap();
    (run.exchanges, run.method.period_us) = (Some(Exchanges::planned(count)), 2000);
    let socket = cell.server.socket();
    let source = |session: &Session| timing::over(Link::connect(&socket)?, session);
    let (machine, guest) = (Machine::live(), &plan.guests["plc"]);
    let outcome = exchange::collect(&machine, guest, source, &mut run, |run| {
        attend(run.exchanges.as_ref().unwrap().sent());
        Ok(())
    });
    (run.exchanges.unwrap(), outcome)
}

#[test]
fn the_benchmark_writes_the_outputs_and_moves_nothing() {
    let cell = Cell::new();
    let _controller = cell.controller("");
    let refusal = timed(&cell, 50, drop).1.unwrap_err();
    assert!(refusal.to_string().contains("takt robot enable"));
    cell.takt("enable 1 2 3 4 5 6");
    let written = || fs::metadata(cell.chip()).unwrap().modified().unwrap();
    let (registers, written_before) = (cell.registers(), written());
    let (exchanges, outcome) = timed(&cell, 50, drop);
    outcome.unwrap();
    assert_eq!((exchanges.answered, exchanges.lost), (50, 0));
    assert!(cell.registers() == registers && written() != written_before);
}

#[test]
fn the_benchmark_counts_what_a_dead_controller_loses() {
    let cell = Cell::new();
    let mut controller = Some(cell.controller("--driver loopback"));
    cell.takt("enable 0 0 0 0 0 0");
    let (exchanges, outcome) = timed(&cell, 100_000, |sent| {
        controller.take_if(|_| sent > 0);
    });
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("stopped answering")
    );
    assert!(exchanges.answered > 0 && exchanges.lost == 3);
}
