use std::fs;

use serde_json::{Value, json};
use takt::tune::placement;
use takt_sys::Machine;

use crate::plant::{CARD, MOVABLE_KERNEL, PLAN, Plant, USER};

fn ids(findings: &[Value]) -> Vec<&str> {
    findings
        .iter()
        .map(|it| it["id"].as_str().unwrap())
        .collect()
}

#[test]
fn a_tuned_machine_draws_no_complaint() {
    assert_eq!(Plant::tuned().complaints(), [] as [Value; 0]);
}

#[test]
fn each_undone_tuning_fails_its_own_finding() {
    let cases = "\
        kernel.preempt-rt | proc/sys/kernel/version | #1 SMP PREEMPT_DYNAMIC
        kernel.missing-parameters | proc/cmdline | nohz_full=45
        cpu.vendor | proc/cpuinfo | vendor_id : AuthenticAMD
        cpu.online | sys/devices/system/cpu/online | 0-11
        cpu.isolated | sys/devices/system/cpu/isolated | 4-5
        cpu.nohz-full | sys/devices/system/cpu/nohz_full | (null)
        cpu.shared-cores | sys/devices/system/cpu/cpu4/topology/thread_siblings_list | 1,4
        cpu.frequency-driver | sys/devices/system/cpu/cpu0/cpufreq/scaling_driver | intel_cpufreq
        cpu2.governor | sys/devices/system/cpu/cpu2/cpufreq/scaling_governor | schedutil
        cpu4.resume-latency | sys/devices/system/cpu/cpu4/power/pm_qos_resume_latency_us | 0
        clock.source | sys/devices/system/clocksource/clocksource0/current_clocksource | hpet
        memory.huge-pages | sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages | 3
        gate.watchdog | sys/class/watchdog/watchdog0/options | 0x580
        gate.watchdog | sys/class/watchdog/watchdog0/identity | Software Watchdog
        memory.ksm | sys/kernel/mm/ksm/run | 1
        mce.check_interval | sys/devices/system/machinecheck/machinecheck0/check_interval | 300
        parameter.kvm_intel.ple_gap | sys/module/kvm_intel/parameters/ple_gap | 128
        sysctl.kernel.timer_migration | proc/sys/kernel/timer_migration | 1
        workqueue.writeback | sys/devices/virtual/workqueue/writeback/cpumask | 3f
        irq.on-isolated-cpus | proc/irq/30/effective_affinity_list | 4
        irq.on-isolated-cpus | proc/irq/30/smp_affinity_list | 0-5
        irq.on-isolated-cpus | proc/interrupts | CPU0 CPU4 \\n 41: 0 7000 nvme0q5
        irq.on-isolated-cpus | proc/interrupts | CPU0 CPU4 \\n 41: 0 1 eth0-rx-4
        guest.plc.memory | proc/900/smaps | Size: 4194304 kB\\nKernelPageSize: 2048 kB
        guest.plc.memory | proc/900/status | Uid: 990\\nVmLck: 0 kB\\nCapPrm: 0
        guest.plc.unprivileged | proc/900/status | Uid: 990 0\\nVmLck: 4 kB\\nCapPrm: 0
        guest.plc.unprivileged | proc/900/status | Uid: 990\\nVmLck: 4 kB\\nCapPrm: 4000
        guest.plc.pci.0000:03:00.0 | sys/bus/pci/devices/0000:03:00.0/device | 0x1533";
    for case in cases.lines() {
        let [id, path, content] = case.trim().split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{case}");
        };
        let plant = Plant::tuned();
        plant.write(path, &content.replace("\\n", "\n"));
        let complaints = plant.complaints();
        assert_eq!(ids(&complaints), [id], "{case}");
        assert_eq!(complaints[0]["status"], "fail", "{case}");
        assert!(complaints[0]["remedy"].is_string(), "{case}");
    }
}

