//! What each event of a plant's day cost the vCPUs.

use takt_model::day::{Cost, EventRecord};
use takt_model::text::printable;

use crate::figures::grouped;
use crate::table::Table;

/// With text that is safe to print.
pub(crate) fn printable_copy(day: &[EventRecord]) -> Vec<EventRecord> {
    let mut day = day.to_vec();
    for event in &mut day {
        event.name = printable(&event.name);
        if let Some(cost) = &mut event.cost {
            cost.preempted_by = cost.preempted_by.iter().map(|it| printable(it)).collect();
        }
    }
    day
}

pub(crate) fn table(day: &[EventRecord]) -> Table {
    let columns = [
        "Event of the day",
        "plays",
        "interrupts",
        "taken, µs",
        "longest gap, µs",
        "preemptions",
    ];
    let mut table = Table::of_figures("day", &columns);
    for event in day {
        let plays = match event.applies {
            true => grouped(event.plays),
            false => "skipped".into(),
        };
        let cost = event.cost.as_ref().filter(|_| event.plays > 0);
        let cost = cost.map_or(["-"; 4].map(String::from), cells);
        table.add([event.name.clone(), plays].into_iter().chain(cost));
    }
    table
}

fn cells(cost: &Cost) -> [String; 4] {
    let preemptions = match Vec::from_iter(cost.preempted_by.clone()).join(", ") {
        threads if threads.is_empty() => grouped(cost.preemptions),
        threads => format!("{} ({threads})", grouped(cost.preemptions)),
    };
    [
        grouped(cost.interrupts),
        grouped(cost.taken_ns.div_ceil(1000)),
        grouped(cost.longest_gap_ns.div_ceil(1000)),
        preemptions,
    ]
}
