//! Each end of the agent's connection against a peer that misbehaves.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use takt::bench::collect::{Limits, collect};
use takt::model::run::{Run, VcpuRun};
use takt::model::versioned;
use takt_agent::server::Agent;
use takt_sys::wire::Wire;

use crate::plant::Plant;

fn ask(plant: &Plant, request: &str) -> Value {
    let (mut host, guest) = UnixStream::pair().unwrap();
    writeln!(host, "{request}").unwrap();
    Agent::new(plant.machine()).serve(guest);
    let mut reply = String::new();
    host.read_to_string(&mut reply).unwrap();
    serde_json::from_str(&reply).unwrap()
}

#[test]
fn the_agent_reports_its_core_and_its_cards_interrupts() {
    let plant = Plant::tuned();
    plant.write("proc/xenomai/version", "3.3.3");
    plant.write(
        "sys/devices/system/clockevents/clockevent0/current_device",
        "proxy",
    );
    plant.write(
        "proc/xenomai/clock/coreclk",
        " gravity: irq=0 kernel=2000 user=2000\n devices: timer=proxy",
    );
    plant.write("sys/bus/pci/devices/0000:03:00.0/msi_irqs/30", "msi");
    let status = ask(&plant, r#"{"request":"status"}"#);
    assert_eq!(status["cobalt_version"], "3.3.3");
    assert_eq!(status["timer_gravity"], "irq=0 kernel=2000 user=2000");
    assert_eq!(status["pci"][0]["interrupts"], 9);
}

#[test]
fn the_agent_refuses_all_but_its_fixed_requests() {
    let bench = |tool: &str, priority: u32| {
        let method = json!({"tool": tool, "duration_s": 5, "period_us": 100, "priority": priority});
        json!({"request": "bench", "vcpus": 1, "method": method}).to_string()
    };
    for (request, cause) in [
        ("reboot".to_owned(), "not a valid message"),
        (r#"{"request":"exec"}"#.to_owned(), "unknown variant"),
        (
            r#"{"request":"status","path":"/etc"}"#.to_owned(),
            "unknown field",
        ),
        (bench("sh", 99), "unknown variant"),
        (bench("latency", 0), "from 1 to 99"),
        (bench("oslat", 99), "would hang the guest"),
    ] {
        let reply = ask(&Plant::tuned(), &request);
        assert_eq!(reply["reply"], "refused", "{request}");
        assert!(reply["reason"].to_string().contains(cause), "{reply}");
    }
}

#[test]
fn the_agents_load_lasts_until_the_host_hangs_up() {
    let (host, guest) = UnixStream::pair().unwrap();
    let agent = thread::spawn(|| Agent::new(Plant::tuned().machine()).serve(guest));
    let mut wire = Wire::new(host).unwrap();
    wire.send(&json!({"request": "load"})).unwrap();
    let reply: Value = wire.receive(Duration::from_secs(60)).unwrap();
    assert_eq!(reply["reply"], "loading");
    assert_eq!(
        wire.poll::<Value>(Duration::from_millis(300)).unwrap(),
        None
    );
    wire.hang_up();
    agent.join().unwrap();
}

fn blank_run() -> Run {
    let mut run: Run = versioned::from_json(include_str!("../fixtures/run-v1.json")).unwrap();
    run.vcpus.truncate(1);
    run.vcpus[0].stdout.clear();
    run
}

fn patient() -> Limits {
    Limits {
        started: Instant::now(),
        timeout: Duration::from_secs(600),
        silence: Duration::from_secs(600),
    }
}

/// Collects from a guest that sends `text`, `repeats` times, and then hangs up.
fn collect_from(text: String, repeats: usize) -> (String, VcpuRun) {
    let (host, mut guest) = UnixStream::pair().unwrap();
    let sender = thread::spawn(move || {
        let _ = (0..repeats).try_for_each(|_| guest.write_all(text.as_bytes()));
        let _ = guest.shutdown(Shutdown::Both);
    });
    let mut run = blank_run();
    let outcome = collect(&mut Wire::new(host).unwrap(), &mut run, patient(), |_| {
        Ok(())
    });
    sender.join().unwrap();
    let vcpu = run.vcpus.remove(0);
    (
        outcome
            .err()
            .map(|error| format!("{error:#}"))
            .unwrap_or_default(),
        vcpu,
    )
}

fn stdout(vcpu: u32, text: &str) -> String {
    json!({"reply": "stdout", "vcpu": vcpu, "text": text}).to_string() + "\n"
}

#[test]
fn a_guest_that_dies_leaves_what_it_had_sent() {
    let (error, vcpu) = collect_from(stdout(0, "RTD|"), 2);
    assert!(error.contains("stopped answering"), "{error}");
    assert_eq!((&*vcpu.stdout, vcpu.exit_code), ("RTD|RTD|", None));
}

#[test]
fn a_hostile_guest_is_cut_off() {
    for (text, repeats, cause) in [
        ("x".repeat(4096), usize::MAX, "longer than"),
        (stdout(0, &"x".repeat(15_000)), usize::MAX, "sent more than"),
        (stdout(7, "x"), 1, "vCPU 7"),
    ] {
        let (error, _) = collect_from(text, repeats);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn output_is_limited_by_the_size_that_it_is_stored_in() {
    // 11 MB, and six times that in JSON.
    let (error, _) = collect_from(stdout(0, &"\x01".repeat(5000)), 2200);
    assert!(error.contains("sent more than"), "{error}");
}

#[test]
fn a_silent_guest_runs_out_of_time() {
    let (host, _guest) = UnixStream::pair().unwrap();
    let limits = Limits {
        timeout: Duration::from_millis(10),
        ..patient()
    };
    let outcome = collect(
        &mut Wire::new(host).unwrap(),
        &mut blank_run(),
        limits,
        |_| Ok(()),
    );
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("did not finish in time")
    );
}

#[test]
fn a_guest_is_held_until_the_host_releases_it() {
    let plant = Plant::tuned();
    let released =
        |request| ask(&plant, &json!({"request": request}).to_string())["released"].clone();
    assert_eq!(
        ["status", "release", "status"].map(released),
        [false, true, true]
    );
}

#[test]
fn a_guest_that_hangs_is_not_waited_for_until_the_end() {
    let (host, mut guest) = UnixStream::pair().unwrap();
    writeln!(guest, r#"{{"reply":"worst","vcpu":0,"max_us":17}}"#).unwrap();
    let limits = Limits {
        timeout: Duration::from_secs(20),
        silence: Duration::from_millis(10),
        ..patient()
    };
    let mut run = blank_run();
    let error = collect(&mut Wire::new(host).unwrap(), &mut run, limits, |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("silent"), "{error}");
    assert_eq!(run.worst_so_far_us(), Some(17.0));
}

#[test]
fn the_worst_case_so_far_keeps_its_rises_and_its_last_report() {
    let rows = [5, 5, 5, 9, 9, 9, 9].map(|worst_us| {
        // A row may arrive in pieces, which must not count as figures.
        stdout(0, "RTD| 1.0| 2.0| 3.0| 0| 0| 1.0| 1") + &stdout(0, &format!("{worst_us}.5\n"))
    });
    let (_, vcpu) = collect_from(rows.concat(), 1);
    let points: Vec<_> = vcpu.worst_so_far.iter().map(|it| it.max_us).collect();
    assert_eq!(points, [15.5, 19.5, 19.5]);
}

#[test]
fn a_stopped_run_waits_for_the_summary() {
    let (host, mut guest) = UnixStream::pair().unwrap();
    let agent = thread::spawn(move || {
        guest.read_to_end(&mut Vec::new()).unwrap();
        let exited = json!({"reply": "exited", "vcpu": 0, "code": 0});
        writeln!(guest, "{}{exited}", stdout(0, "summary")).unwrap();
    });
    let mut run = blank_run();
    let stop = |_: &mut Run| anyhow::bail!("Ctrl-C");
    let error = collect(&mut Wire::new(host).unwrap(), &mut run, patient(), stop).unwrap_err();
    agent.join().unwrap();
    let vcpu = &run.vcpus[0];
    assert_eq!(
        (&*error.to_string(), &*vcpu.stdout, vcpu.exit_code),
        ("Ctrl-C", "summary", Some(0))
    );
}

#[test]
fn silence_counts_only_while_the_host_listens() {
    let (host, mut guest) = UnixStream::pair().unwrap();
    let report = r#"{"reply":"worst","vcpu":0,"max_us":17}"#;
    let exited = r#"{"reply":"exited","vcpu":0,"code":0}"#;
    // One step a turn of the collector: two of them hear nothing.
    let mut script = [report, "", "", report, report, exited].into_iter();
    let mut run = blank_run();
    let speak = |_: &mut Run| match script.next().unwrap() {
        "" => Ok(()),
        line => Ok(writeln!(guest, "{line}")?),
    };
    collect(&mut Wire::new(host).unwrap(), &mut run, patient(), speak).unwrap();
    assert_eq!(run.vcpus[0].longest_silence_s, Some(0.5));
}

#[test]
fn a_summary_that_is_still_arriving_is_waited_for_and_is_no_part_of_the_run() {
    let (host, mut guest) = UnixStream::pair().unwrap();
    let exited = r#"{"reply":"exited","vcpu":0,"code":0}"#.to_owned() + "\n";
    let report = r#"{"reply":"worst","vcpu":0,"max_us":17}"#.to_owned() + "\n";
    // One step a turn of the collector. Those that hear nothing outlast the timeout together.
    let mut script = vec![report, stdout(0, "# Histogram\n")];
    script.extend(vec![String::new(); 9]);
    script.extend([stdout(0, "# Max Latencies: 00017\n"), exited]);
    let (mut script, mut times_s) = (script.into_iter(), Vec::new());
    let speak = |run: &mut Run| {
        times_s.push(run.elapsed_s);
        Ok(guest.write_all(script.next().unwrap().as_bytes())?)
    };
    let limits = Limits {
        timeout: Duration::from_secs(2),
        ..patient()
    };
    let mut run = blank_run();
    collect(&mut Wire::new(host).unwrap(), &mut run, limits, speak).unwrap();
    let vcpu = &run.vcpus[0];
    assert_eq!(
        (vcpu.exit_code, vcpu.longest_silence_s, run.elapsed_s),
        (Some(0), Some(0.0), times_s[2])
    );
}
