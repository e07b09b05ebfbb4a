//! What would fail the first trial, as far as any Linux on that PC shows it.

use anyhow::Result;
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check, Finding};
use takt_model::guest::GIB_PAGE_KIB;
use takt_model::plan::{Guest, PciDevice, Plan};
use takt_sys::paths::CLOCKSOURCE;
use takt_sys::pci::Device;
use takt_sys::{Machine, cpuinfo, network, watchdog};

use super::{boot, frequency, sharing};
use crate::guest::vfio::{self, Uses};
use crate::guest::{check_with_remedy, numa};

/// What no declaration is needed for. The firmware's settings are not among it.
pub(crate) fn of_any_plan(machine: &Machine) -> Vec<Finding> {
    vec![clock(machine), real_machine(machine), link(machine, None)]
}

/// The ways in which this is not the declared PC.
pub(crate) fn differences(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let mut findings = boot::hardware(machine, &plan.boot);
    if leaves_only_first_threads(machine, plan) {
        findings.retain(|it| it.id != "cpu.online");
    }
    findings.extend(cards(plan).map(|card| {
        let answer = Device::at(machine, &card.address).id().map(|id| {
            let id = id.unwrap_or("an empty slot".into());
            Answer::of(id == card.id, id)
        });
        Check::new(format!("card {}", card.address), &card.id, "").answer(answer)
    }));
    findings.retain(|it| !it.is_acceptable());
    findings
}

/// All else that would fail.
pub(crate) fn obstacles(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let mut findings = vec![clock(machine)];
    if !leaves_only_first_threads(machine, plan) {
        findings.push(sharing::cores(machine, plan));
    }
    findings.extend(processor_features(machine, plan));
    findings.extend(frequency_driver(machine, plan));
    findings.extend(frequency::turbo_without_a_driver(machine, plan));
    for (name, guest) in plan.all_guests().filter(|it| plan.trial_needs(it.0)) {
        let present = guest.pci.iter().filter(|card| {
            (Device::at(machine, &card.address).id()).is_ok_and(|id| id.as_ref() == Some(&card.id))
        });
        findings.extend(present.map(|card| passthrough(machine, plan, (name, guest), card)));
    }
    for (name, guest) in &plan.guests {
        findings.extend(numa::observe(machine, name, guest, None));
    }
    if let Some(gate) = &plan.gate {
        findings.extend(gate.watchdog_s.map(|_| hosts_watchdog(machine, plan)));
        findings.extend((!gate.accept_emulated).then(|| real_machine(machine)));
        findings.extend((gate.checks.contains_key("network")).then(|| link(machine, Some(plan))));
    }
    findings.retain(|it| !it.is_acceptable());
    findings
}

/// Only a kernel that was told to drop its driver shows whether the firmware lets it.
fn frequency_driver(machine: &Machine, plan: &Plan) -> Option<Finding> {
    let booted = machine.read("/proc/cmdline").ok()?;
    let parameter = booted
        .split(' ')
        .find(|it| it.ends_with("_pstate=disable"))?;
    let is_declared = plan.boot.kernel_parameters.iter().any(|it| it == parameter);
    is_declared.then(|| frequency::driver(machine, plan, ""))
}

fn cards(plan: &Plan) -> impl Iterator<Item = &PciDevice> {
    plan.all_guests().flat_map(|(_, guest)| &guest.pci)
}

/// Takes from the `names` of a folder of /sys/class those that go to a guest.
fn left_to_host(machine: &Machine, plan: &Plan, folder: &str, names: &mut Vec<String>) {
    for card in cards(plan) {
        let lost = Device::at(machine, &card.address).provides(folder);
        names.retain(|name| !lost.contains(name));
    }
}

/// Whether the plan's `nosmt`, which this boot may lack, leaves just the declared CPUs.
fn leaves_only_first_threads(machine: &Machine, plan: &Plan) -> bool {
    let first_threads = || -> Result<CpuSet> {
        let online = CpuSet::from_list(&machine.read("/sys/devices/system/cpu/online")?)?;
        let first = |cpu| {
            Ok(sharing::threads_of_core(machine, cpu)?
                .first()
                .unwrap_or(cpu))
        };
        online.iter().map(first).collect()
    };
    plan.boot.kernel_parameters.iter().any(|it| it == "nosmt")
        && first_threads().is_ok_and(|cpus| cpus == plan.boot.all_cpus())
}

fn clock(machine: &Machine) -> Finding {
    let answer = || -> Result<Answer> {
        if !cpuinfo::has_flag(machine, "nonstop_tsc")? {
            return Ok(Answer::Wrong("no invariant TSC".into()));
        }
        // The kernel no longer offers a TSC that it has given up.
        let offered = machine.read(CLOCKSOURCE.replace("current_", "available_"));
        let offered = offered.or_else(|_| machine.read(CLOCKSOURCE))?;
        Ok(Answer::of(
            offered.split(' ').any(|it| it == "tsc"),
            offered,
        ))
    };
    let remedy = match cpuinfo::has_flag(machine, "nonstop_tsc") {
        Ok(false) => "The host's and the guest's clocks need one, so use another PC.",
        _ => boot::NO_TSC,
    };
    Check::new("clock.source", "tsc", remedy).answer(answer())
}

