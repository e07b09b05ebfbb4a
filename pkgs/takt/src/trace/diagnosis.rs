//! What `takt trace` found.

use std::fmt::{Display, Formatter, Result};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use takt_model::text::EMULATED;
use takt_model::versioned::Versioned;
use takt_report::figures::paragraph;
use takt_report::table::write_figures;

use super::blame::Blame;
use super::exits::reasons;
use super::timeline::{Holder, Kind};

const SHOWN_HOLDERS: usize = 10;

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub guest: String,
    pub threshold_us: u32,
    pub period_us: u32,
    pub loads: Vec<&'static str>,
    pub watched_s: f64,
    pub emulated: bool,
    /// Why the watch ended before its time, with no sample late.
    pub interruption: Option<String>,
    pub late: Option<Late>,
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl Versioned for Diagnosis {
    const FORMAT: &'static str = "takt-trace";
    const VERSION: u64 = 1;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Late {
    pub vcpu: u32,
    /// `None` for a vCPU that is not pinned.
    pub host_cpu: Option<u32>,
    pub latency_us: f64,
    /// How well the sample's time is known on the host's clock.
    pub uncertainty_us: f64,
    #[serde(flatten)]
    pub blame: Blame,
}

impl Display for Holder {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let name = &self.name;
        match (self.kind, self.id) {
            (Kind::Thread, id) => write!(out, "thread {name} ({})", id.unwrap_or_default()),
            (Kind::Interrupt, Some(irq)) => write!(out, "interrupt {irq} ({name})"),
            (Kind::Interrupt, None) => write!(out, "interrupt {name}"),
            (Kind::Exit, _) => write!(out, "exit {name}"),
            (Kind::Smi, _) => write!(out, "the firmware (SMI)"),
            (Kind::Guest, _) => write!(out, "the guest"),
            (Kind::Unknown, _) => write!(out, "unknown"),
        }
    }
}

pub(crate) fn advice(culprit: &Holder) -> String {
    let exit = reasons::advice(&culprit.name).map(|it| format!("{} {}", it.meaning, it.remedy));
    let text = match culprit.kind {
        Kind::Thread => {
            "Keep that thread off the vCPU's CPU. 'takt audit' checks where threads may run."
        }
        Kind::Interrupt if culprit.id.is_some() => {
            "Keep that interrupt off the vCPU's CPU. 'takt audit' checks where interrupts go."
        }
        Kind::Interrupt => {
            "The trace shows what that interrupt ran, and what the other CPUs did just before."
        }
        Kind::Exit => exit
            .as_deref()
            .unwrap_or("'takt exits' shows how often that exit happens."),
        Kind::Smi => {
            "An SMI came at that time, and the host ran nothing that explains the delay. \
             'takt qualify' measures the firmware's stalls."
        }
        Kind::Guest => {
            "The host left the CPU to the guest for most of that time. Look inside with \
             --guest-trace separate. Stalls of the caches, the memory or the firmware look the same."
        }
        Kind::Unknown => {
            "The trace does not reach back to that time. Try a longer --period-us, or boot the \
             host with larger buffers, such as trace_buf_size=16M."
        }
    };
    text.to_owned()
}

impl Late {
    fn write(&self, out: &mut Formatter, diagnosis: &Diagnosis) -> Result {
        let Blame {
            culprit,
            from_s,
            to_s,
            ..
        } = &self.blame;
        writeln!(
            out,
            "A sample on vCPU {} of {} was {:.1} µs late (threshold {} µs), after {:.0} s.",
            self.vcpu,
            diagnosis.guest,
            self.latency_us,
            diagnosis.threshold_us,
            diagnosis.watched_s
        )?;
        let at_most = if culprit.holder.kind == Kind::Smi {
            "at most "
        } else {
            ""
        };
        let (holder, held_us) = (&culprit.holder, culprit.held_us);
        paragraph(
            out,
            &format!("Culprit: {holder}, for {at_most}{held_us:.1} µs"),
        )?;
        paragraph(out, &advice(holder))?;
        let rows = self.blame.holders.iter().take(SHOWN_HOLDERS).map(|it| {
            let share = format!("{:.0}%", it.held_us * 100.0 / self.latency_us);
            [
                it.holder.to_string(),
                format!("{:.1}", it.held_us),
                share,
                it.times.to_string(),
            ]
        });
        write_figures(out, ["Held the CPU", "µs", "Share", "Times"], rows)?;
        let cpu = self.host_cpu.map(|cpu| format!("CPU {cpu}, "));
        writeln!(
            out,
            "\nIn the trace: {}from {from_s:.6} to {to_s:.6} s (clocks matched to ±{:.0} µs)",
            cpu.unwrap_or_default(),
            self.uncertainty_us
        )?;
        match self.blame.smis {
            Some(count) => writeln!(out, "SMIs at that time: {count}"),
            None => writeln!(
                out,
                "SMIs at that time: none traced, and no counter to read"
            ),
        }
    }
}

impl Display for Diagnosis {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let Self {
            guest,
            threshold_us,
            watched_s,
            ..
        } = self;
        match (&self.late, &self.interruption) {
            (Some(late), _) => late.write(out, self)?,
            (None, Some(reason)) => {
                let text =
                    format!("Ended after {watched_s:.0} s, before any late sample: {reason}");
                paragraph(out, &text)?;
            }
            (None, None) => writeln!(
                out,
                "No sample of {guest} was over {threshold_us} µs in {watched_s:.0} s."
            )?,
        }
        if !self.files.is_empty() {
            let paths: Vec<_> = self
                .files
                .iter()
                .map(|it| it.display().to_string())
                .collect();
            writeln!(out, "Open it with: kernelshark -i {}", paths.join(" -a "))?;
        }
        let emulated = self.emulated.then_some(EMULATED);
        let mut notes = self.notes.iter().map(String::as_str).chain(emulated);
        notes.try_for_each(|note| paragraph(out, &format!("Note: {note}")))
    }
}
