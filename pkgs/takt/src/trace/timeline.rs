//! Who had a vCPU's CPU, moment by moment, from the kernel's text of a host trace.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use takt_sys::tracefs::event::{Event, FORGOTTEN, Origin};

use super::exits::reasons;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Thread,
    Interrupt,
    Exit,
    Smi,
    /// The vCPU ran the guest, as far as the host can tell.
    Guest,
    /// The trace does not say.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holder {
    pub kind: Kind,
    pub name: String,
    /// A thread's id, or a device interrupt's number.
    pub id: Option<u32>,
}

impl Holder {
    pub fn new(kind: Kind, name: &str, id: Option<u32>) -> Self {
        let name = name.to_owned();
        Self { kind, name, id }
    }

    pub fn plain(kind: Kind) -> Self {
        Self::new(kind, "", None)
    }
}

#[derive(Debug)]
pub struct Stretch {
    pub span_ns: Range<u64>,
    pub holder: Holder,
}

pub struct Timeline {
    vcpu_tid: u32,
    /// Only this part of the trace is kept.
    span_ns: Range<u64>,
    /// Without gaps, from the span's start up to `now_ns`.
    stretches: Vec<Stretch>,
    now_ns: u64,
    smi_exits_ns: Vec<u64>,
    /// Where the vCPU runs, or waits to.
    cpu: Option<u32>,
    /// That CPU's task.
    running: Option<u32>,
    /// A task may change its name as it runs; it is known by its last.
    task_names: HashMap<u32, String>,
    /// What the vCPU's own time is: the guest's, or an exit's.
    own: Holder,
    exit_began_ns: u64,
    is_asleep: bool,
    interrupt: Option<Holder>,
    /// By task, because PREEMPT_RT preempts both.
    softirqs: HashMap<u32, String>,
    work_items: HashMap<u32, String>,
    /// A handler's thread has only the start of its name.
    irq_names: HashMap<u32, String>,
}

impl Timeline {
    /// `first_cpu` is where a pinned vCPU runs. If that CPU's events are all still there
    /// (`is_whole`), then no event at all means that the guest ran.
    pub fn new(vcpu_tid: u32, first_cpu: Option<u32>, is_whole: bool, span_ns: Range<u64>) -> Self {
        Self {
            vcpu_tid,
            now_ns: span_ns.start,
            span_ns,
            stretches: Vec::new(),
            smi_exits_ns: Vec::new(),
            cpu: first_cpu,
            running: is_whole.then_some(vcpu_tid),
            task_names: HashMap::new(),
            own: Holder::plain(if is_whole { Kind::Guest } else { Kind::Unknown }),
            exit_began_ns: 0,
            is_asleep: false,
            interrupt: None,
            softirqs: HashMap::new(),
            work_items: HashMap::new(),
            irq_names: HashMap::new(),
        }
    }

    fn holder(&self) -> Holder {
        // Whatever else runs while the vCPU sleeps does not delay it.
        if self.is_asleep {
            return self.own.clone();
        }
        if let Some(interrupt) = &self.interrupt {
            return interrupt.clone();
        }
        let Some(pid) = &self.running else {
            return Holder::plain(Kind::Unknown);
        };
        let name = self.task_names.get(pid).map_or("", String::as_str);
        let handled = name.strip_prefix("irq/").and_then(|it| it.split_once('-'));
        if let Some((Ok(irq), name)) = handled.map(|(irq, name)| (irq.parse(), name)) {
            Holder::new(Kind::Interrupt, name, Some(irq))
        } else if let Some(action) = self.softirqs.get(pid) {
            Holder::new(Kind::Interrupt, &format!("softirq {action}"), None)
        } else if *pid == self.vcpu_tid {
            self.own.clone()
        } else {
            // `finish` puts the name before it.
            let work = self.work_items.get(pid).map(|it| format!(" in {it}"));
            Holder::new(Kind::Thread, &work.unwrap_or_default(), Some(*pid))
        }
    }

    fn clamp(&self, time_ns: u64) -> u64 {
        time_ns.clamp(self.span_ns.start, self.span_ns.end)
    }

    fn advance_to(&mut self, time_ns: u64) {
        if self.clamp(time_ns) > self.now_ns {
            self.extend(self.holder(), time_ns);
        }
    }

    fn extend(&mut self, holder: Holder, until_ns: u64) {
        let span_ns = self.now_ns..self.clamp(until_ns);
        if span_ns.is_empty() {
            return;
        }
        self.now_ns = span_ns.end;
        match self.stretches.last_mut() {
            Some(last) if last.holder == holder => last.span_ns.end = span_ns.end,
            _ => self.stretches.push(Stretch { span_ns, holder }),
        }
    }

    /// Gives the time since `since_ns` to `holder` after all.
    fn reassign(&mut self, since_ns: u64, holder: Holder) {
        let until_ns = self.now_ns;
        self.now_ns = self.clamp(since_ns).min(until_ns);
        let kept = (self.stretches).partition_point(|it| it.span_ns.start < self.now_ns);
        self.stretches.truncate(kept);
        if let Some(last) = self.stretches.last_mut() {
            last.span_ns.end = self.now_ns;
        }
        self.extend(holder, until_ns);
    }

    /// The way out of the guest and back is part of what an interrupt costs.
    fn charge_exit_to(&mut self, interrupt: &Holder) {
        if self.own.kind == Kind::Exit && reasons::is_for_interrupt(&self.own.name) {
            let since_exit = (self.stretches.iter_mut().rev())
                .take_while(|it| it.span_ns.start >= self.exit_began_ns);
            for stretch in since_exit.filter(|it| it.holder == self.own) {
                stretch.holder = interrupt.clone();
            }
            self.own = interrupt.clone();
        }
    }

