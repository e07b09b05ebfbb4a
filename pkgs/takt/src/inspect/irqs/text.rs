//! The two views, for a terminal or as Markdown.

use std::fmt::{self, Write};

use takt_model::cpu_set::CpuSet;
use takt_model::text::EMULATED;
use takt_report::table::{Style, Table};

use super::{CpuThreads, Interrupt, IrqMap};

/// More do not fit across a screen.
const MAX_CPU_COLUMNS: usize = 16;

impl IrqMap {
    fn cpu_columns(&self) -> CpuSet {
        let choices = [Some(&self.cpus), self.isolated.as_ref()]
            .into_iter()
            .flatten();
        let mut fitting = choices.filter(|cpus| cpus.len() <= MAX_CPU_COLUMNS);
        fitting.next().cloned().unwrap_or_default()
    }

    /// Its rate on those CPUs, or for want of one its count.
    fn figure(&self, irq: &Interrupt, cpus: &CpuSet) -> String {
        let places = (0..)
            .zip(self.cpus.iter())
            .filter(|(_, cpu)| cpus.contains(*cpu));
        let places = places.map(|(place, _): (usize, u32)| place);
        match &irq.rates_per_s {
            None => places
                .map(|it| u128::from(irq.counts[it]))
                .sum::<u128>()
                .to_string(),
            // One interrupt in a long interval must not show as none.
            Some(rates) => match places.map(|it| rates[it]).sum::<f64>() {
                0.0 => "0".into(),
                rate @ ..10.0 => format!("{:.2}", rate.max(0.01)),
                rate => format!("{rate:.0}"),
            },
        }
    }

    fn interrupts(&self) -> Table {
        let columns = self.cpu_columns();
        let isolated = self.isolated.as_ref().filter(|it| !it.is_empty());
        let list = |cpus: &Option<CpuSet>| cpus.as_ref().map_or("-".into(), CpuSet::to_string);
        let mut head = Vec::from(["IRQ", "Name", "Allowed", "Effective", "All"].map(String::from));
        head.extend(isolated.map(|_| "Isolated".into()));
        head.extend(columns.iter().map(|cpu| format!("CPU{cpu}")));
        let mut table = Table::of_words("", &head);
        for irq in &self.irqs {
            let mut row = vec![
                irq.irq.clone(),
                irq.name.clone(),
                list(&irq.allowed),
                list(&irq.effective),
            ];
            row.extend(
                [&self.cpus]
                    .into_iter()
                    .chain(isolated)
                    .map(|it| self.figure(irq, it)),
            );
            row.extend(
                columns
                    .iter()
                    .map(|cpu| self.figure(irq, &CpuSet::from_iter([cpu]))),
            );
            table.add(row);
        }
        table
    }

    pub fn write(&self, out: &mut impl Write, style: Style) -> fmt::Result {
        let mark = if style == Style::Markdown { "## " } else { "" };
        match self.interval_s {
            Some(seconds) => writeln!(out, "{mark}Interrupts per second, over {seconds:.1} s\n")?,
            None => writeln!(out, "{mark}Interrupts since boot\n")?,
        }
        self.interrupts().write(out, style)?;
        match (&self.isolated, &self.threads) {
            (Some(cpus), Some(by_cpu)) if !cpus.is_empty() => {
                for on_cpu in by_cpu {
                    writeln!(out, "\n{mark}Threads that may run on CPU {}\n", on_cpu.cpu)?;
                    threads(on_cpu).write(out, style)?;
                }
            }
            (Some(cpus), None) if !cpus.is_empty() => {
                writeln!(
                    out,
                    "\nThe threads on CPU {cpus} are unknown: /proc does not show them all."
                )?;
            }
            _ => writeln!(
                out,
                "\nNo CPU is known to be isolated. To list threads, name CPUs with --cpus."
            )?,
        }
        if self.emulated == Some(true) {
            writeln!(out, "\n{EMULATED}")?;
        }
        Ok(())
    }
}

fn threads(on_cpu: &CpuThreads) -> Table {
    let mut table = Table::of_words(
        "",
        &["Thread", "Process", "Name", "Policy", "Priority", "Allowed"],
    );
    for thread in &on_cpu.threads {
        table.add([
            thread.tid.to_string(),
            if thread.kernel {
                "kernel".into()
            } else {
                thread.pid.to_string()
            },
            thread.name.clone(),
            thread.policy.into(),
            thread.priority.to_string(),
            thread.allowed.to_string(),
        ]);
    }
    table
}
