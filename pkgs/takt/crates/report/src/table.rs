//! A table for a terminal, a page or Markdown.

use std::fmt::{Display, Formatter, Result, Write};

use takt_model::text::printable;
use takt_model::verdict::Verdict;

/// One long cell must not pad every other row to its width.
const MAX_PADDED_WIDTH: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Terminal,
    Markdown,
}

/// All text in it is safe to print.
pub struct Table {
    /// Also names the table on a page.
    pub id: &'static str,
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// The cells after each row's first are figures, and align to the right.
    pub holds_figures: bool,
}

pub struct Row {
    pub cells: Vec<String>,
    /// Colours the last cell on a page.
    pub tone: Tone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Good,
            Verdict::Inconclusive | Verdict::Unplugged => Self::Doubtful,
            Verdict::Fail => Self::Bad,
        }
    }
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        }
    }
}

impl Table {
    pub fn of_words(id: &'static str, columns: &[impl AsRef<str>]) -> Self {
        Self {
            id,
            columns: columns
                .iter()
                .map(|column| printable(column.as_ref()))
                .collect(),
            rows: Vec::new(),
            holds_figures: false,
        }
    }

    pub fn untitled() -> Self {
        Self::of_words("", &[""; 0])
    }

    pub(crate) fn of_figures(id: &'static str, columns: &[&str]) -> Self {
        Self {
            holds_figures: true,
            ..Self::of_words(id, columns)
        }
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.add_toned(Tone::Plain, cells);
    }

    pub(crate) fn add_toned(
        &mut self,
        tone: Tone,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        let cells = cells.into_iter().map(|cell| printable(cell.as_ref()));
        self.rows.push(Row {
            cells: cells.collect(),
            tone,
        });
    }
}

impl Table {
    fn lines(&self) -> impl Iterator<Item = &Vec<String>> {
        let titles = Some(&self.columns).filter(|it| !it.is_empty());
        titles
            .into_iter()
            .chain(self.rows.iter().map(|row| &row.cells))
    }

    pub fn write(&self, out: &mut impl Write, style: Style) -> Result {
        match style {
            Style::Terminal => self.write_aligned(out, ""),
            Style::Markdown => self.write_markdown(out),
        }
    }

    fn write_aligned(&self, out: &mut impl Write, indent: &str) -> Result {
        let width = |column: usize| {
            let cells = self.lines().filter_map(|cells| cells.get(column));
            let widths = cells.map(|cell| cell.chars().count());
            widths
                .filter(|width| *width <= MAX_PADDED_WIDTH)
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.lines().next().map_or(0, Vec::len))
            .map(width)
            .collect();
        for cells in self.lines() {
            let mut line = indent.to_owned();
            for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
                match column > 0 && self.holds_figures {
                    true => write!(line, "{cell:>width$}  ")?,
                    false => write!(line, "{cell:width$}  ")?,
                }
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn write_markdown(&self, out: &mut impl Write) -> Result {
        for (index, cells) in self.lines().enumerate() {
            let cells: Vec<_> = cells.iter().map(|cell| markdown_text(cell)).collect();
            writeln!(out, "| {} |", cells.join(" | "))?;
            if index == 0 {
                writeln!(out, "|{}", "---|".repeat(cells.len()))?;
            }
        }
        Ok(())
    }
}

/// Indented, to stand under a title.
impl Display for Table {
    fn fmt(&self, out: &mut Formatter) -> Result {
        self.write_aligned(out, "  ")
    }
}

/// After an empty line, unless it has no rows. The first column is text, and the others are figures.
pub fn write_figures<const N: usize>(
    out: &mut Formatter,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result {
    let mut table = Table::of_figures("", &titles);
    rows.for_each(|row| table.add(row));
    if table.rows.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    table.write(out, Style::Terminal)
}

pub fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("unknown".into(), |it| it.to_string())
}

fn markdown_text(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if "\\`*_[]<>|&~$".contains(character) {
            safe.push('\\');
        }
        safe.push(character);
    }
    safe
}
