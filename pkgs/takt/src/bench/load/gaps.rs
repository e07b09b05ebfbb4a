//! The times in which the host kept a vCPU's thread from running, from a trace of just that.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result};
use takt_model::day::Cost;
use takt_sys::Machine;
use takt_sys::tracefs::event::{self, Event};
use takt_sys::tracefs::instance::Instance;

/// Not the timer and `reschedule`, which bring the guest its own interrupts.
const INTERRUPTS: [&str; 4] = [
    "irq/irq_handler",
    "irq_vectors/call_function",
    "irq_vectors/call_function_single",
    "irq_vectors/irq_work",
];

/// Adds up the gaps in a trace's lines.
pub struct Gaps {
    /// By a vCPU's thread: when its gap began, if it is in one.
    since_ns: BTreeMap<u32, Option<u64>>,
    /// `None` once events were lost.
    cost: Option<Cost>,
}

impl Gaps {
    pub fn of(vcpu_tids: &[u32]) -> Self {
        Self {
            since_ns: vcpu_tids.iter().map(|tid| (*tid, None)).collect(),
            cost: Some(Cost::default()),
        }
    }

    pub fn read(&mut self, line: &str) {
        match Event::parse(line) {
            Some(event) => _ = self.note(&event),
            None if event::lost_events(line).is_some() => {
                self.cost = None;
                self.since_ns.values_mut().for_each(|it| *it = None);
            }
            None => {}
        }
    }

    /// Since the last call.
    pub fn take(&mut self) -> Option<Cost> {
        self.cost.replace(Cost::default())
    }

    fn note(&mut self, event: &Event) -> Option<()> {
        let (tid, at_ns) = (event.origin?.pid, event.time_ns?);
        let mut found = Cost::default();
        let (begins, ends) = match event.name {
            "sched_switch" => {
                let state = event.between("prev_state=", " ==>")?;
                if self.since_ns.contains_key(&tid) && state.starts_with('R') {
                    let thread = event.between("next_comm=", " next_pid=")?;
                    found.preemptions = 1;
                    found
                        .preempted_by
                        .extend(thread.split('/').next().map(String::from));
                }
                // A guest that halts gives its CPU up. A wait for one of the host's locks is a gap.
                let next = event.fields.rsplit_once("next_pid=")?.1.split(' ').next()?;
                (state != "S", next.parse().ok())
            }
            name if name.ends_with("_entry") => {
                found.interrupts = 1;
                (true, None)
            }
            _ => (false, Some(tid)),
        };
        if let Some(since_ns) = self.since_ns.get_mut(&tid).filter(|_| begins) {
            since_ns.get_or_insert(at_ns);
        }
        if let Some(since_ns) = ends.and_then(|tid| self.since_ns.get_mut(&tid)?.take()) {
            found.taken_ns = at_ns.saturating_sub(since_ns);
            found.longest_gap_ns = found.taken_ns;
        }
        self.cost.as_mut()?.add(found);
        Some(())
    }
}

/// Follows the threads on any CPU. It records nothing while they run undisturbed.
pub(super) struct GapTrace {
    pipe: BufReader<File>,
    line: Vec<u8>,
    gaps: Gaps,
    /// After the pipe, as it cannot be removed while that is open.
    _instance: Instance,
}

impl GapTrace {
    pub(super) fn start(machine: &Machine, vcpu_tids: &[u32]) -> Result<Self> {
        let is_vcpu = |field: &str| {
            let each = vcpu_tids.iter().map(|tid| format!("{field} == {tid}"));
            Vec::from_iter(each).join(" || ")
        };
        let instance = Instance::create(machine, "day")?;
        let record = |event: &str, condition: &str| {
            instance.filter(event, condition)?;
            instance.enable(&[event])
        };
        let switches = format!("{} || {}", is_vcpu("prev_pid"), is_vcpu("next_pid"));
        record("sched/sched_switch", &switches)?;
        for interrupt in INTERRUPTS {
            for edge in ["entry", "exit"] {
                record(&format!("{interrupt}_{edge}"), &is_vcpu("common_pid"))?;
            }
        }
        instance.start()?;
        Ok(Self {
            pipe: BufReader::new(instance.pipe()?),
            line: Vec::new(),
            gaps: Gaps::of(vcpu_tids),
            _instance: instance,
        })
    }

    /// With all that has been recorded so far.
    pub(super) fn gaps(&mut self) -> Result<&mut Gaps> {
        loop {
            match self.pipe.read_until(b'\n', &mut self.line) {
                Ok(1..) => self
                    .gaps
                    .read(takt_sys::text::decode(&self.line).trim_end()),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return Err(error).context("cannot read the trace of the day");
                }
                _ => return Ok(&mut self.gaps),
            }
            self.line.clear();
        }
    }
}
