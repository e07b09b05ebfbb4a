//! Counting a stream of events in bounded memory.

use std::cmp::Reverse;
use std::collections::HashMap;

use takt_sys::tracefs::event::{self, Event, FORGOTTEN};

use super::{Exits, Reason, Task, numbered, per_second, reasons};

/// Intel and AMD together have under 250.
const MAX_REASONS: usize = 1000;
const OTHER_REASONS: &str = "(others)";
const MAX_TASKS: usize = 50_000;

#[derive(Default)]
struct Count {
    name: String,
    exits: u64,
    timed: u64,
    total_ns: u64,
    max_ns: u64,
}

struct OpenExit {
    reason: usize,
    since_ns: u64,
}

/// A vCPU is known by its thread or, where that column is cut off, by its number.
#[derive(PartialEq, Eq, Hash)]
enum Vcpu {
    Thread(u32),
    Number(Option<u32>),
}

impl Vcpu {
    fn of(event: &Event) -> Self {
        match event.origin {
            Some(origin) => Self::Thread(origin.pid),
            None => {
                let after = event.fields.strip_prefix("vcpu ");
                Self::Number(after.and_then(|it| it.split([' ', ',']).next()?.parse().ok()))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    counts: Vec<Count>,
    count_index: HashMap<String, usize>,
    open_exits: HashMap<Vcpu, OpenExit>,
    tasks: HashMap<u32, Task>,
    span_ns: Option<(u64, u64)>,
    events: u64,
    lost_events: u64,
    events_of_unlisted_tasks: u64,
    unreadable_exits: u64,
}

impl Tally {
    /// Returns whether the line was an event.
    pub(super) fn add(&mut self, line: &str) -> bool {
        let Some(event) = Event::parse(line) else {
            if let Some(lost) = event::lost_events(line) {
                self.lost_events = self.lost_events.saturating_add(lost);
                // The next entry may be that of a later exit.
                self.open_exits = HashMap::new();
            } else if line.contains("kvm_exit: ") {
                self.unreadable_exits += 1;
            }
            return false;
        };
        self.events += 1;
        if let Some(now_ns) = event.time_ns {
            let (first_ns, last_ns) = self.span_ns.unwrap_or((now_ns, now_ns));
            self.span_ns = Some((first_ns.min(now_ns), last_ns.max(now_ns)));
        }
        let is_exit = event.name == "kvm_exit" && self.add_exit(&event);
        if event.name == "kvm_entry" {
            self.add_entry(&event);
        }
        self.add_to_task(&event, is_exit);
        true
    }

    fn add_exit(&mut self, event: &Event) -> bool {
        let vcpu = Vcpu::of(event);
        self.open_exits.remove(&vcpu);
        let name = event.exit_reason().map(reasons::kernel_name);
        let Some(name) = name.or_else(|| numbered::name(event)) else {
            self.unreadable_exits += 1;
            return false;
        };
        let reason = self.index_of(&name);
        self.counts[reason].exits += 1;
        if let Some(since_ns) = event.time_ns.filter(|_| self.open_exits.len() < MAX_TASKS) {
            self.open_exits.insert(vcpu, OpenExit { reason, since_ns });
        }
        true
    }

    fn index_of(&mut self, name: &str) -> usize {
        if let Some(index) = self.count_index.get(name) {
            return *index;
        }
        if self.counts.len() >= MAX_REASONS && name != OTHER_REASONS {
            return self.index_of(OTHER_REASONS);
        }
        self.count_index.insert(name.to_owned(), self.counts.len());
        self.counts.push(Count {
            name: name.to_owned(),
            ..Count::default()
        });
        self.counts.len() - 1
    }

    fn add_entry(&mut self, event: &Event) {
        if let Some(exit) = self.open_exits.remove(&Vcpu::of(event))
            && let Some(away_ns) = event.time_ns.and_then(|it| it.checked_sub(exit.since_ns))
        {
            let count = &mut self.counts[exit.reason];
            count.timed += 1;
            count.total_ns = count.total_ns.saturating_add(away_ns);
            count.max_ns = count.max_ns.max(away_ns);
        }
    }

    fn add_to_task(&mut self, event: &Event, is_exit: bool) {
        let Some(origin) = event.origin else { return };
        if self.tasks.len() >= MAX_TASKS && !self.tasks.contains_key(&origin.pid) {
            self.events_of_unlisted_tasks += 1;
            return;
        }
        let task = self.tasks.entry(origin.pid).or_default();
        if task.name != origin.task && (origin.task != FORGOTTEN || task.events == 0) {
            origin.task.clone_into(&mut task.name);
        }
        task.pid = origin.pid;
        task.events += 1;
        task.exits += u64::from(is_exit);
    }

    fn notes(&self, is_live: bool) -> Vec<String> {
        let has_exits = !self.counts.is_empty();
        let has_times = self.counts.iter().any(|count| count.timed > 0);
        let (lost, unreadable) = (self.lost_events, self.unreadable_exits);
        let unlisted = self.events_of_unlisted_tasks;
        let notes = [
            (
                !has_exits && !is_live,
                "The trace has no exit. Was it recorded on the host, with -e kvm:kvm_exit?".into(),
            ),
            (
                has_exits && self.span_ns.is_none(),
                "The trace's clock does not count seconds, so it gives no times or rates.".into(),
            ),
            (
                has_exits && self.span_ns.is_some() && !has_times,
                "The trace has no kvm_entry after an exit, so it gives no time per reason.".into(),
            ),
            (
                lost > 0,
                format!("At least {lost} events were lost, so the counts are too low."),
            ),
            (
                unreadable > 0,
                format!("Cut or damaged kvm_exit lines, not counted: {unreadable}."),
            ),
            (
                unlisted > 0,
                format!("{unlisted} events are of tasks beyond the first {MAX_TASKS}."),
            ),
        ];
        let due = notes.into_iter().filter(|(is_due, _)| *is_due);
        due.map(|(_, note)| note).collect()
    }

    /// A live count knows how long it listened.
    pub(super) fn finish(self, source: &str, live_s: Option<f64>) -> Exits {
        let notes = self.notes(live_s.is_some());
        let span_s = (self.span_ns).map(|(first_ns, last_ns)| (last_ns - first_ns) as f64 / 1e9);
        let duration_s = live_s.or(span_s);
        let describe = |count: Count| {
            let us = |ns: u64| (count.timed > 0).then(|| ns as f64 / 1e3);
            let advice = reasons::advice(&count.name);
            Reason {
                count: count.exits,
                per_second: per_second(count.exits, duration_s),
                timed: count.timed,
                total_us: us(count.total_ns),
                mean_us: us(count.total_ns).map(|total_us| total_us / count.timed as f64),
                max_us: us(count.max_ns),
                meaning: advice.map(|it| it.meaning),
                remedy: advice.map(|it| it.remedy),
                name: count.name,
            }
        };
        let mut details: Vec<_> = self.counts.into_iter().map(describe).collect();
        details.sort_by_key(|reason| (Reverse(reason.count), reason.name.clone()));
        let mut tasks: Vec<_> = self.tasks.into_values().collect();
        tasks.sort_by_key(|task| (Reverse(task.events), task.pid));
        let counts = details.iter().map(|it| (it.name.clone(), it.count));
        Exits {
            source: source.to_owned(),
            total: details.iter().map(|reason| reason.count).sum(),
            reasons: counts.collect(),
            duration_s,
            emulated: None,
            details,
            tasks,
            events: self.events,
            lost_events: self.lost_events,
            notes,
        }
    }
}
