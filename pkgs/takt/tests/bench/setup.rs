//! What is run where, and what is refused.

use takt::bench::Bench;
use takt::bench::cpu_lock::CpuLock;
use takt::bench::target::Target;
use takt::model::cpu_set::CpuSet;
use takt::model::load::Load;
use takt::model::plan::Plan;
use takt::model::run::{Method, Tool};
use takt_agent::protocol::{self, Request};
use takt_sys::cpu_locks::is_measuring_on_host;

use crate::{empty_machine, stored_run};

fn cpus(list: &str) -> CpuSet {
    CpuSet::from_list(list).unwrap()
}

fn guest(name: &str) -> Target {
    Target::Guest(name.into())
}

fn host(list: &str) -> Target {
    Target::Host(cpus(list))
}

/// plc on CPU 4, and hmi on CPU 5 with a wider limit and a shorter period.
fn two_guests() -> Plan {
    let mut plan = Plan::from_json(include_str!("../fixtures/plan-v1.json")).unwrap();
    let mut hmi = plan.guests["plc"].clone();
    hmi.cpus = cpus("5");
    (hmi.latency.max_us, hmi.latency.period_us) = (200.0, 50);
    plan.guests.insert("hmi".into(), hmi);
    (plan.boot.housekeeping_cpus, plan.boot.isolated_cpus) = (cpus("0-3"), cpus("4-5"));
    plan
}

fn method(tool: Tool, duration_s: u32) -> Method {
    Method {
        tool,
        duration_s,
        ..stored_run().method
    }
}

#[test]
fn a_run_disturbs_the_guests_that_it_shares_something_with() {
    let plan = two_guests();
    for (place, tool, loads, expected) in [
        (guest("plc"), Tool::Timerlat, &[][..], "plc"),
        (guest("plc"), Tool::Latency, &[Load::Cache], "hmi plc"),
        (guest("plc"), Tool::IrqResponse, &[], "plc"),
        (guest("plc"), Tool::CommandToOutput, &[], ""),
        (guest("plc"), Tool::CommandToOutput, &[Load::Cpu], "hmi plc"),
        (host("5"), Tool::Cyclictest, &[], "hmi"),
        (host("5"), Tool::Timerlat, &[], "hmi plc"),
        (host("1"), Tool::Cyclictest, &[], "hmi plc"),
    ] {
        let disturbed = place.disturbs(&plan, tool, loads);
        let names: Vec<_> = disturbed.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names.join(" "), expected, "{place:?} {tool:?} {loads:?}");
    }
}

#[test]
fn the_default_is_the_thesis_method_and_the_strictest_limit() {
    let plan = two_guests();
    assert_eq!(Target::on_host(&plan, None).unwrap(), host("4-5"));
    for (place, tool, limit_us, expected) in [
        (
            guest("plc"),
            None,
            50.0,
            "latency, every 100 µs at priority 99",
        ),
        (
            host("5"),
            None,
            200.0,
            "cyclictest, every 50 µs at priority 99",
        ),
        (
            host("4-5"),
            None,
            50.0,
            "cyclictest, every 50 µs at priority 99",
        ),
        (
            guest("plc"),
            Some(Tool::Oslat),
            50.0,
            "oslat, polling at normal priority",
        ),
        (
            host("4"),
            Some(Tool::Oslat),
            50.0,
            "oslat, polling at priority 1",
        ),
        (
            host("1"),
            Some(Tool::Oslat),
            50.0,
            "oslat, polling at normal priority",
        ),
    ] {
        let method = place.method(&plan, tool, 600).unwrap();
        assert_eq!(method.to_string(), format!("{expected} for 10m"));
        assert_eq!(place.latency(&plan).max_us, limit_us, "{place:?}");
    }
}