fn real_machine(machine: &Machine) -> Finding {
    let remedy = "Its cores need not be real ones, and it cannot keep a deadline. For a \
        rehearsal, set takt.gate.acceptEmulated = true.";
    let answer = cpuinfo::is_emulated(machine).map(|is_emulated| match is_emulated {
        true => Answer::Wrong("a virtual machine".into()),
        false => Answer::Right("a real PC".into()),
    });
    Check::new("gate.emulated", "a real PC", remedy).answer(answer)
}

/// By the cable alone, since the installed system may have other addresses.
fn link(machine: &Machine, plan: Option<&Plan>) -> Finding {
    let management = plan
        .iter()
        .flat_map(|plan| plan.guests.values())
        .find_map(|guest| guest.host_network.management.as_ref());
    let answer = network::linked_ports(machine).map(|mut ports| {
        if let Some(plan) = plan {
            left_to_host(machine, plan, network::INTERFACES, &mut ports);
        }
        match management {
            // If it is no port, it may be a bridge that only the installed system has.
            Some(name)
                if machine.has(format!("{}/{name}/device", network::INTERFACES))
                    && !ports.contains(name) =>
            {
                Answer::Wrong(format!("none on {name}"))
            }
            _ if ports.is_empty() => Answer::Wrong("none".into()),
            _ => Answer::Right(ports.join(" ")),
        }
    });
    let remedy = "Plug in the host's cable before its first boot. For a machine without a \
        network, set takt.gate.checks.network = null.";
    Check::new("gate.network", "a port of the host with a link", remedy).answer(answer)
}

fn hosts_watchdog(machine: &Machine, plan: &Plan) -> Finding {
    let mut remedy = boot::NO_WATCHDOG;
    let answer = watchdog::resetting(machine).map(|mut names| {
        if names.is_empty() {
            return Answer::Wrong("none".into());
        }
        remedy = "Leave the device that holds it to the host, or set \
            takt.gate.watchdogSeconds = null.";
        left_to_host(machine, plan, watchdog::FOLDER, &mut names);
        Answer::of(!names.is_empty(), "one on a guest's card")
    });
    Check::new("gate.watchdog", "a watchdog", remedy).answer(answer)
}

fn processor_features(machine: &Machine, plan: &Plan) -> Vec<Finding> {
    let declares = |parameter| plan.boot.kernel_parameters.iter().any(|it| it == parameter);
    let live = &plan.live;
    let needs: [(bool, &str, &[&str], &str); 6] = [
        (
            !plan.guests.is_empty() && !machine.has("/sys/class/misc/kvm"),
            "virtualisation",
            &["vmx", "svm"],
            "Turn on VT-x or SVM in the firmware.",
        ),
        (
            plan.guests.values().any(|it| it.page_kib == GIB_PAGE_KIB),
            "memory.huge-pages",
            &["pdpe1gb"],
            "Set the guests' pageSize = \"2M\".",
        ),
        (
            !live.cache_ways.is_empty(),
            "resctrl.cache",
            &["cat_l3", "cat_l2"],
            "Remove takt.tuning.cacheWays.",
        ),
        (
            live.host_bandwidth.is_some(),
            "resctrl.bandwidth",
            &["mba"],
            "Remove takt.tuning.hostBandwidthPercent or hostBandwidthGBps.",
        ),
        (
            declares("kvm_amd.avic=Y"),
            "parameter.kvm_amd.avic",
            &["avic"],
            "Remove takt.tuning.apicVirtualization.",
        ),
        (
            declares("kvm_intel.enable_apicv=Y"),
            "parameter.kvm_intel.enable_apicv",
            &["vid"],
            "Remove takt.tuning.apicVirtualization.",
        ),
    ];
    let has_one_of = |flags: &[&str]| -> Result<Answer> {
        let mut offered = cpuinfo::value(machine, "flags")? + " ";
        offered += &cpuinfo::value(machine, "vmx flags").unwrap_or_default();
        let found = offered.split(' ').find(|it| flags.contains(it));
        Ok(Answer::of(found.is_some(), found.unwrap_or("no such flag")))
    };
    let needs = needs.into_iter().filter(|(is_needed, ..)| *is_needed);
    needs
        .map(|(_, id, flags, remedy)| {
            let expected = format!("the CPU flag {}", flags.join(" or "));
            Check::new(id, expected, remedy).answer(has_one_of(flags))
        })
        .collect()
}

fn passthrough(
    machine: &Machine,
    plan: &Plan,
    (name, guest): (&str, &Guest),
    card: &PciDevice,
) -> Finding {
    let is_iommu_unused = Device::at(machine, &card.address).vfio_node().is_err()
        && machine.has("/sys/firmware/acpi/tables/DMAR");
    let outcome = vfio::check_card(machine, plan, guest, card, Uses::Declared);
    let found = match outcome {
        Ok(()) => Answer::Right("one".into()),
        // Intel's IOMMU can need a parameter, which the safe entry lacks.
        Err(_) if is_iommu_unused => {
            Answer::Wrong("no IOMMU in use; look again in the tuned entry".into())
        }
        Err(why) => Answer::Wrong(format!("{why:#}")),
    };
    // A refusal names its own remedy.
    let aspect = format!("pci.{}", card.address);
    check_with_remedy(name, &aspect, "a free card", "").answer(Ok(found))
}
