//! Where a running guest's pages and its cards' interrupts are.

use std::fs;

use takt::guest::{interrupts, memory};
use takt::model::cpu_set::CpuSet;
use takt::model::finding::{Finding, Status};
use takt::tune::placement;

use crate::plant::{CARD, MOVABLE_KERNEL, Plant};

pub(crate) fn enable_irq(plant: &Plant, handler: &str, cpus: &str, priority: u32) {
    plant.write(&format!("{CARD}/irq"), "30");
    plant.write(&format!("proc/irq/30/{handler}(0000:03:00.0)/.keep"), "");
    plant.write("proc/irq/30/smp_affinity_list", cpus);
    plant.write("proc/irq/30/effective_affinity_list", cpus);
    plant.thread(
        (70, 70),
        &format!("irq/30-{handler}"),
        MOVABLE_KERNEL,
        cpus,
        priority,
    );
}

fn verdict(findings: Vec<Finding>) -> (Status, String) {
    let last = findings.into_iter().last().unwrap();
    (last.status, last.found.unwrap())
}

fn card_irqs(plant: &Plant) -> (Status, String) {
    let guest = &plant.plan.guests["plc"];
    verdict(interrupts::observe(
        &plant.machine(),
        &plant.plan,
        "plc",
        guest,
    ))
}

fn onto_the_vcpu(plant: &mut Plant) {
    let policy = &mut plant.plan.guests.get_mut("plc").unwrap().interrupts;
    (policy.cpus, policy.priority) = (Some(CpuSet::from_iter([4])), 60);
}

#[test]
fn the_audit_shows_mode_and_cpu_and_holds_them_to_the_policy() {
    let mut plant = Plant::tuned();
    assert_eq!(card_irqs(&plant).0, Status::NotApplicable);
    enable_irq(&plant, "vfio-msi[0]", "2", 50);
    assert_eq!(
        card_irqs(&plant),
        (Status::Pass, "MSI IRQ 30 on CPU 2 at FIFO 50".into())
    );

    onto_the_vcpu(&mut plant);
    for (cpus, priority, status) in [
        ("2", 60, Status::Fail),
        ("4", 50, Status::Fail),
        ("4", 60, Status::Pass),
    ] {
        enable_irq(&plant, "vfio-msi[0]", cpus, priority);
        assert_eq!(card_irqs(&plant).0, status, "{cpus} {priority}");
    }
    // There it is no stray, and neither is its thread.
    assert!(placement::observe_irqs(&plant.machine(), &plant.plan).is_acceptable());
    assert!(placement::observe_threads(&plant.machine(), &plant.plan).is_acceptable());
}

#[test]
fn a_shared_line_may_not_bring_the_hosts_interrupts_to_the_vcpu() {
    let mut plant = Plant::tuned();
    onto_the_vcpu(&mut plant);
    enable_irq(&plant, "vfio-intx", "4", 60);
    plant.write("proc/irq/30/i801_smbus/.keep", "");
    let found = "INTx IRQ 30 on CPU 4 at FIFO 60 shared with i801_smbus";
    assert_eq!(card_irqs(&plant), (Status::Fail, found.into()));
}

#[test]
fn a_pass_of_the_watch_moves_the_cards_interrupt_in_and_the_hosts_out() {
    let mut plant = Plant::tuned();
    onto_the_vcpu(&mut plant);
    enable_irq(&plant, "vfio-msix[0]", "4", 60);
    plant.write("proc/irq/30/smp_affinity_list", "0-3,5");
    plant.write("proc/irq/50/smp_affinity_list", "2-4");
    plant.write("proc/irq/50/eth1/.keep", "");
    for _ in 0..2 {
        assert!(placement::place_irqs(&plant.machine(), &plant.plan).is_empty());
        let cpus = [30, 50].map(|irq| plant.read(&format!("proc/irq/{irq}/smp_affinity_list")));
        assert_eq!(cpus, ["4", "2-3"]);
    }
}

#[test]
fn pages_and_cpus_on_another_node_are_named() {
    let mut plant = Plant::tuned();
    plant.plan.guests.get_mut("plc").unwrap().numa_node = Some(1);
    let off_node = |pages: &str, cpus: &str| {
        let maps = format!("7f00 bind:1 file=/memfd huge {pages}\n7f80 default anon=9 N0=9");
        plant.write("proc/900/numa_maps", &maps);
        plant.write("sys/devices/system/node/node1/cpulist", cpus);
        verdict(memory::observe(
            &plant.machine(),
            "plc",
            &plant.plan.guests["plc"],
            900,
        ))
        .1
    };
    assert_eq!(off_node("N1=4", "3-5"), "none");
    assert_eq!(off_node("N0=1 N1=3", "5"), "1 pages on node 0, CPU 4");
}

#[test]
fn a_card_that_went_back_from_msi_to_its_line_is_placed_and_audited() {
    let mut plant = Plant::tuned();
    onto_the_vcpu(&mut plant);
    enable_irq(&plant, "vfio-intx", "4", 60);
    fs::create_dir(plant.path(&format!("{CARD}/msi_irqs"))).unwrap();
    plant.write("proc/irq/30/smp_affinity_list", "0-3,5");
    assert_eq!(card_irqs(&plant).0, Status::Fail);
    assert!(placement::place_irqs(&plant.machine(), &plant.plan).is_empty());
    assert_eq!(card_irqs(&plant).0, Status::Pass);
}

#[test]
fn without_a_declared_node_pages_and_cards_belong_near_the_cpus() {
    use Status::{Fail, Pass};
    const SECOND: &str = "0000:81:00.0";
    for (pages, card_nodes, distances, status, found) in [
        ("N1=4", "1 -1", "21 10", Pass, "none"),
        ("N0=2 N1=2", "1 1", "21 10", Fail, "2 pages on node 0"),
        ("N1=4", "0 -1", "21 10", Fail, "0000:03:00.0 on node 0"),
        ("N1=4", "1 0", "21 10", Pass, "only 0000:81:00.0 on node 0"),
        ("N0=2 N1=2", "0 0", "11 10", Pass, "none"),
    ] {
        let plant = Plant::tuned();
        let mut guest = plant.plan.guests["plc"].clone();
        guest.pci.push(guest.pci[0].clone());
        guest.pci[1].address = SECOND.into();
        for (card, node) in guest.pci.iter().zip(card_nodes.split(' ')) {
            plant.write(
                &format!("sys/bus/pci/devices/{}/numa_node", card.address),
                node,
            );
        }
        plant.write("sys/devices/system/node/node0/cpulist", "0-2");
        plant.write("sys/devices/system/node/node1/cpulist", "3-5");
        plant.write("sys/devices/system/node/node1/distance", distances);
        plant.write("proc/900/numa_maps", &format!("7f00 default huge {pages}"));
        let findings = memory::observe(&plant.machine(), "plc", &guest, 900);
        assert_eq!(verdict(findings), (status, found.into()));
    }
}
