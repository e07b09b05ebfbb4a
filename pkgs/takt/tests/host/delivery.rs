//! What the audit says of the way from a card to its guest.

use takt::audit::Audit;
use takt::model::cpu_set::CpuSet;
use takt::model::finding::Status::{self, Fail, NotApplicable, Pass};

use crate::guest_placement::enable_irq;
use crate::plant::{CARD, Plant};

const DELIVERY: &str = "guest.plc.delivery.0000:03:00.0";

#[track_caller]
fn assert_finding(plant: &Plant, id: &str, status: Status, words: &str) {
    let findings = Audit::of(&plant.machine(), &plant.plan).findings;
    let finding = findings.iter().find(|it| it.id == id).expect(id);
    let says_so = finding.found.as_ref().unwrap().contains(words);
    assert!(finding.status == status && says_so, "{finding:?}");
}

fn isolate_cpu_5_for_interrupts(plant: &mut Plant) {
    let cpus = |list| CpuSet::from_list(list).unwrap();
    (
        plant.plan.boot.housekeeping_cpus,
        plant.plan.boot.isolated_cpus,
    ) = (cpus("0-3"), cpus("4-5"));
    plant.plan.guests.get_mut("plc").unwrap().interrupts.cpus = Some(cpus("5"));
}

#[test]
fn messages_are_posted_only_if_kvm_the_kernel_and_every_iommu_allow_it() {
    for (parameter, register, [able, unable], refusal) in [
        (
            "kvm_intel/parameters/enable_apicv",
            "intel-iommu/cap",
            ["8d2078c106f0466", "d2078c106f0466"],
            "intremap=nosid,nopost",
        ),
        (
            "kvm_amd/parameters/avic",
            "amd-iommu/features",
            ["246577efa2254afa:0", "246577efa2054afa:0"],
            "amd_iommu_intr=legacy",
        ),
    ] {
        let plant = Plant::tuned();
        std::fs::remove_dir_all(plant.path("sys/class/iommu")).unwrap();
        let parameter = &format!("sys/module/{parameter}");
        enable_irq(&plant, "vfio-msi[0]", "2", 50);
        plant.write(parameter, "N");
        assert_finding(&plant, DELIVERY, NotApplicable, "KVM does not use");
        plant.write(parameter, "Y");
        plant.write(&format!("sys/class/iommu/first/{register}"), able);
        plant.write(&format!("sys/class/iommu/second/{register}"), unable);
        assert_finding(&plant, DELIVERY, NotApplicable, "second cannot post");
        plant.write(&format!("sys/class/iommu/second/{register}"), able);
        assert_finding(&plant, DELIVERY, NotApplicable, "remaps");
        plant.write("proc/interrupts", "CPU0\n 9: 0 IR-IO-APIC 9-fasteoi acpi");
        assert_finding(&plant, DELIVERY, Pass, "posted");
        plant.write("proc/cmdline", refusal);
        assert_finding(&plant, DELIVERY, NotApplicable, refusal);
    }
}

#[test]
fn intx_is_said_to_be_injected_without_a_real_time_priority() {
    let mut plant = Plant::tuned();
    enable_irq(&plant, "vfio-intx", "5", 50);
    assert_finding(
        &plant,
        DELIVERY,
        NotApplicable,
        "not injected at real-time priority, but by an ordinary kworker that can wait",
    );
    plant.plan.guests.get_mut("plc").unwrap().interrupts.cpus = Some(CpuSet::from_iter([4]));
    assert_finding(&plant, DELIVERY, NotApplicable, "behind the vCPU");
    isolate_cpu_5_for_interrupts(&mut plant);
    assert_finding(&plant, DELIVERY, NotApplicable, "has its CPU to itself");
}

#[test]
fn a_cpu_for_interrupts_is_no_idle_sibling() {
    let mut plant = Plant::tuned();
    isolate_cpu_5_for_interrupts(&mut plant);
    let siblings = |cpu| format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    plant.write(&siblings(5), "2,5");
    assert_finding(
        &plant,
        "cpu.shared-cores",
        Fail,
        "CPU 5 shares its core with CPU 2",
    );
    plant.write(&siblings(4), "4-5");
    assert_finding(
        &plant,
        "cpu.shared-cores",
        Fail,
        "CPU 4 shares its core with CPU 5",
    );
}

#[test]
fn a_bar_of_io_ports_is_remarked_on_and_a_bridges_window_is_not() {
    let plant = Plant::tuned();
    let row = |flags: u32| format!("0x000000000000e000 0x000000000000e01f {flags:#018x}\n");
    let id = "guest.plc.io-ports.0000:03:00.0";
    plant.write(
        &format!("{CARD}/resource"),
        &(row(0x40200).repeat(7) + &row(0x101)),
    );
    assert!(
        Audit::of(&plant.machine(), &plant.plan)
            .findings
            .iter()
            .all(|it| it.id != id)
    );
    plant.write(&format!("{CARD}/resource"), &(row(0x40200) + &row(0x40101)));
    assert_finding(&plant, id, NotApplicable, "leaves the guest");
}
