//! Counts and comparisons for a terminal.

use std::fmt::{Display, Formatter, Result};

use takt_model::text::{EMULATED, printable};
use takt_report::figures::paragraph;
use takt_report::table::write_figures;

use super::compare::Change;
use super::{Comparison, Exits, per_second, reasons};

const SHOWN_TASKS: usize = 10;

fn figure(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}"))
}

fn write_advice<'a>(out: &mut Formatter, names: impl Iterator<Item = &'a String>) -> Result {
    for name in names {
        if let Some(advice) = reasons::advice(name) {
            let text = format!("{name}: {} {}", advice.meaning, advice.remedy);
            paragraph(out, &text)?;
        }
    }
    Ok(())
}

fn write_tasks<const N: usize>(
    out: &mut Formatter,
    titles: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Result {
    let hidden = rows.len().saturating_sub(SHOWN_TASKS);
    write_figures(out, titles, rows.take(SHOWN_TASKS))?;
    if hidden > 0 {
        writeln!(out, "and {hidden} more, which --json lists")?;
    }
    Ok(())
}

impl Exits {
    fn headline(&self) -> String {
        let mut line = format!("{}: {} exits", printable(&self.source), self.total);
        if let Some((rate, duration_s)) =
            per_second(self.total, self.duration_s).zip(self.duration_s)
        {
            line += &format!(" in {duration_s:.6} s, {rate:.1} a second");
        }
        line
    }

    fn write_notes(&self, out: &mut Formatter, label: &str) -> Result {
        let emulated = (self.emulated == Some(true)).then_some(EMULATED);
        for note in self.notes.iter().map(String::as_str).chain(emulated) {
            writeln!(out)?;
            paragraph(out, &format!("{label}: {note}"))?;
        }
        Ok(())
    }
}

impl Display for Exits {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "{}", self.headline())?;
        let rows = self.details.iter().map(|it| {
            [
                it.name.clone(),
                it.count.to_string(),
                format!("{:.1}%", it.count as f64 * 100.0 / self.total as f64),
                figure(it.per_second),
                figure(it.total_us),
                figure(it.mean_us),
                figure(it.max_us),
            ]
        });
        let titles = [
            "Reason",
            "Exits",
            "Share",
            "Per second",
            "Total µs",
            "Mean µs",
            "Max µs",
        ];
        write_figures(out, titles, rows)?;
        let rows = self.tasks.iter().map(|it| {
            let [pid, events, exits] = [it.pid.into(), it.events, it.exits].map(|n| n.to_string());
            [it.name.clone(), pid, events, exits]
        });
        write_tasks(out, ["Task", "Id", "Events", "Exits"], rows)?;
        if self.total > 0 {
            writeln!(out)?;
        }
        write_advice(out, self.details.iter().map(|it| &it.name))?;
        self.write_notes(out, "Note")
    }
}

impl Change {
    fn cells(&self) -> [String; 6] {
        let change = match self.change_percent {
            Some(percent) => format!("{percent:+.0}%"),
            None if self.count[0] == 0 && self.count[1] > 0 => "new".into(),
            None => "-".into(),
        };
        let [before, after] = self.count.map(|count| count.to_string());
        let [rate_before, rate_after] = self.per_second.map(figure);
        [
            self.name.clone(),
            before,
            after,
            rate_before,
            rate_after,
            change,
        ]
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter) -> Result {
        writeln!(out, "A is {}", self.before.headline())?;
        writeln!(out, "B is {}", self.after.headline())?;
        let row = |change: &Change| {
            let [name, a, b, rate_a, rate_b, percent] = change.cells();
            let [mean_a, mean_b] = [&self.before, &self.after].map(|exits| {
                let reason = exits.details.iter().find(|it| it.name == name);
                figure(reason.and_then(|it| it.mean_us))
            });
            [name, a, b, rate_a, rate_b, percent, mean_a, mean_b]
        };
        let titles = [
            "Reason",
            "A",
            "B",
            "A/s",
            "B/s",
            "Change",
            "A mean µs",
            "B mean µs",
        ];
        write_figures(
            out,
            titles,
            self.reasons.iter().chain([&self.total]).map(row),
        )?;
        let titles = ["Events of task", "A", "B", "A/s", "B/s", "Change"];
        write_tasks(out, titles, self.tasks.iter().map(Change::cells))?;
        writeln!(out)?;
        write_advice(out, self.reasons.iter().map(|it| &it.name))?;
        self.before.write_notes(out, "Note on A")?;
        self.after.write_notes(out, "Note on B")
    }
}