#[test]
fn what_cannot_work_is_refused_before_it_starts() {
    let (mut plan, (_folder, machine)) = (two_guests(), empty_machine());
    for (list, cause) in [("6", "some of 0-5"), ("0-4", "needs a housekeeping CPU")] {
        let error = Target::on_host(&plan, Some(cpus(list))).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    plan.guests.get_mut("plc").unwrap().cpus = cpus("4-11");
    let hasty = Method {
        period_us: 50,
        ..method(Tool::Timerlat, 600)
    };
    for (method, cause) in [
        (method(Tool::Latency, 48 * 3600), "holds 24 h"),
        (method(Tool::Oslat, 600), "would hang the guest"),
        (method(Tool::Oslat, 0), "would hang the guest"),
        (method(Tool::Cyclictest, 1), "from 2 s"),
        (hasty, "at least 100 µs"),
    ] {
        let refusal = Bench::prepare(&machine, &plan, &guest("plc"), method, &[]);
        let error = refusal.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn flags_that_contradict_each_other_are_refused() {
    for (flags, cause) in [
        ("--preset accept --min-duration 1s", "takes 12 hours"),
        ("--preset accept --load cpu", "under all loads"),
        ("--preset accept --host", "measures in the guest"),
        ("--preset accept --tool oslat", "times wake-ups"),
        ("--preset accept --tool irq-response", "times wake-ups"),
        ("--tool command-to-output --host", "needs a guest"),
        ("--tool irq-response --duration 5s", "give --count"),
        ("--tool ethercat --host", "on a guest's card"),
        ("--tool ethercat --count 5", "give --duration"),
        ("--count 5", "give --duration"),
        ("--html run --out run", "different names"),
        ("--tool oslat --period-us 100", "has no period"),
        ("--max-latency-us nan", "a positive number"),
        ("--cpus 4", "--host"),
    ] {
        let mut takt = assert_cmd::Command::new(env!("CARGO_BIN_EXE_takt"));
        let refused = takt.arg("bench").args(flags.split(' ')).assert().code(2);
        let said = String::from_utf8_lossy(&refused.get_output().stderr);
        assert!(said.contains(cause), "{flags}: {said}");
    }
}

#[test]
fn the_command_of_version_1_is_still_what_a_guest_runs() {
    // An older agent runs its own, and the run records this one.
    let run = stored_run();
    assert_eq!(protocol::command_line(&run.method, 1), run.vcpus[1].command);
}

#[test]
fn timerlat_is_one_process_and_no_command_needs_quoting() {
    for (tool, expected) in [
        (Tool::Latency, &[0, 1, 2][..]),
        (Tool::Cyclictest, &[0, 1, 2]),
        (Tool::Oslat, &[0, 1, 2]),
        (Tool::Timerlat, &[0]),
    ] {
        let (method, vcpus) = (method(tool, 600), 3);
        let lines = Request::Bench { method, vcpus }.command_lines().unwrap();
        assert!(lines.iter().map(|(vcpu, _)| vcpu).eq(expected));
        let last = lines.last().unwrap().1.join(" ");
        assert_eq!(last.contains("-c 0-2"), tool == Tool::Timerlat, "{last}");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || " -=:,".contains(c);
        assert!(last.chars().all(is_plain), "{last}");
    }
}

#[test]
fn slices_add_up_to_the_duration() {
    assert_eq!(method(Tool::Timerlat, 600).slices_s(), [600]);
    assert_eq!(method(Tool::Oslat, 600).slices_s(), [60; 10]);
    for duration_s in (2..700).chain([12 * 3600, 48 * 3600]) {
        let slices_s = method(Tool::Oslat, duration_s).slices_s();
        assert_eq!(slices_s.iter().sum::<u32>(), duration_s);
        assert!(slices_s.iter().all(|&slice_s| slice_s >= 2) && slices_s.len() <= 720);
    }
}

#[test]
fn a_cpu_has_one_benchmark_at_a_time() {
    let (plan, (_folder, machine)) = (two_guests(), empty_machine());
    let take = |place, tool| CpuLock::take(&machine, &plan, &place, tool);
    let refusal = |place, tool| take(place, tool).err().unwrap().to_string();
    let _in_guest = take(guest("plc"), Tool::Timerlat).unwrap();
    let _on_host = take(host("5"), Tool::Timerlat).unwrap();
    assert!(refusal(host("4"), Tool::Oslat).contains("using CPU 4"));
    assert!(refusal(guest("hmi"), Tool::Latency).contains("using CPU 5"));
    assert!(refusal(host("1"), Tool::Timerlat).contains("timerlat tracer"));
    // As a run that has ended leaves it.
    std::fs::write(machine.path("/run/takt/bench/host-cpu3"), "").unwrap();
    let on_host = [3, 4, 5].map(|cpu| is_measuring_on_host(&machine, cpu));
    assert_eq!(on_host, [false, false, true]);
}
