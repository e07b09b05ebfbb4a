//! The host's interrupts for a guest's cards. VFIO requests them whenever the guest's driver
//! does, and frees them when the guest lets go, so they are placed again and again.

use std::time::Duration;

use anyhow::{Result, ensure};
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::plan::{Guest, PciDevice, Plan};
use takt_sys::pci::Device;
use takt_sys::sched::{self, Policy};
use takt_sys::threads::{self, Thread};
use takt_sys::{Machine, wait};

/// VFIO's names for its handlers, and the interrupt mode that each means.
const MODES: [(&str, &str); 3] = [
    ("vfio-msix", "MSI-X"),
    ("vfio-msi", "MSI"),
    ("vfio-intx", LEGACY_MODE),
];
const LEGACY_MODE: &str = "INTx";

struct CardIrq {
    number: u32,
    mode: &'static str,
    /// Handlers of other devices on the same legacy line.
    sharers: Vec<String>,
}

impl CardIrq {
    fn of(machine: &Machine, card: &PciDevice) -> Vec<Self> {
        let own_suffix = format!("({})", card.address);
        let describe = |number| {
            let (own, sharers): (Vec<_>, _) = handlers(machine, number)
                .into_iter()
                .partition(|name| name.ends_with(&own_suffix));
            let handler = own.first()?;
            let (_, mode) = MODES.iter().find(|(name, _)| handler.starts_with(name))?;
            Some(Self {
                number,
                mode,
                sharers,
            })
        };
        let mut numbers = Device::at(machine, &card.address).irq_numbers();
        numbers.sort_unstable();
        numbers.into_iter().filter_map(describe).collect()
    }

    fn file(&self, name: &str) -> String {
        format!("/proc/irq/{}/{name}", self.number)
    }

    fn cpus(&self, machine: &Machine, file: &str) -> Result<CpuSet> {
        CpuSet::from_list(&machine.read(self.file(file))?)
    }

    fn is_own_thread(&self, thread: &Thread) -> bool {
        thread
            .name
            .starts_with(&format!("irq/{}-vfio", self.number))
    }
}

/// Whether the card uses INTx. `None` while the guest has enabled no interrupt.
pub(crate) fn is_legacy(machine: &Machine, card: &PciDevice) -> Option<bool> {
    Some(CardIrq::of(machine, card).first()?.mode == LEGACY_MODE)
}

/// Each handler of an interrupt has a folder, named after it.
pub(crate) fn handlers(machine: &Machine, number: u32) -> Vec<String> {
    let mut names = machine
        .list(format!("/proc/irq/{number}"))
        .unwrap_or_default();
    names.retain(|name| machine.list(format!("/proc/irq/{number}/{name}")).is_ok());
    names
}

/// By their names alone, since this runs every second.
fn vfio_threads(machine: &Machine) -> Result<Vec<Thread>> {
    let is_named_so = |pid: &u32| {
        let stat = machine.read(format!("/proc/{pid}/task/{pid}/stat"));
        stat.is_ok_and(|stat| stat.contains("(irq/") && stat.contains("-vfio"))
    };
    let pids = machine
        .list_numbers("/proc")?
        .into_iter()
        .filter(is_named_so);
    let threads = pids.filter_map(|pid| Thread::read(machine, pid, pid).ok());
    Ok(threads.filter(Thread::is_kernel_thread).collect())
}

fn wanted_cpus<'a>(plan: &'a Plan, guest: &'a Guest) -> &'a CpuSet {
    (guest.interrupts.cpus.as_ref()).unwrap_or(&plan.boot.housekeeping_cpus)
}

fn irqs_of(machine: &Machine, guest: &Guest) -> Vec<CardIrq> {
    let cards = guest.pci.iter();
    cards.flat_map(|card| CardIrq::of(machine, card)).collect()
}

/// The interrupts that a policy has put where they are, isolated CPUs included.
pub struct Placed(Vec<CardIrq>);

impl Placed {
    pub fn of(machine: &Machine, plan: &Plan) -> Self {
        let guests = (plan.guests.values()).filter(|guest| guest.interrupts.cpus.is_some());
        Self(guests.flat_map(|guest| irqs_of(machine, guest)).collect())
    }

    pub(crate) fn has_irq(&self, number: u32) -> bool {
        self.0.iter().any(|irq| irq.number == number)
    }

    pub(crate) fn has_thread(&self, thread: &Thread) -> bool {
        thread.is_kernel_thread() && self.0.iter().any(|irq| irq.is_own_thread(thread))
    }
}

