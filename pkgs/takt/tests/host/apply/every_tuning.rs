//! The plant PC with every optional tuning, and the knobs for them that the rig lacks.

use std::fs;

use takt::audit::Audit;
use takt::model::finding::{Finding, Status};
use takt::model::plan::{FullSpeed, Plan, Stage};
use takt::model::versioned;
use takt::tune;
use takt::tune::watch_loop::WatchLoop;
use takt_sys::state::RunState;

use crate::plant::{BOUND_KERNEL, CARD, PLAN, Plant};

const EVERY_TUNING: &str = include_str!("../../fixtures/plan-v1-every-tuning.json");
const UNCORE: &str = "sys/devices/system/cpu/intel_uncore_frequency";
pub(crate) const POLICY: &str = "sys/module/pcie_aspm/parameters/policy";

const FILES: &str = "\
proc/700/comm takt
proc/meminfo MemTotal:       32664212 kB
proc/uptime 500.00 2900.00
sys/bus/pci/devices/0000:03:00.0/link/l1_aspm 0
sys/devices/system/cpu/cpu4/cache/index3/id 0
sys/devices/system/cpu/cpufreq/boost 0
sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/max_freq_khz 4300000
sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/min_freq_khz 4300000
sys/devices/system/cpu/intel_uncore_frequency/uncore00/min_freq_khz 800000
sys/devices/system/cpu/smt/active 0
sys/fs/resctrl/info/L3/cbm_mask 7ff
sys/fs/resctrl/info/L3/min_cbm_bits 1
sys/fs/resctrl/info/MB/bandwidth_gran 10
sys/fs/resctrl/info/MB/min_bandwidth 10
sys/fs/resctrl/schemata     L3:0=7f0;1=7ff\\n    MB:0= 30;1= 30
sys/fs/resctrl/takt-plc/cpus_list 4
sys/fs/resctrl/takt-plc/schemata     L3:0=00f;1=7ff\\n    MB:0=100;1=100
sys/kernel/debug/sched/fair_server/cpu4/runtime 0
sys/kernel/debug/sched/features PLACE_LAG NO_HRTICK HRTICK_DL NO_DOUBLE_TICK
sys/kernel/uevent_seqnum 3100
sys/module/kvm/parameters/halt_poll_ns 0
sys/module/kvm/parameters/lapic_timer_advance Y
sys/module/kvm/parameters/nx_huge_pages N
sys/module/kvm_intel/parameters/enable_apicv Y
sys/module/pcie_aspm/parameters/policy default [performance] powersave powersupersave
sys/module/rcupdate/parameters/rcu_cpu_stall_suppress 1
sys/module/rcupdate/parameters/rcu_normal_after_boot 1";

pub(crate) fn fully_tuned() -> Plant {
    let mut plant = Plant::tuned();
    plant.plan = Plan::from_json(EVERY_TUNING).unwrap();
    for (path, content) in FILES.lines().filter_map(|line| line.split_once(' ')) {
        plant.write(path, &content.replace("\\n", "\n"));
    }
    plant.write("proc/cmdline", &plant.plan.boot.kernel_parameters.join(" "));
    plant.write(
        "run/takt/upkeep.json",
        include_str!("../../fixtures/upkeep-v1.json"),
    );
    plant.thread((700, 700), "takt", 0, "0-3,5", 0);
    plant.thread((20, 20), "rcub/0", BOUND_KERNEL, "0-3,5", 4);
    plant.thread((21, 21), "rcub/1", BOUND_KERNEL, "0-3,5", 4);
    plant
}

/// The host's findings that are neither `pass` nor `not_applicable`.
pub(crate) fn faults(plant: &Plant) -> Vec<Finding> {
    let mut findings = Audit::of(&plant.machine(), &plant.plan).findings;
    findings.retain(|it| !it.is_acceptable() && !it.id.starts_with("guest."));
    findings
}

pub(crate) fn only_failure(plant: &Plant) -> String {
    match &faults(plant)[..] {
        [fault] if fault.status == Status::Fail => fault.to_string(),
        faults => panic!("{faults:#?}"),
    }
}

pub(crate) fn finding(plant: &Plant, id: &str) -> Option<Finding> {
    let findings = Audit::of(&plant.machine(), &plant.plan).findings;
    findings.into_iter().find(|it| it.id == id)
}

