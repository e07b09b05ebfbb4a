//! Five PCs, modelled on the kernel's source, from `suggest` to an audit that passes whole.

use std::fs;

use assert_cmd::Command;
use serde_json::{Value, json};
use takt::audit::Audit;
use takt::model::cpu_set::CpuSet;
use takt::model::finding::Status;
use takt::model::plan::{FullSpeed, Vendor};
use takt::tune;
use takt_sys::Machine;

use crate::apply::every_tuning::{POLICY, fully_tuned};
use crate::pc::{CPU, Pc};
use crate::plant::{BOUND_KERNEL, CARD, Plant, USER};

const INTEL: &str = "pdpe1gb nonstop_tsc vmx est ida";

/// `count` cores, whose second threads follow all the first.
fn with_smt(count: u32) -> String {
    let cores = (0..count).map(|cpu| format!("{cpu},{}", cpu + count));
    cores.collect::<Vec<_>>().join(" ")
}

fn with_card(pc: Pc, node: &str) -> Pc {
    pc.device("0000:03:00.0", "5112:2200", "028000", 12, "vfio-pci");
    pc.write(&format!("{CARD}/numa_node"), node);
    pc
}

fn with_driver(pc: &Pc, cpus: &str, driver: &str, governor: &str) {
    pc.on_cpus(cpus, "cpufreq/scaling_driver", driver);
    pc.on_cpus(cpus, "cpufreq/scaling_governor", governor);
}

/// The plant's system with the default tunings, declared as `suggest` advises, booted on `pc`.
fn booted(pc: &Pc) -> Plant {
    let mut takt = Command::new(env!("CARGO_BIN_EXE_takt"));
    takt.args(["suggest", "--json", "--card", "03:00.0", "--root"]);
    let done = takt.arg(pc.root()).assert().success();
    let advice: Value = serde_json::from_slice(&done.get_output().stdout).unwrap();
    assert_eq!(advice["warnings"], json!([]));
    let cpus = |key| serde_json::from_value::<CpuSet>(advice[key].clone()).unwrap();
    let (own, hosts) = (cpus("realtime"), cpus("housekeeping"));
    let isolated = own.with(&cpus("idle"));

    let mut plant = fully_tuned();
    let (boot, live) = (&mut plant.plan.boot, &mut plant.plan.live);
    (boot.isolated_cpus, boot.housekeeping_cpus) = (isolated.clone(), hosts.clone());
    boot.memory_mib = advice["machine_memory_mib"].as_u64();
    boot.vendor = serde_json::from_value(advice["vendor"].clone()).unwrap();
    boot.kernel_parameters.retain(|it| it != "nosmt");
    if boot.vendor == Vendor::Amd {
        boot.kernel_parameters.retain(|it| !it.contains("intel"));
        boot.kernel_parameters.push("amd_pstate=disable".into());
    }
    (live.disable_turbo, live.pin_uncore, live.host_bandwidth) = (false, false, None);
    live.full_speed = FullSpeed::All;
    live.cache_ways.clear();
    let guest = plant.plan.guests.get_mut("plc").unwrap();
    guest.cpus = own.clone();
    guest.numa_node = advice["numa_node"].as_u64().map(|it| it as u32);

    for folder in [CPU, CARD, "proc/40", "proc/41", "proc/42", "proc/irq/41"] {
        fs::remove_dir_all(plant.path(folder)).unwrap();
    }
    let (all, hosts) = (isolated.with(&hosts).to_string(), hosts.to_string());
    pc.on_cpus(&all, "power/pm_qos_resume_latency_us", "0");
    let mut copy = Command::new("cp");
    copy.arg("-aT")
        .arg(pc.root())
        .arg(plant.path(""))
        .assert()
        .success();
    plant.write("proc/cmdline", &plant.plan.boot.kernel_parameters.join(" "));
    plant.write("proc/interrupts", "CPU0\n 30: 9 IR-PCI-MSI 0-edge eth0");
    plant.write("proc/irq/30/smp_affinity_list", &all);
    plant.write(&format!("{CPU}/isolated"), &isolated.to_string());
    plant.write(&format!("{CPU}/nohz_full"), &isolated.to_string());
    let server = format!("sys/kernel/debug/sched/fair_server/cpu{own}/runtime");
    plant.write(&server, "50000000");

    for pid in [1, 2, 700, 900] {
        let status = format!("proc/{pid}/task/{pid}/status");
        plant.write(&status, &format!("Cpus_allowed_list:\t{hosts}"));
    }
    plant.thread((900, 905), "CPU 0/KVM", USER, &own.to_string(), 1);
    for cpu in isolated.iter() {
        let threads = [
            ("rcuc", 4),
            ("ksoftirqd", 2),
            ("ktimers", 2),
            ("irq_work", 2),
        ];
        for (pid, (name, fifo)) in (1000 + 10 * cpu..).zip(threads) {
            let name = format!("{name}/{cpu}");
            plant.thread((pid, pid), &name, BOUND_KERNEL, &cpu.to_string(), fifo);
        }
    }
    plant
}

