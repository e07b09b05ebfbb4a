use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use serde_json::{Value, json};
use takt::audit::guest_status as self_report;
use takt::guest::exit_counts::ExitCounts;
use takt::lifecycle::pin;
use takt::model::cpu_set::CpuSet;
use takt::model::guest::{Flavor, Guest, Idle};
use takt_agent::protocol::{GuestDevice, GuestStatus};

use crate::plant::Plant;

/// Returns takt's error and the commands that it sent.
fn pin_against_fake_qemu(uses_kvm: bool, vcpu_tid: u32) -> (String, Vec<String>) {
    let mut plant = Plant::tuned();
    // This process is the socket's peer, so it must be the tree's QEMU.
    let qemu_folder = plant.path(&format!("proc/{}", std::process::id()));
    fs::rename(plant.path("proc/900"), plant.path("qemu")).unwrap();
    let _ = fs::remove_dir_all(&qemu_folder);
    fs::rename(plant.path("qemu"), qemu_folder).unwrap();
    let socket = plant.path("qmp");
    plant.plan.guests.get_mut("plc").unwrap().qmp_socket = socket.clone();
    let listener = UnixListener::bind(socket).unwrap();
    let qemu = thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        writeln!(stream, "{}", json!({"QMP": {}})).unwrap();
        let requests = BufReader::new(stream.try_clone().unwrap()).lines();
        let answer = |line: String| {
            let request: Value = serde_json::from_str(&line).unwrap();
            let command = request["execute"].as_str().unwrap().to_owned();
            let value = match &*command {
                "query-kvm" => json!({"enabled": uses_kvm}),
                "query-cpus-fast" => json!([{"cpu-index": 0, "thread-id": vcpu_tid}]),
                _ => json!({}),
            };
            writeln!(
                stream,
                "{}\n{}",
                json!({"event": "NOISE"}),
                json!({"return": value})
            )
            .unwrap();
            command
        };
        requests.map(Result::unwrap).map(answer).collect()
    });
    let error = pin::pin_and_run(&plant.machine(), &plant.plan, "plc").unwrap_err();
    (format!("{error:#}"), qemu.join().unwrap())
}

#[test]
fn a_qemu_that_emulates_lies_or_cannot_be_pinned_never_runs() {
    for (uses_kvm, vcpu_tid, cause) in [
        (false, 905, "emulates"),
        (true, 905, "cannot schedule"),
        (true, 1, "reports threads [1]"),
    ] {
        let (error, commands) = pin_against_fake_qemu(uses_kvm, vcpu_tid);
        assert!(error.contains(cause), "{error}");
        assert!(!commands.contains(&"cont".into()), "{commands:?}");
        assert_eq!(commands.last().unwrap(), "quit");
    }
}

fn faults_of(guest: &Guest, status: &GuestStatus) -> Vec<String> {
    let findings = self_report::observe("plc", guest, status);
    let failed = findings.into_iter().filter(|it| !it.is_acceptable());
    failed.map(|it| it.found.unwrap_or(it.id)).collect()
}

#[test]
fn a_guest_without_cobalt_clock_or_card_fails() {
    let status = GuestStatus {
        clocksource: Some("tsc".into()),
        ..GuestStatus::default()
    };
    let found = faults_of(&Plant::tuned().plan.guests["plc"], &status);
    assert_eq!(found, ["Linux alone", "tsc, not invariant", "5112:2200"]);
}

#[test]
fn what_a_guest_says_of_its_core_idle_vcpus_and_twin_cards_is_judged() {
    let mut guest = Plant::tuned().plan.guests["plc"].clone();
    guest.cpus = CpuSet::from_iter([3, 4]);
    (guest.idle, guest.isolated_vcpus) = (Some(Idle::Poll), Some(CpuSet::from_iter([1])));
    let mut status = GuestStatus::from_files(|path| {
        let text = match path.rsplit('/').next()? {
            "version" => "3.3.3",
            "state" => "enabled",
            "current_device" => "proxy",
            "current_clocksource" => "tsc",
            "cpuinfo" => "flags : nonstop_tsc",
            "cmdline" => "quiet idle=poll",
            "online" => "0-1",
            "isolated" => "1",
            _ => return None,
        };
        Some(text.into())
    });
    status.pci.push(GuestDevice {
        address: "0000:00:03.0".into(),
        id: "5112:2200".into(),
        driver: None,
        interrupts: None,
    });
    assert_eq!(faults_of(&guest, &status), [""; 0]);

    status.cobalt_state = None;
    assert_eq!(faults_of(&guest, &status), ["guest.plc.kernel"]);

    guest.pci.push(guest.pci[0].clone());
    status.cobalt_state = Some("stopped".into());
    status.tuning.idle_polls = None;
    status.tuning.isolated_vcpus = Some(String::new());
    let rest = ["5112:2200", "guest.plc.idle", "0-1 online, none isolated"];
    assert_eq!(faults_of(&guest, &status)[0], "Cobalt 3.3.3, stopped");
    assert_eq!(faults_of(&guest, &status)[1..], rest);

    guest.flavor = Flavor::Mercury;
    status.kernel_version = Some("#1 SMP PREEMPT_DYNAMIC".into());
    assert_eq!(faults_of(&guest, &status)[0], "#1 SMP PREEMPT_DYNAMIC");
}

#[test]
fn a_polling_guest_must_have_no_tick_on_its_isolated_vcpus() {
    let mut guest = Plant::tuned().plan.guests["plc"].clone();
    (guest.polling, guest.isolated_vcpus) = (true, Some(CpuSet::from_iter([1, 2])));
    for (tickless, passes) in [(Some("1-2"), true), (Some("(null)"), false), (None, false)] {
        let read = |path: &str| tickless.filter(|_| path.ends_with("nohz_full"));
        let status = GuestStatus::from_files(|path| read(path).map(String::from));
        let findings = self_report::observe("plc", &guest, &status);
        let found = findings.iter().find(|it| it.id.ends_with("tickless-vcpus"));
        assert_eq!(found.unwrap().is_acceptable(), passes, "{tickless:?}");
    }
}

#[test]
fn the_clock_of_a_core_that_does_not_run_is_not_read() {
    // After `corectl --stop`, the boot parameter still says "enabled".
    GuestStatus::from_files(|path| {
        assert!(!path.ends_with("coreclk"));
        Some("enabled".into())
    });
    let status = GuestStatus::from_files(|path| {
        assert!(!path.ends_with("coreclk"));
        path.ends_with("state").then(|| "stopped".into())
    });
    assert_eq!(status.cobalt_state.as_deref(), Some("stopped"));
}

#[test]
fn only_an_end_that_nobody_asked_for_counts() {
    let mut ends = ExitCounts {
        is_stopping: true,
        ..ExitCounts::default()
    };
    ends.record("exited", "0");
    assert_eq!(ends.remark(), "");
    ends.record("exited", "0");
    ends.record("dumped", "SEGV");
    assert!(ends.remark().contains("2 (last: QEMU was ended by SIGSEGV"));
}