pub(crate) fn status_of(plant: &Plant, id: &str) -> Status {
    finding(plant, id).unwrap().status
}

#[test]
fn old_and_new_plans_open_whole() {
    let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    for text in [PLAN, EVERY_TUNING] {
        let again = value(&versioned::to_json(&Plan::from_json(text).unwrap()).unwrap());
        assert_eq!(again["boot"], value(text)["boot"]);
        assert_eq!(again["live"], value(text)["live"]);
    }
}

#[test]
fn the_audit_names_each_live_tuning_that_is_undone_and_apply_mends_it() {
    let cases = "\
        cpu.turbo | sys/devices/system/cpu/cpufreq/boost | 1
        cpu.no-turbo | sys/devices/system/cpu/intel_pstate/no_turbo | 0
        cpu4.governor | sys/devices/system/cpu/cpu4/cpufreq/scaling_governor | schedutil
        uncore.package_00_die_00 | sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00/min_freq_khz | 800000
        pcie.aspm | sys/bus/pci/devices/0000:03:00.0/link/l1_aspm | 1
        cpu4.fair-server | sys/kernel/debug/sched/fair_server/cpu4/runtime | 50000000
        scheduler.budget-timer | sys/kernel/debug/sched/features | HRTICK NO_HRTICK_DL
        parameter.kvm.halt_poll_ns | sys/module/kvm/parameters/halt_poll_ns | 200000
        parameter.kvm.nx_huge_pages | sys/module/kvm/parameters/nx_huge_pages | Y
        resctrl.host.L3 | sys/fs/resctrl/schemata | L3:0=7ff;1=7ff\\nMB:0=30;1=30
        resctrl.host.MB | sys/fs/resctrl/schemata | L3:0=7f0;1=7ff\\nMB:0=30;1=100
        resctrl.takt-plc.L3 | sys/fs/resctrl/takt-plc/schemata | L3:0=1f;1=7ff
        resctrl.takt-plc.cpus | sys/fs/resctrl/takt-plc/cpus_list | 3-4";
    let plant = fully_tuned();
    for case in cases.lines() {
        let [id, path, content] = case.trim().split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{case}");
        };
        plant.write(path, &content.replace("\\n", "\n"));
        assert!(
            only_failure(&plant).starts_with(&format!("{id}: ")),
            "{case}"
        );
        tune::apply(&plant.machine(), &plant.plan).unwrap();
        assert_eq!(faults(&plant), [], "{case}");
    }
}

#[test]
fn a_machine_that_differs_from_its_declaration_says_how() {
    let cases = "\
        proc/meminfo | MemTotal: 24400000 kB | memory.installed: expected about 32768 MiB, found 23828 MiB usable
        sys/devices/system/cpu/smt/active | 1 | parameter.nosmt: expected 0, found 1
        sys/module/kvm_intel/parameters/enable_apicv | N | parameter.kvm_intel.enable_apicv: expected Y, found N
        sys/module/kvm/parameters/lapic_timer_advance | N | parameter.kvm.lapic_timer_advance: expected Y, found N
        proc/700/comm | bash | upkeep.starvation: expected watched, found takt watch is not running";
    for case in cases.lines() {
        let [path, content, message] = case.trim().split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{case}");
        };
        let plant = fully_tuned();
        plant.write(path, content);
        assert_eq!(faults(&plant)[0].to_string(), message);
    }
}

#[test]
fn each_of_rcus_boosters_is_checked() {
    let plant = fully_tuned();
    plant.thread((21, 21), "rcub/1", BOUND_KERNEL, "0-3,5", 1);
    assert_eq!(
        only_failure(&plant),
        "thread.rcub1: expected FIFO 4, found FIFO 1"
    );
}

#[test]
fn a_worker_without_a_budget_fails_unless_it_is_new_or_elsewhere() {
    let plant = fully_tuned();
    plant.thread((50, 50), "kworker/3:1H", BOUND_KERNEL, "3", 0);
    plant.thread((51, 51), "kworker/4:1H-kblockd", BOUND_KERNEL, "4", 0);
    assert!(only_failure(&plant).ends_with("found kworker/4:1H-kblockd (51) on CPU 4"));
    plant.write("proc/uptime", "2.50 9.00");
    assert_eq!(faults(&plant), []);
}

