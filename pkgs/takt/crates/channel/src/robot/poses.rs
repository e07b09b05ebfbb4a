//! A list of poses, as typed or as saved from a spreadsheet. Whatever could be read in two ways is
//! refused, because an arm will go there.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use takt_sys::text;

use super::angles::{self, number};
use super::protocol::{Angles, JOINTS};

const MAX_MIB: u64 = 4;
const MAX_COLUMNS: usize = 100;
const MAX_WAIT_S: f64 = 3600.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pose {
    pub line: usize,
    pub angles: Angles,
    pub speed_deg_s: Option<u32>,
    /// After arriving.
    pub wait: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Joint(usize),
    Speed,
    Wait,
    Remark,
    /// Has no title, and must have no content.
    Blank,
}

pub fn read(path: &Path) -> Result<Vec<Pose>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_MIB << 20,
        "it is larger than {MAX_MIB} MiB; split it"
    );
    ensure!(
        !bytes.starts_with(b"PK\x03\x04"),
        "it is a workbook or an archive; save it as CSV"
    );
    text::ensure_unpacked(&bytes)?;
    // UTF-16 without a byte order mark has NULs.
    parse(&text::decode(&bytes).replace('\0', ""))
}

pub fn parse(text: &str) -> Result<Vec<Pose>> {
    // Old DOS programs end a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a').replace("\r\n", "\n");
    let lines = || (1..).zip(text.split(['\n', '\r']));
    let header_line = lines().find_map(|(line, row)| is_header(&cells(row)).then_some(line));

    let (mut columns, mut poses) = (None, Vec::new());
    for (line, row) in lines() {
        let context = || format!("line {line}");
        // Below a header, a # may belong to a name or a note.
        let cells = cells(match row.split_once(" # ") {
            Some((before, _)) if columns.is_none() && !before.trim().is_empty() => before,
            _ => row,
        });
        // Excel's first line may name its separator.
        let is_title = (Some(line) < header_line || line == 1 && row.starts_with("sep="))
            && !looks_like_a_pose(&cells);
        if is_header(&cells) {
            columns = Some(columns_of(&cells).with_context(context)?);
        } else if !cells.is_empty()
            && !is_title
            && !is_comment(&cells, columns.as_deref()).with_context(context)?
        {
            let pose = pose_of(&cells, columns.as_deref()).with_context(context)?;
            poses.push(Pose { line, ..pose });
        }
    }
    ensure!(
        !poses.is_empty(),
        "it holds no pose; write six angles on each line"
    );
    if let [above @ .., last] = &poses[..] {
        ensure!(
            !is_sum_of(last, above),
            "line {}: it is the sum of the lines above; delete it, or if it is a pose, write it twice",
            last.line
        );
    }
    Ok(poses)
}

/// A list may well return to a pose, or combine moves of single joints. Neither counts.
fn is_sum_of(last: &Pose, above: &[Pose]) -> bool {
    let column = |joint: usize| above.iter().map(move |it| i64::from(it.angles[joint]));
    let adds_up = |joint: &usize| column(*joint).filter(|&angle| angle != 0).count() > 1;
    (0..JOINTS).all(|joint| column(joint).sum::<i64>() == i64::from(last.angles[joint]))
        && (0..JOINTS).filter(adds_up).count() > 1
        && last.angles != Angles::default()
        && above.iter().all(|pose| pose.angles != last.angles)
}

/// What spreadsheets call a row that they compute from the others.
fn names_a_total(cell: &str) -> bool {
    static TOTAL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?i)^(?:grand |sub-?)?(?:total[es]?|totaal|sum|summe|suma|somme|gesamt(?:summe|ergebnis)?",
            r"|ergebnis|average|avg|mean|mittelwert|moyenne)[ :.]*$"
        );
        Regex::new(pattern).expect("the pattern is valid")
    });
    TOTAL.is_match(cell)
}

fn is_header(cells: &[String]) -> bool {
    let joints = cells.iter().filter(|it| joint_of(it).is_some());
    joints.count() > 1 && !cells[0].starts_with('#')
}

fn looks_like_a_pose(cells: &[String]) -> bool {
    cells.iter().filter(|it| angles::angle(it).is_ok()).count() >= JOINTS / 2
}

/// A pose that is skipped by mistake changes the arm's path: think of `#REF!`, or the name `#1`.
fn is_comment(cells: &[String], columns: Option<&[Column]>) -> Result<bool> {
    let Some(rest) = cells[0].strip_prefix('#') else {
        return Ok(false);
    };
    let has_names = columns.is_some_and(|it| it[0] == Column::Remark);
    let is_plain = rest.is_empty() || rest.starts_with(' ') || number(rest).is_some() && !has_names;
    ensure!(
        is_plain || !looks_like_a_pose(cells),
        "{:?} may begin a pose or a comment; mend it, or put a space after the #",
        cells[0]
    );
    Ok(true)
}