    fn enter(&mut self, interrupt: Holder) {
        self.charge_exit_to(&interrupt);
        self.interrupt = Some(interrupt);
    }

    fn move_to(&mut self, cpu: u32) {
        if self.cpu.replace(cpu) != Some(cpu) {
            (self.running, self.interrupt) = (None, None);
        }
    }

    pub fn add(&mut self, line: &str) {
        let Some(event) = Event::parse(line) else {
            return;
        };
        let Some((origin, time_ns)) = event.origin.zip(event.time_ns) else {
            return;
        };
        self.advance_to(time_ns);
        if origin.pid == self.vcpu_tid {
            self.move_to(origin.cpu);
            self.is_asleep = false;
        }
        if event.name == "sched_wakeup" {
            self.wake(&event);
        }
        if self.cpu != Some(origin.cpu) {
            return;
        }
        self.running = Some(origin.pid);
        if origin.task != FORGOTTEN {
            self.task_names.insert(origin.pid, origin.task.to_owned());
        }
        self.apply(&event, origin, time_ns);
    }

    fn wake(&mut self, event: &Event) -> Option<()> {
        let (rest, target_cpu) = event.fields.rsplit_once(" target_cpu=")?;
        let pid = rest.rsplit_once(" pid=")?.1.split(' ').next()?;
        if pid.parse() == Ok(self.vcpu_tid) {
            self.is_asleep = false;
            self.move_to(target_cpu.parse().ok()?);
        }
        Some(())
    }

    /// `None` for an event that is damaged, which changes nothing.
    fn apply(&mut self, event: &Event, origin: Origin, time_ns: u64) -> Option<()> {
        let is_vcpu = origin.pid == self.vcpu_tid;
        match event.name {
            "kvm_entry" if is_vcpu => {
                (self.own, self.interrupt) = (Holder::plain(Kind::Guest), None)
            }
            "kvm_exit" if is_vcpu => {
                let reason = event.exit_reason().unwrap_or("unnamed");
                if reason == "smi" && self.span_ns.contains(&time_ns) {
                    self.smi_exits_ns.push(time_ns);
                }
                self.own = Holder::new(Kind::Exit, reason, None);
                self.exit_began_ns = self.clamp(time_ns);
            }
            "sched_switch" => self.switch(event, is_vcpu)?,
            "irq_handler_entry" => {
                let irq = event.between("irq=", " ")?.parse().ok()?;
                let name = event.fields.split_once(" name=")?.1;
                self.irq_names.insert(irq, name.to_owned());
                self.enter(Holder::new(Kind::Interrupt, name, Some(irq)));
            }
            "irq_handler_exit" => self.interrupt = None,
            "nmi_handler" => {
                // The event comes when the handler is done.
                let took_ns = event.between("delta_ns: ", " ")?.parse().ok()?;
                let nmi = Holder::new(Kind::Interrupt, "NMI", None);
                self.charge_exit_to(&nmi);
                self.reassign(time_ns.saturating_sub(took_ns), nmi);
            }
            "softirq_entry" => {
                let action = event.between("[action=", "]")?;
                self.softirqs.insert(origin.pid, action.to_owned());
            }
            "softirq_exit" => _ = self.softirqs.remove(&origin.pid),
            "workqueue_execute_start" => {
                let function = event.fields.split_once(": function ")?.1;
                self.work_items.insert(origin.pid, function.to_owned());
            }
            "workqueue_execute_end" => _ = self.work_items.remove(&origin.pid),
            // The CPU's own interrupts: local_timer, reschedule, call_function and so on.
            name if event.fields.starts_with("vector=") => match name.strip_suffix("_entry") {
                Some(vector) => self.enter(Holder::new(Kind::Interrupt, vector, None)),
                None => self.interrupt = None,
            },
            _ => {}
        }
        Some(())
    }

    fn switch(&mut self, event: &Event, is_from_vcpu: bool) -> Option<()> {
        // No name of 15 bytes can hold all the words between the two names.
        static SWITCH: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r" prev_prio=\S+ prev_state=(\S+) ==> next_comm=(.*) next_pid=(\d+) next_prio=\S+$";
            Regex::new(pattern).expect("a constant")
        });
        let (_, [state, name, pid]) = SWITCH.captures(event.fields)?.extract();
        let pid = pid.parse().ok()?;
        self.running = Some(pid);
        self.task_names.insert(pid, name.to_owned());
        self.interrupt = None;
        if is_from_vcpu {
            self.is_asleep = !state.starts_with('R');
        } else if pid == self.vcpu_tid {
            self.is_asleep = false;
        }
        Some(())
    }

    /// The stretches, which fill the span, and the times of AMD's exits for an SMI.
    pub fn finish(mut self) -> (Vec<Stretch>, Vec<u64>) {
        self.advance_to(self.span_ns.end);
        for Stretch { holder, .. } in &mut self.stretches {
            let Some(id) = holder.id else { continue };
            if holder.kind == Kind::Thread {
                let name = self.task_names.get(&id).map_or(FORGOTTEN, String::as_str);
                holder.name.insert_str(0, name);
            } else if let Some(name) = self.irq_names.get(&id) {
                holder.name.clone_from(name);
            }
        }
        (self.stretches, self.smi_exits_ns)
    }
}
