//! A plant's day and the hardware's stalls: what is counted, and what a report makes of it.
//! checks/scenarios/quiet.py plays the events.

use takt::bench::load::gaps::Gaps;
use takt::bench::stalls::StallCounters;
use takt::model::day::{Cost, EventRecord};
use takt::model::load::Load;
use takt::model::plan::Plan;
use takt::model::run::{Run, Stalls};
use takt_report::{Criteria, Purpose, Report, Source, Verdict, html};

use crate::{empty_machine, stored_run};

fn line(tid: u32, at_us: u32, event: &str) -> String {
    format!("       CPU 0/KVM-{tid}    [001] d..2.   224.{at_us:06}: {event}")
}

fn switch(at_us: u32, from: u32, state: &str, to: u32, name: &str) -> String {
    let event = format!(
        "sched_switch: prev_comm=any prev_pid={from} prev_prio=98 prev_state={state} ==> \
         next_comm={name} next_pid={to} next_prio=120"
    );
    line(from, at_us, &event)
}

fn call(tid: u32, from_us: u32, to_us: u32) -> [String; 2] {
    [
        line(tid, from_us, "call_function_entry: vector=252"),
        line(tid, to_us, "call_function_exit: vector=252"),
    ]
}

fn cost_of(gaps: &mut Gaps, lines: &[String]) -> Option<Cost> {
    lines.iter().for_each(|it| gaps.read(it));
    gaps.take()
}

#[test]
fn interrupts_preemptions_and_waits_for_locks_are_gaps_and_a_halt_is_none() {
    let mut lines = Vec::from(call(7, 10, 13));
    lines.extend([
        switch(100, 7, "R+", 30, "kworker/1:2"),
        // The other vCPU, meanwhile.
        switch(110, 8, "D", 0, "swapper/2"),
        switch(130, 0, "R", 8, "CPU 1/KVM"),
        switch(400, 30, "I", 7, "CPU 0/KVM"),
        switch(500, 7, "S", 0, "swapper/1"),
        switch(9000, 0, "R", 7, "CPU 0/KVM"),
    ]);
    let expected = Cost {
        preemptions: 1,
        preempted_by: ["kworker".into()].into(),
        interrupts: 1,
        taken_ns: 323_000,
        longest_gap_ns: 300_000,
    };
    let gaps = &mut Gaps::of(&[7, 8]);
    assert_eq!(cost_of(gaps, &lines), Some(expected));
    assert_eq!(gaps.take(), Some(Cost::default()));
}

#[test]
fn a_trace_that_lost_events_has_no_cost_and_spoils_no_later_one() {
    let gaps = &mut Gaps::of(&[7]);
    let lost = [switch(1, 7, "R", 30, "x"), "CPU:1 [LOST 7 EVENTS]".into()];
    assert_eq!(cost_of(gaps, &lost), None);
    assert_eq!(cost_of(gaps, &call(7, 50, 52)).unwrap().taken_ns, 2000);
}

#[test]
fn a_load_is_a_name_or_a_peer() {
    let loads = ["nic=192.0.2.7", "day", "cpu", "day"].map(|it| it.parse::<Load>().unwrap());
    let peer = Load::Nic([192, 0, 2, 7].into());
    assert_eq!(Load::sorted(loads), [Load::Cpu, Load::Day, peer]);
    for (word, remedy) in [("nic", "nic=ADDRESS"), ("nic=-f", "the IP address")] {
        let error = word.parse::<Load>().unwrap_err().to_string();
        assert!(error.contains(remedy), "{error}");
    }
}

fn report_of(run: &Run) -> Report {
    Report::of_run(run, &Criteria::for_run(run, Purpose::AsStarted).unwrap())
}

#[test]
fn a_report_names_each_events_cost_and_half_a_day_does_not_pass() {
    let event = |name: &str, applies, plays| EventRecord {
        name: name.into(),
        applies,
        plays,
        cost: Some(Cost {
            preemptions: 2,
            preempted_by: ["<b>\x1b".into()].into(),
            interrupts: 5,
            taken_ns: 70_001,
            longest_gap_ns: 40_000,
        }),
    };
    let mut run = stored_run();
    run.day = vec![event("sync", true, 3), event("firewall", false, 0)];
    run.stalls.smis = Some(4);
    let run = &mut Run::from_json(&run.to_json().unwrap()).unwrap();
    let report = report_of(run);
    assert_eq!(report.verdict, Verdict::Pass);
    let words = Vec::from_iter(report.to_string().split_whitespace().map(String::from)).join(" ");
    for row in ["sync 3 5 71 40 2 (<b>", "firewall skipped - -", "SMIs 4"] {
        assert!(words.contains(row), "{words}");
    }
    let page = html::of_run(&report, &Source::new("run", b""), run).unwrap();
    assert!(page.contains("skipped") && page.contains("SMIs") && !page.contains("<b>"));
    assert!(!(page + &words).contains('\x1b'));

    run.day.push(event("module", true, 0));
    let report = report_of(run);
    assert_eq!(report.verdict, Verdict::Inconclusive);
    assert!(report.reasons[0].ends_with("lacks module"), "{report}");
}

#[test]
fn smis_and_throttling_are_counted_from_the_runs_start() {
    let (folder, machine) = empty_machine();
    let plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let vcpus = stored_run().vcpus;
    let unknown = StallCounters::start(&machine, &plan, &vcpus);
    let set = |smis: u32, core: u64, package: u64| {
        let write = |path: &str, bytes: &[u8]| {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        };
        let register = u64::from(smis).to_le_bytes();
        write("dev/cpu/0/msr", &[&[0; 0x34][..], &register].concat());
        for cpu in vcpus.iter().map(|it| it.host_cpu) {
            for (part, count) in [("core", core), ("package", package)] {
                let file = format!("cpu{cpu}/thermal_throttle/{part}_throttle_count");
                let path = format!("sys/devices/system/cpu/{file}");
                write(&path, count.to_string().as_bytes());
            }
        }
    };
    set(u32::MAX, 10, 20);
    let counters = StallCounters::start(&machine, &plan, &vcpus);
    set(2, 11, 25);
    let expected = Stalls {
        smis: Some(3),
        throttlings: Some(5),
    };
    assert_eq!(counters.so_far(), expected);
    assert!(unknown.so_far().is_unknown());
}