#[test]
fn misplaced_threads_are_named() {
    let stray = "threads.on-isolated-cpus";
    let helper = "guest.plc.misplaced-threads";
    let cases: [(_, _, _, _, _, &[&str]); 7] = [
        ((77, 77), "a) R 1 (b", USER, "0-5", 0, &[stray]),
        ((78, 78), "CPU 0/KVM", USER, "4", 1, &[stray]),
        (
            (900, 905),
            "CPU 0/KVM",
            USER,
            "4-5",
            1,
            &["guest.plc.vcpu0"],
        ),
        ((900, 900), "qemu-system-x86", USER, "0-3", 99, &[helper]),
        (
            (900, 906),
            "kvm-nx-lpage-re",
            USER,
            "4",
            1,
            &[stray, helper],
        ),
        ((900, 907), "CPU 0/KVM", USER, "4", 0, &[stray, helper]),
        (
            (910, 910),
            "kvm-pit/900",
            MOVABLE_KERNEL,
            "0-5",
            0,
            &[stray, helper],
        ),
    ];
    for (ids_of_thread, name, flags, cpus, fifo, expected) in cases {
        let plant = Plant::tuned();
        plant.thread((78, 78), "bash", USER, "0", 0);
        plant.write("proc/78/cgroup", "0::/user.slice/microvm@plc.service");
        plant.thread(ids_of_thread, name, flags, cpus, fifo);
        let complaints = plant.complaints();
        assert_eq!(ids(&complaints), expected, "{name}");
        assert!(
            complaints[0]["found"].as_str().unwrap().contains(cpus),
            "{name}"
        );
    }
}

#[test]
fn an_emulated_guest_is_not_running() {
    let plant = Plant::tuned();
    plant.thread((900, 905), "CPU 0/TCG", USER, "0-3", 0);
    fs::remove_dir_all(plant.path(CARD)).unwrap();
    let complaints = plant.complaints();
    assert_eq!(ids(&complaints), ["guest.plc.running"]);
    assert!(
        complaints[0]["found"]
            .to_string()
            .contains("found no device")
    );
}

#[test]
fn what_a_tree_lacks_is_unknown_and_never_a_pass() {
    let plant = Plant::tuned();
    let total = |plant: &Plant| {
        let output = plant.audit_command().assert().code(1);
        String::from_utf8_lossy(&output.get_output().stdout)
            .lines()
            .last()
            .unwrap()
            .to_owned()
    };
    assert!(
        total(&plant).contains(" 0 fail, 1 unknown"),
        "the agent cannot be asked"
    );
    fs::remove_dir_all(plant.path("sys")).unwrap();
    fs::remove_dir_all(plant.path("proc")).unwrap();
    fs::create_dir(plant.path("proc")).unwrap();
    let summary = total(&plant);
    assert!(
        summary.contains(": 0 pass, 0 fail") && summary.ends_with(" 0 not applicable."),
        "{summary}"
    );
    assert!(plant.complaints().iter().all(|it| it["found"].is_null()));
}

#[test]
fn a_plan_saved_on_windows_reads_the_same() {
    let plant = Plant::tuned();
    plant.write(
        "etc/takt/plan.json",
        &format!("\u{feff}{}", PLAN.replace('\n', "\r\n")),
    );
    assert!(plant.complaints().is_empty());
}