#[test]
fn a_knob_that_the_hardware_lacks_is_not_applicable_and_one_that_the_tree_lacks_unknown() {
    let plant = fully_tuned();
    plant.write(POLICY, "[default] performance");
    fs::remove_file(plant.path(&format!("{CARD}/link/l1_aspm"))).unwrap();
    fs::remove_dir_all(plant.path(UNCORE)).unwrap();
    fs::remove_file(plant.path("sys/devices/system/cpu/cpufreq/boost")).unwrap();
    let ids = ["pcie.aspm", "uncore.frequency", "cpu.turbo"];
    assert_eq!(
        ids.map(|id| status_of(&plant, id)),
        [Status::NotApplicable; 3]
    );
    fs::remove_dir_all(plant.path("sys")).unwrap();
    fs::remove_file(plant.path("proc/cpuinfo")).unwrap();
    assert_eq!(ids.map(|id| status_of(&plant, id)), [Status::Unknown; 3]);
    assert_eq!(status_of(&plant, "resctrl.cache"), Status::Unknown);
}

#[test]
fn a_tuning_that_is_dropped_gets_its_original_value_back() {
    let mut plant = fully_tuned();
    let other_governor = "sys/devices/system/cpu/cpu2/cpufreq/scaling_governor";
    plant.write(other_governor, "schedutil");
    plant.write(POLICY, "default performance [powersave]");
    plant.plan.live.full_speed = FullSpeed::All;
    tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert_eq!(
        [plant.read(POLICY), plant.read(other_governor)],
        ["performance"; 2]
    );

    plant.plan.live.full_speed = FullSpeed::Isolated;
    plant.plan.live.disable_aspm = false;
    tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert_eq!(
        [plant.read(POLICY), plant.read(other_governor)],
        ["powersave", "schedutil"]
    );
}

#[test]
fn a_driver_that_loads_late_is_tuned_once_nobody_else_changes_the_machine() {
    let mut plant = fully_tuned();
    plant.plan.live.hold_timestamps = false;
    let (machine, mut watch_loop) = (plant.machine(), WatchLoop::default());
    let state = RunState::of(&machine);
    state.activate(&plant.plan).unwrap();
    plant.write("run/takt/lock", "");
    let least = format!("{UNCORE}/package_01_die_00/min_freq_khz");
    let mut after_a_pass = || {
        assert!(watch_loop.pass(&machine, &plant.plan).is_empty());
        machine.read(&least).ok()
    };
    assert_eq!(after_a_pass(), None);

    plant.write(&least, "800000");
    plant.write(&least.replace("min_", "max_"), "2400000");
    assert_eq!(after_a_pass().unwrap(), "800000", "no device has come");
    plant.write("sys/kernel/uevent_seqnum", "3101");
    let lock = state.lock().unwrap();
    assert_eq!(after_a_pass().unwrap(), "800000");
    // Not by closing it: a child that another test has just forked shares the lock.
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::Unlock).unwrap();
    assert_eq!(after_a_pass().unwrap(), "2400000");
}

#[test]
fn a_watch_that_hangs_is_found_out() {
    let mut plant = fully_tuned();
    plant.plan.live.hold_timestamps = false;
    let pid = std::process::id();
    plant.thread((pid, pid), "takt", 0, "0", 0);
    plant.write(&format!("proc/{pid}/comm"), "takt");
    let mut watch_loop = WatchLoop::default();
    watch_loop.pass(&plant.machine(), &plant.plan);
    plant.write("proc/uptime", "555.00 0");
    assert_eq!(faults(&plant), []);
    plant.write("proc/uptime", "570.00 0");
    assert!(only_failure(&plant).ends_with("takt watch has made no pass in 60 s"));
    watch_loop.pass(&plant.machine(), &plant.plan);
    assert_eq!(faults(&plant), []);
}

#[test]
fn a_stage_never_passes_for_the_full_system() {
    let mut plant = fully_tuned();
    plant.plan.boot.stage = Some(Stage::Qemu);
    assert_eq!(
        only_failure(&plant),
        "system.stage: expected the full system, found the stage qemu"
    );
}
