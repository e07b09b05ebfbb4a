//! One line of a trace, as the kernel, `trace-cmd report` or `perf script` prints it.

use memchr::{memchr_iter, memmem};

/// The clocks that count seconds print at least microseconds. To insist on that, and on three
/// digits of CPU, makes a header longer than any name that a thread can give itself.
const MIN_TIME_DIGITS: usize = 6;
const MIN_CPU_DIGITS: usize = 3;
const TASK_COLUMN_BYTES: usize = 16;
const MAX_NAME_BYTES: usize = 64;
/// What the kernel prints once it has forgotten a task's name.
pub const FORGOTTEN: &str = "<...>";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event<'a> {
    /// `None` where the line's first columns are cut off.
    pub origin: Option<Origin<'a>>,
    /// `None` under a trace clock that counts cycles.
    pub time_ns: Option<u64>,
    pub name: &'a str,
    pub fields: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin<'a> {
    pub task: &'a str,
    pub pid: u32,
    pub cpu: u32,
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn time_ns(text: &str) -> Option<u64> {
    let (seconds, fraction) = text.split_once('.')?;
    if !is_digits(seconds) || !is_digits(fraction) || fraction.len() < MIN_TIME_DIGITS {
        return None;
    }
    let unit_ns = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let whole_ns = seconds.parse::<u64>().ok()?.checked_mul(1_000_000_000)?;
    whole_ns.checked_add(fraction.parse::<u64>().ok()? * unit_ns)
}

/// `name: fields`, or perf's `system:name: fields`.
fn name_and_fields(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let (word, fields) = text.split_once(' ').unwrap_or((text, ""));
    let name = word.strip_suffix(':')?.rsplit(':').next()?;
    let is_name = (1..=MAX_NAME_BYTES).contains(&name.len())
        && (name.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, fields.trim_ascii()))
}

/// `task-pid`, then perhaps `(tgid)`.
fn task_and_pid(text: &str) -> Option<(&str, u32)> {
    let mut text = text.trim_ascii();
    if text.ends_with(')') {
        text = text.rsplit_once('(')?.0.trim_ascii_end();
    }
    let (task, pid) = text.rsplit_once(['-', ' '])?;
    // Anything before the task's own column was added: an instance's name, or a mail's quote mark.
    let column = task.get(task.len().saturating_sub(TASK_COLUMN_BYTES)..);
    let task = column.unwrap_or(task).trim_ascii();
    (task.len() <= MAX_NAME_BYTES).then_some((task, pid.parse().ok()?))
}

impl<'a> Event<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // A header has few columns; this keeps the work on a line of brackets linear.
        let head = &line.as_bytes()[..line.len().min(4 * MAX_NAME_BYTES)];
        let mut brackets = memchr_iter(b'[', head);
        (brackets.find_map(|at| Self::with_origin(&line[..at], &line[at + 1..])))
            .or_else(|| memchr_iter(b':', head).find_map(|at| Self::bare(line, at)))
    }

    fn with_origin(before: &'a str, after: &'a str) -> Option<Self> {
        let (cpu, rest) = after.split_once(']')?;
        if cpu.len() < MIN_CPU_DIGITS {
            return None;
        }
        let cpu = cpu.parse().ok()?;
        let (columns, rest) = rest.split_once(':')?;
        // Flags, if any, and the time.
        let mut columns = columns.split_ascii_whitespace();
        let time = columns.next_back()?;
        let time_ns = time_ns(time);
        let counts_cycles = time.len() >= MIN_TIME_DIGITS && is_digits(time);
        if columns.count() > 1 || !(time_ns.is_some() || counts_cycles) {
            return None;
        }
        let (name, fields) = name_and_fields(rest)?;
        let (task, pid) = task_and_pid(before)?;
        Some(Self {
            origin: Some(Origin { task, pid, cpu }),
            time_ns,
            name,
            fields,
        })
    }

    fn bare(line: &'a str, colon: usize) -> Option<Self> {
        let time_ns = time_ns(line[..colon].rsplit([' ', '\t']).next()?)?;
        let (name, fields) = name_and_fields(&line[colon + 1..])?;
        Some(Self {
            origin: None,
            time_ns: Some(time_ns),
            name,
            fields,
        })
    }

    /// What stands between `before` and the next `after` in the fields.
    pub fn between(&self, before: &str, after: &str) -> Option<&'a str> {
        let start = memmem::find(self.fields.as_bytes(), before.as_bytes())? + before.len();
        let rest = &self.fields[start..];
        Some(&rest[..memmem::find(rest.as_bytes(), after.as_bytes())?])
    }

    /// Of a `kvm_exit`. `None` if the line is cut before the reason's end.
    pub fn exit_reason(&self) -> Option<&'a str> {
        let reason = self.between("reason ", " rip")?.trim_ascii();
        let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_- ()".contains(&byte);
        ((1..=MAX_NAME_BYTES).contains(&reason.len()) && reason.bytes().all(is_part))
            .then_some(reason)
    }
}

/// For a line that tells of a gap in the trace, how many events are missing at least.
pub fn lost_events(line: &str) -> Option<u64> {
    // The kernel: "CPU:1 [LOST 7 EVENTS]". trace-cmd: "CPU:1 [7 EVENTS DROPPED]".
    let notice = line.split_once("CPU:")?.1.split_once(" [")?.1;
    let is_notice = notice.starts_with("LOST ") || notice.contains("EVENTS DROPPED]");
    let count = notice.split(' ').find_map(|word| word.parse().ok());
    is_notice.then_some(count.unwrap_or(1))
}