#[test]
fn a_bad_plan_is_refused_with_its_cause() {
    let cases = [
        (
            PLAN.replace("\"version\": 1", "\"version\": 2"),
            "version 2",
        ),
        (PLAN.replace("takt-plan", "takt-run"), "not a takt-plan"),
        (PLAN.replace("\"vsock_cid\"", "\"vsock\""), "unknown field"),
        (
            PLAN.replace("vm.stat_interval", "vm...x"),
            "not a valid name",
        ),
        (PLAN.replace("0000:03:00.0", "a/b"), "not a valid name"),
        (PLAN[..200].to_owned(), "not a whole JSON object"),
        (" ".repeat(2 << 20), "larger than the limit"),
    ];
    for (text, cause) in cases {
        let plant = Plant::tuned();
        plant.write("other.json", &text);
        let mut command = plant.audit_command();
        let refusal = command
            .arg("--plan")
            .arg(plant.path("other.json"))
            .assert()
            .code(2);
        let message = String::from_utf8_lossy(&refusal.get_output().stderr).into_owned();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}

#[test]
fn a_gate_without_a_watchdog_fails() {
    let plant = Plant::tuned();
    plant.link("proc/1/fd/12", "/dev/null");
    assert_eq!(ids(&plant.complaints()), ["gate.watchdog"]);
}

#[test]
fn a_sibling_may_be_idle_and_then_does_not_spin() {
    let mut plant = Plant::tuned();
    plant.write(
        "sys/devices/system/cpu/cpu4/topology/thread_siblings_list",
        "4-5",
    );
    plant.plan.boot.isolated_cpus = [4, 5].into_iter().collect();
    plant.plan.boot.housekeeping_cpus = (0..4).collect();
    let findings = takt::audit::Audit::of(&plant.machine(), &plant.plan).findings;
    let finding = |id| findings.iter().find(|it| it.id == id);
    assert!(finding("cpu.shared-cores").unwrap().is_acceptable());
    assert!(finding("cpu4.resume-latency").is_some() && finding("cpu5.resume-latency").is_none());
}

#[test]
fn a_disks_queue_for_the_guests_cpu_may_have_fired_once_but_not_for_the_host() {
    let plant = Plant::tuned();
    plant.write("proc/interrupts", "CPU0 CPU4\n 41: 0 1 nvme0q5");
    assert_eq!(plant.complaints(), [] as [Value; 0]);

    plant.write("proc/interrupts", "CPU0 CPU4\n 41: 0 1 virtio1-req.4");
    plant.write("sys/bus/pci/devices/0000:02:00.0/class", "0x010000");
    plant.write("sys/bus/pci/devices/0000:02:00.0/msi_irqs/41", "msix");
    assert_eq!(plant.complaints(), [] as [Value; 0]);

    let allowed = "proc/irq/41/smp_affinity_list";
    let read_only = fs::metadata(plant.path(allowed)).unwrap().permissions();
    fs::remove_file(plant.path(allowed)).unwrap();
    plant.write(allowed, "4-5");
    fs::set_permissions(plant.path(allowed), read_only).unwrap();
    assert_eq!(ids(&plant.complaints()), ["irq.on-isolated-cpus"]);
}

#[test]
fn a_running_machine_is_judged_by_whether_the_queue_still_fires() {
    for (count, firing, passes) in [(7000, json!([]), true), (1, json!([30, 41]), false)] {
        let plant = Plant::tuned();
        plant.write(
            "proc/interrupts",
            &format!("CPU0 CPU4\n 41: 0 {count} nvme0q5"),
        );
        let judge = |machine: &Machine| placement::observe_irqs(machine, &plant.plan);
        let machine = plant.machine().remembering();
        judge(&machine);
        let mut recording = machine.recording();
        let question = "which interrupts fire on isolated CPUs";
        recording.answers.insert(question.into(), Ok(firing));
        assert_eq!(
            judge(&Machine::replaying(recording)).is_acceptable(),
            passes
        );
    }
}

#[test]
fn a_kernel_before_5_4_says_preempt_rt_in_two_words() {
    for (version, complaints) in [("#1 SMP PREEMPT RT Fri", 0), ("#1 SMP PREEMPT RTAI", 1)] {
        let plant = Plant::tuned();
        plant.write("proc/sys/kernel/version", version);
        assert_eq!(plant.complaints().len(), complaints, "{version}");
    }
}

#[test]
fn the_tscs_timer_gets_a_remark_where_it_runs() {
    let mut plant = Plant::tuned();
    let has_remark = |plant: &Plant| {
        let findings = takt::audit::Audit::of(&plant.machine(), &plant.plan).findings;
        let mut findings = findings.iter();
        findings.any(|it| it.id == "clock.tsc-timer" && it.is_acceptable())
    };
    assert!(!has_remark(&plant));
    plant.write("proc/cpuinfo", "flags : nonstop_tsc tsc_adjust");
    assert!(has_remark(&plant));
    (plant.plan.boot.kernel_parameters).push("tsc=reliable".into());
    assert!(!has_remark(&plant));
}