/// Without the empty cells at the end. Commas part cells only on a line that semicolons and tabs
/// do not, since there they are decimal marks.
fn cells(row: &str) -> Vec<String> {
    let mut words = split(row, char::is_whitespace);
    words.retain(|word| !word.is_empty());
    let parted = [';', '\t', ','].map(|separator| split(row, |it| it == separator));
    let enough = parted.iter().find(|cells| cells.len() >= JOINTS);
    let most = parted.iter().max_by_key(|cells| cells.len());
    let mut cells = match enough {
        None if !row.contains([',', ';']) => words,
        _ => enough.or(most).cloned().unwrap_or_default(),
    };
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

fn split(row: &str, is_separator: impl Fn(char) -> bool) -> Vec<String> {
    let mut is_quoted = false;
    let cells = row.split(|it| {
        is_quoted ^= it == '"';
        !is_quoted && is_separator(it)
    });
    cells.map(|it| it.replace('"', "").trim().into()).collect()
}

fn joint_of(title: &str) -> Option<usize> {
    static JOINT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r"(?i)^(?:j|joint|a|axis)[ _]?([1-6])[ _]?[(\[]?(?:deg|degrees|°|\u{fffd})?[)\]]?$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    Some(JOINT.captures(title)?[1].parse::<usize>().ok()? - 1)
}

fn columns_of(titles: &[String]) -> Result<Vec<Column>> {
    ensure!(
        titles.len() <= MAX_COLUMNS,
        "it has more than {MAX_COLUMNS} columns; delete the empty ones"
    );
    let column_of = |title: &String| {
        let words = title.split(|it: char| !it.is_alphanumeric());
        let words: Vec<_> = words.filter(|it| !it.is_empty()).collect();
        Ok(match (joint_of(title), &*words.join("_").to_lowercase()) {
            (Some(joint), _) => Column::Joint(joint),
            (_, "speed_deg_s") => Column::Speed,
            (_, "wait_s") => Column::Wait,
            (_, "name" | "step" | "note" | "notes" | "comment" | "remark" | "remarks") => {
                Column::Remark
            }
            (_, "") => Column::Blank,
            _ => bail!(
                "the column {title:?} is unknown; there are j1 to j6 in degrees, speed_deg_s, \
                 wait_s, and name, step and note, which are not read"
            ),
        })
    };
    let columns: Vec<_> = titles.iter().map(column_of).collect::<Result<_>>()?;
    let count = |wanted| columns.iter().filter(|&&it| it == wanted).count();
    ensure!(
        (0..JOINTS).all(|joint| count(Column::Joint(joint)) == 1)
            && count(Column::Speed).max(count(Column::Wait)) <= 1,
        "the header must name each of j1 to j6, and no column twice"
    );
    Ok(columns)
}

fn pose_of(cells: &[String], columns: Option<&[Column]>) -> Result<Pose> {
    let mut pose = Pose::default();
    let Some(columns) = columns else {
        pose.angles = angles::all_six(cells).context(
            "without a header such as j1,j2,j3,j4,j5,j6,wait_s a line is six angles, or a # comment",
        )?;
        return Ok(pose);
    };
    for index in 0..cells.len().max(columns.len()) {
        let cell = cells.get(index).map_or("", String::as_str);
        match columns.get(index).unwrap_or(&Column::Blank) {
            Column::Joint(joint) => {
                let angle = angles::angle(cell).with_context(|| format!("joint {}", joint + 1));
                pose.angles[*joint] = angle?;
            }
            Column::Remark => ensure!(
                !names_a_total(cell),
                "{cell:?} names a spreadsheet's total; delete the line, or if it is a pose, rename it"
            ),
            _ if cell.is_empty() => {}
            Column::Blank => bail!("{cell:?} is in a column without a title"),
            Column::Speed => {
                let speed = number(cell).filter(|it| it.fract() == 0.0 && *it >= 1.0);
                let speed = speed.with_context(|| {
                    format!("{cell:?} is no speed; give whole degrees a second")
                })?;
                pose.speed_deg_s = Some(speed as u32);
            }
            Column::Wait => {
                let wait_s = number(cell).filter(|it| (0.0..=MAX_WAIT_S).contains(it));
                pose.wait = wait_s.map(Duration::from_secs_f64).with_context(|| {
                    format!("{cell:?} is no time to wait; give 0 to {MAX_WAIT_S} seconds")
                })?;
            }
        }
    }
    Ok(pose)
}
