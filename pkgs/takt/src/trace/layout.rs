//! Tables and paragraphs for a terminal of 100 columns.

use std::fmt::{Formatter, Result};

use crate::model::text::printable;
use crate::report::table::Table;

const COLUMNS: usize = 100;
pub const EMULATED: &str = "This machine is EMULATED. Its times are not latency results.";

/// After an empty line. The first column is text, and the others are figures.
pub fn table<const N: usize>(
    out: &mut Formatter,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result {
    let mut table = Table::of_figures("", &titles);
    rows.for_each(|row| table.add(row));
    if table.rows.is_empty() {
        return Ok(());
    }
    // A report indents its tables under their titles, and a trace has no titles.
    let text = format!("\n{table}");
    write!(out, "{}", text.replace("\n  ", "\n"))
}

/// Indents all lines but the first.
pub fn wrap(out: &mut Formatter, text: &str) -> Result {
    let mut column = 0;
    for word in printable(text).split(' ') {
        let width = word.chars().count();
        let (gap, start) = match column {
            0 => ("", 0),
            _ if column + 1 + width > COLUMNS => ("\n  ", 2),
            _ => (" ", column + 1),
        };
        write!(out, "{gap}{word}")?;
        column = start + width;
    }
    writeln!(out)
}