/// A thread that only the kernel may move follows its interrupt when that next fires.
fn is_astray(thread: &Thread, wanted: &CpuSet) -> bool {
    thread.is_movable() && !thread.allowed_cpus.is_subset(wanted)
}

/// Writes only what is wrong, and returns why something would not move.
pub fn place(machine: &Machine, plan: &Plan) -> Vec<anyhow::Error> {
    let pinned = plan.guests.values().filter(|guest| guest.pinned);
    let irqs: Vec<_> = pinned
        .flat_map(|guest| {
            irqs_of(machine, guest)
                .into_iter()
                .map(move |irq| (guest, irq))
        })
        .collect();
    if irqs.is_empty() {
        return Vec::new();
    }
    let threads = match vfio_threads(machine) {
        Ok(threads) => threads,
        Err(error) => return vec![error],
    };
    let place_one = |guest: &Guest, irq: &CardIrq| -> Result<()> {
        let (wanted, policy) = (
            wanted_cpus(plan, guest),
            Policy::Fifo(guest.interrupts.priority),
        );
        let own = || threads.iter().filter(|thread| irq.is_own_thread(thread));
        // First, or the thread could land below a vCPU that never yields.
        for thread in own().filter(|thread| thread.policy != policy) {
            sched::set_policy(machine, thread.tid, policy)?;
        }
        if !irq.cpus(machine, "smp_affinity_list")?.is_subset(wanted) {
            machine.write(irq.file("smp_affinity_list"), &wanted.to_string())?;
        }
        for thread in own().filter(|thread| is_astray(thread, wanted)) {
            sched::set_cpus(machine, thread.tid, wanted)?;
        }
        Ok(())
    };
    let outcomes = irqs.iter().map(|(guest, irq)| place_one(guest, irq));
    outcomes
        .filter_map(|it| threads::unless_ended(machine, it).err())
        .collect()
}

/// A new interrupt has the kernel's priority until the next pass of `takt watch`, which is no fault.
pub(crate) fn await_placement(plan: &Plan) {
    const A_FEW_PASSES: Duration = Duration::from_secs(5);
    let _ = wait::retry(A_FEW_PASSES, A_FEW_PASSES / 20, || {
        let guests = plan.guests.iter();
        let mut findings = guests.flat_map(|(name, it)| observe(&Machine::live(), plan, name, it));
        ensure!(findings.all(|it| it.is_acceptable()));
        Ok(())
    });
}

pub fn observe(machine: &Machine, plan: &Plan, name: &str, guest: &Guest) -> Vec<Finding> {
    let (wanted, policy) = (
        wanted_cpus(plan, guest),
        Policy::Fifo(guest.interrupts.priority),
    );
    let remedy = "See 'systemctl status takt-watch'. A card that shares its line needs another \
        slot, or interrupts.cpus on housekeeping CPUs.";
    let answer = |card: &PciDevice| -> Result<Answer> {
        let irqs = CardIrq::of(machine, card);
        if irqs.is_empty() {
            // In a partial tree, that none is seen says nothing.
            machine.list("/proc/irq")?;
            return Ok(Answer::NotApplicable("the guest has enabled none".into()));
        }
        let threads = vfio_threads(machine)?;
        let (mut is_right, mut parts) = (true, Vec::new());
        for irq in &irqs {
            let effective = irq.cpus(machine, "effective_affinity_list")?;
            is_right &= effective.is_subset(wanted)
                && irq.cpus(machine, "smp_affinity_list")?.is_subset(wanted);
            let mut part = format!("{} IRQ {} on CPU {effective}", irq.mode, irq.number);
            for thread in threads.iter().filter(|thread| irq.is_own_thread(thread)) {
                is_right &= thread.policy == policy && !is_astray(thread, wanted);
                part += &format!(" at {}", thread.policy);
                if is_astray(thread, wanted) {
                    part += &format!(" with its thread on CPU {}", thread.allowed_cpus);
                }
            }
            if !irq.sharers.is_empty() {
                is_right &= !wanted.overlaps(&plan.boot.isolated_cpus);
                part += &format!(" shared with {}", irq.sharers.join(" and "));
            }
            parts.push(part);
        }
        Ok(match guest.pinned {
            true => Answer::of(is_right, parts.join(", ")),
            false => Answer::NotApplicable(parts.join(", ")),
        })
    };
    let observe_card = |card: &PciDevice| {
        let id = format!("guest.{name}.interrupts.{}", card.address);
        Check::new(id, format!("on CPU {wanted} at {policy}"), remedy).answer(answer(card))
    };
    guest.pci.iter().map(observe_card).collect()
}