/// Applies the tunings, and audits with the agent's answer, which no tree can give.
#[track_caller]
fn passing_audit(plant: &Plant) -> Audit {
    let applied = tune::apply(&plant.machine(), &plant.plan).unwrap();
    assert!(applied.refusals.is_empty(), "{:?}", applied.refusals);
    let machine = plant.machine().remembering();
    assert!(!Audit::of(&machine, &plant.plan).passed);
    let mut recording = machine.recording();
    let status = json!({"Ok": {
        "cobalt_version": "3.3", "cobalt_state": "running", "clocksource": "tsc",
        "invariant_tsc": true, "released": true,
        "pci": [{"address": "0000:00:04.0", "id": "5112:2200"}],
    }});
    recording
        .answers
        .insert("the agent of plc".into(), Ok(status));
    let audit = Audit::of(&Machine::replaying(recording), &plant.plan);
    assert!(audit.passed, "{audit}");
    audit
}

fn found<'a>(audit: &'a Audit, id: &str) -> Option<(Status, &'a str)> {
    let finding = audit.findings.iter().find(|it| it.id == id)?;
    Some((finding.status, finding.found.as_deref()?))
}

#[test]
fn an_i7_8700_whose_firmware_refuses_the_aspm_policy() {
    let pc = with_card(Pc::new(&with_smt(6)), "-1");
    pc.processor("GenuineIntel", &format!("{INTEL} hwp"));
    pc.caches(2, "256K", &with_smt(6));
    pc.caches(3, "12288K", "0-11");
    with_driver(&pc, "0-11", "acpi-cpufreq", "schedutil");
    pc.write(&format!("{CARD}/link/l1_aspm"), "1");
    let plant = booted(&pc);
    let audit = passing_audit(&plant);
    assert_eq!(
        found(&audit, "cpu.isolated"),
        Some((Status::Pass, "CPU 5,11"))
    );
    assert_eq!(found(&audit, "cpu.shared-caches"), None);
    plant.write(POLICY, "[default] performance");
    let audit = Audit::of(&plant.machine(), &plant.plan);
    assert_eq!(found(&audit, "pcie.aspm"), Some((Status::Pass, "none")));
}

#[test]
fn a_hybrid_intel_whose_firmware_enables_hwp() {
    let pc = with_card(Pc::hybrid(), "-1");
    pc.processor("GenuineIntel", &format!("{INTEL} hwp"));
    with_driver(&pc, "0-15", "intel_pstate", "powersave");
    let audit = passing_audit(&booted(&pc));
    assert_eq!(
        found(&audit, "cpu.isolated"),
        Some((Status::Pass, "CPU 6-7"))
    );
    let held = (Status::Pass, "intel_pstate, held at one frequency");
    assert_eq!(found(&audit, "cpu.frequency-driver"), Some(held));
}

#[test]
fn an_atom_with_one_l2_cache_and_no_frequency_driver() {
    let pc = with_card(Pc::new("0 1 2 3"), "-1");
    pc.caches(2, "1536K", "0-3");
    let audit = passing_audit(&booted(&pc));
    let (_, remark) = found(&audit, "cpu.shared-caches").unwrap();
    assert!(remark.starts_with("CPU 3 shares its L2 cache with the host's CPU 0-2"));
}

#[test]
fn a_ryzen_with_two_core_complexes() {
    let pc = with_card(Pc::new(&with_smt(12)), "-1");
    pc.processor("AuthenticAMD", "pdpe1gb nonstop_tsc svm cpb");
    pc.caches(2, "512K", &with_smt(12));
    pc.caches(3, "32768K", "0-5,12-17 6-11,18-23");
    with_driver(&pc, "0-23", "acpi-cpufreq", "schedutil");
    pc.write("sys/class/watchdog/watchdog0/identity", "SP5100 TCO timer");
    let audit = passing_audit(&booted(&pc));
    assert_eq!(
        found(&audit, "cpu.isolated"),
        Some((Status::Pass, "CPU 11,23"))
    );
}

#[test]
fn a_xeon_with_two_sockets_and_its_card_on_the_second() {
    let pc = Pc::two_sockets();
    pc.remove("sys/bus");
    let pc = with_card(pc, "1");
    with_driver(&pc, "0-11", "acpi-cpufreq", "schedutil");
    let node = "sys/devices/system/node/node1";
    pc.write(&format!("{node}/distance"), "21 10");
    pc.write(
        &format!("{node}/hugepages/hugepages-1048576kB/nr_hugepages"),
        "4",
    );
    pc.write("proc/900/numa_maps", "7f00 bind:1 file=/memfd huge N1=4");
    let audit = passing_audit(&booted(&pc));
    assert_eq!(
        found(&audit, "guest.plc.off-node"),
        Some((Status::Pass, "none"))
    );
}
