//! Metrics of the hardware: interrupts, SMIs and temperature.

use anyhow::Result;
use takt_model::plan::Plan;
use takt_sys::irqs::{self, Row};
use takt_sys::smi;
use takt_sys::{Machine, is_absent};

use super::exposition::{Exposition, Metric, metric};
use crate::audit::scope::{TOPOLOGY, isolated_die_leaders};

const HWMON: &str = "/sys/class/hwmon";

const INTERRUPTS: Metric = metric(
    "isolated_cpu_interrupts_total",
    "Interrupts that an isolated CPU took, by row of /proc/interrupts.",
);
const SMIS: Metric = metric(
    "smi_total",
    "System management interrupts, in which the firmware stops every CPU.",
);
const TEMPERATURE: Metric = metric("temperature_celsius", "The processor's temperature.");
const CRITICAL: Metric = metric(
    "temperature_critical_celsius",
    "The temperature at which the processor slows itself down.",
);

/// `None` for a row that counts something else, or has one figure for all CPUs.
fn kind_of(row: &Row) -> Option<&'static str> {
    Some(match row.label.as_str() {
        "ERR" | "MIS" | "MCP" | "RTR" => return None,
        "LOC" => "timer",
        // TLB's are among CAL's.
        "RES" | "CAL" => "ipi",
        label if label.parse::<u32>().is_err() => "other",
        _ if row.description.contains(" vfio-") => "card",
        _ => "device",
    })
}

/// Rows at zero too: Prometheus sees no rise in a series that begins with it.
pub(super) fn interrupts(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    for row in irqs::rows(machine)? {
        let Some(kind) = kind_of(&row) else {
            continue;
        };
        let source = match row.clone().into_irq() {
            Some(irq) => format!("{} {}", irq.number, irq.name),
            None => row.label.clone(),
        };
        for cpu in plan.boot.isolated_cpus.iter() {
            let count = row.count_by_cpu.get(&cpu).map(|count| *count as f64);
            let cpu = cpu.to_string();
            let labels = [("cpu", &*cpu), ("kind", kind), ("source", &source)];
            out.add_known(INTERRUPTS, &labels, count);
        }
    }
    Ok(())
}

pub(super) fn smis(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    out.add_known(SMIS, &[], smi::count(machine, plan)?.map(f64::from));
    Ok(())
}

/// Only the processor's own sensors, and of Intel's only a package's: coretemp interrupts the
/// core that it reads. Other drivers call the firmware, which can raise an SMI, or a disk.
pub(crate) fn temperatures(out: &mut Exposition, machine: &Machine, plan: &Plan) -> Result<()> {
    let chips = match machine.list(HWMON) {
        Err(error) if is_absent(&error) => return Ok(()),
        chips => chips?,
    };
    for chip in chips {
        let read = |file: &str| machine.read(format!("{HWMON}/{chip}/{file}"));
        let driver = read("name").unwrap_or_default();
        if !["coretemp", "k10temp"].contains(&driver.as_str()) {
            continue;
        }
        // Intel's package and AMD's Tctl. The label is in the driver's memory.
        let label = match read("temp1_label") {
            Ok(label) => label,
            Err(_) if driver == "k10temp" => "Tctl".into(),
            Err(_) => continue,
        };
        if driver == "coretemp" && !is_quiet_package(machine, plan, &label) {
            continue;
        }
        // The chips' numbers follow the order in which drivers loaded.
        let device = machine.link_name(format!("{HWMON}/{chip}/device"));
        let labels = [("chip", &*device.unwrap_or(driver)), ("sensor", &label)];
        let celsius = |file| anyhow::Ok(read(file)?.parse::<f64>()? / 1000.0);
        out.add(TEMPERATURE, &labels, celsius("temp1_input")?);
        out.add_known(CRITICAL, &labels, celsius("temp1_crit").ok());
    }
    Ok(())
}

fn is_quiet_package(machine: &Machine, plan: &Plan, label: &str) -> bool {
    label.strip_prefix("Package id ").is_some_and(|package| {
        isolated_die_leaders(machine, plan).iter().all(|cpu| {
            let own = machine.read(format!("{TOPOLOGY}{cpu}/topology/physical_package_id"));
            // coretemp numbers dies, so with several in a package the label says too little.
            let has_one_die = ["die_cpus_list", "package_cpus_list"].map(|file| {
                machine
                    .read(format!("{TOPOLOGY}{cpu}/topology/{file}"))
                    .ok()
            });
            own.is_ok_and(|own| own != package) && has_one_die[0] == has_one_die[1]
        })
    })
}
