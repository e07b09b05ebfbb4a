//! Whether what was measured lets a board meet a limit.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use takt_model::text::printable;
use takt_model::verdict::Verdict;
use takt_model::versioned::Versioned;
use takt_report::table::{Style, Table};

use super::samples::CpuNoise;

/// hwlat samples a quarter of a run, and osnoise half. Much less means that it did not run.
const MIN_SAMPLED_SHARE: f64 = 0.125;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Measured {
    pub duration_s: f64,
    pub emulated: Option<bool>,
    /// Only Intel's processors do.
    pub has_smi_counter: bool,
    /// Why the run ended early.
    pub interruption: Option<String>,
    /// The first line from a tracer that was no sample.
    pub anomaly: Option<String>,
    pub cpus: Vec<CpuNoise>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Qualification {
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    pub max_latency_us: f64,
    #[serde(flatten)]
    pub measured: Measured,
}

impl Versioned for Qualification {
    const FORMAT: &'static str = "takt-qualification";
    const VERSION: u64 = 1;
}

impl CpuNoise {
    fn stall_us(&self) -> u64 {
        self.hwlat_max_us.max(self.osnoise_hardware_max_us)
    }
}

/// The tracers round down to whole microseconds.
fn exceeds(gap_us: u64, limit_us: f64) -> bool {
    gap_us as f64 + 1.0 > limit_us
}

impl Measured {
    fn doubts(&self, limit_us: f64, min_duration: Duration) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.emulated != Some(false) {
            doubts.push(
                "EMULATED, or not known to be real: the figures say nothing about a board".into(),
            );
        }
        doubts.extend(
            self.interruption
                .iter()
                .map(|why| format!("interrupted: {why}")),
        );
        doubts.extend(
            self.anomaly
                .iter()
                .map(|line| format!("a tracer said: {line}")),
        );
        if self.duration_s < min_duration.as_secs_f64() {
            let needed = humantime::format_duration(min_duration);
            doubts.push(format!(
                "too short: it ran for {:.0} s, and {needed} is required",
                self.duration_s
            ));
        }
        for noise in &self.cpus {
            let cpu = noise.cpu;
            for (tracer, sampled_s) in [
                ("hwlat", noise.hwlat_sampled_s),
                ("osnoise", noise.osnoise_sampled_s),
            ] {
                if sampled_s <= self.duration_s * MIN_SAMPLED_SHARE {
                    doubts.push(format!(
                        "{tracer} sampled CPU {cpu} for only {sampled_s:.1} s"
                    ));
                }
            }
            if noise.isolated
                && exceeds(noise.osnoise_max_us, limit_us)
                && !exceeds(noise.stall_us(), limit_us)
            {
                doubts.push(format!(
                    "isolated CPU {cpu} lost {} µs at once, to Linux or to the board; run 'takt audit' and 'takt irqs'",
                    noise.osnoise_max_us
                ));
            }
        }
        let smis: Option<Vec<u64>> = self.cpus.iter().map(|it| it.smis).collect();
        match smis.and_then(|counts| counts.into_iter().max()) {
            Some(count @ 1..) => doubts.push(format!(
                "the firmware took {count} SMI(s), and a long one can fall between the samples; turn off \
                 legacy USB support, and the firmware's own power and error monitoring"
            )),
            None if self.has_smi_counter => {
                doubts.push("the SMI counter cannot be read; run 'modprobe msr'".into());
            }
            _ => {}
        }
        doubts
    }

    pub(crate) fn judge(self, limit_us: f64, min_duration: Duration) -> Qualification {
        let stalled = self
            .cpus
            .iter()
            .filter(|it| exceeds(it.stall_us(), limit_us));
        let mut reasons: Vec<_> = stalled
            .map(|it| {
                let (cpu, stall_us) = (it.cpu, it.stall_us());
                format!("hardware or firmware stalled CPU {cpu} for {stall_us} µs, which is not under the limit of {limit_us} µs")
            })
            .collect();
        let doubts = self.doubts(limit_us, min_duration);
        let verdict = match (reasons.len(), doubts.len()) {
            (0, 0) => Verdict::Pass,
            (0, _) => Verdict::Inconclusive,
            _ => Verdict::Fail,
        };
        reasons.extend(doubts);
        Qualification {
            verdict,
            reasons,
            max_latency_us: limit_us,
            measured: self,
        }
    }
}

impl fmt::Display for Qualification {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::of_words(
            "",
            &[
                "CPU",
                "Isolated",
                "hwlat max",
                "sampled",
                "osnoise max",
                "sampled",
                "SMIs",
            ],
        );
        let uncounted = if self.measured.has_smi_counter {
            "unknown"
        } else {
            "no counter"
        };
        for noise in &self.measured.cpus {
            table.add([
                noise.cpu.to_string(),
                if noise.isolated { "yes" } else { "no" }.into(),
                format!("{} µs", noise.hwlat_max_us),
                format!("{:.1} s", noise.hwlat_sampled_s),
                format!("{} µs", noise.osnoise_max_us),
                format!("{:.1} s", noise.osnoise_sampled_s),
                noise.smis.map_or(uncounted.into(), |it| it.to_string()),
            ]);
        }
        table.write(out, Style::Terminal)?;
        if self.measured.cpus.iter().any(|it| !it.isolated) {
            writeln!(
                out,
                "On a CPU that is not isolated, Linux's own noise does not count against the board."
            )?;
        }
        let limit_us = self.max_latency_us;
        match self.verdict {
            Verdict::Pass => writeln!(
                out,
                "\nVerdict: PASS. Nothing seen keeps this board from {limit_us} µs. 'takt bench' shows whether a guest meets it."
            ),
            Verdict::Fail => writeln!(
                out,
                "\nVerdict: FAIL. As it is set up, this machine cannot meet {limit_us} µs."
            ),
            Verdict::Inconclusive | Verdict::Unplugged => writeln!(out, "\nVerdict: INCONCLUSIVE."),
        }?;
        (self.reasons.iter()).try_for_each(|reason| writeln!(out, "- {}", printable(reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(change: fn(&mut Measured)) -> Qualification {
        let quiet = |cpu| CpuNoise {
            cpu,
            isolated: true,
            hwlat_sampled_s: 150.0,
            hwlat_max_us: 49,
            osnoise_sampled_s: 300.0,
            osnoise_max_us: 49,
            osnoise_hardware_max_us: 49,
            smis: Some(0),
        };
        let mut measured = Measured {
            duration_s: 600.0,
            emulated: Some(false),
            has_smi_counter: true,
            interruption: None,
            anomaly: None,
            cpus: vec![quiet(2), quiet(3)],
        };
        change(&mut measured);
        measured.judge(50.0, Duration::from_secs(600))
    }

    #[test]
    fn a_quiet_board_passes_also_untuned_or_without_an_smi_counter() {
        let changes: [fn(&mut Measured); 3] = [
            |_| {},
            |it| (it.cpus[1].isolated, it.cpus[1].osnoise_max_us) = (false, 4000),
            |it| (it.has_smi_counter, it.cpus[0].smis, it.cpus[1].smis) = (false, None, None),
        ];
        for change in changes {
            let outcome = judged(change);
            assert_eq!((outcome.verdict, outcome.reasons), (Verdict::Pass, vec![]));
        }
    }

    #[test]
    fn each_flaw_alone_keeps_it_from_passing_and_is_named() {
        use Verdict::{Fail, Inconclusive};
        let flaws: [(fn(&mut Measured), _, _); 12] = [
            (|it| it.cpus[1].hwlat_max_us = 50, Fail, "CPU 3 for 50 µs"),
            (
                |it| it.cpus[0].osnoise_hardware_max_us = 70,
                Fail,
                "CPU 2 for 70 µs",
            ),
            (
                |it| it.cpus[1].osnoise_max_us = 60,
                Inconclusive,
                "CPU 3 lost 60 µs",
            ),
            (|it| it.cpus[1].smis = Some(2), Inconclusive, "2 SMI"),
            (|it| it.cpus[1].smis = None, Inconclusive, "modprobe msr"),
            (
                |it| it.cpus[1].hwlat_sampled_s = 0.0,
                Inconclusive,
                "hwlat sampled CPU 3",
            ),
            (
                |it| it.cpus[0].osnoise_sampled_s = 9.0,
                Inconclusive,
                "osnoise sampled CPU 2",
            ),
            (|it| it.emulated = Some(true), Inconclusive, "EMULATED"),
            (
                |it| it.emulated = None,
                Inconclusive,
                "not known to be real",
            ),
            (|it| it.duration_s = 599.0, Inconclusive, "too short"),
            (
                |it| it.interruption = Some("a signal".into()),
                Inconclusive,
                "a signal",
            ),
            (|it| it.anomaly = Some("LOST".into()), Inconclusive, "LOST"),
        ];
        for (flaw, verdict, words) in flaws {
            let outcome = judged(flaw);
            assert_eq!(
                (outcome.verdict, outcome.reasons.len()),
                (verdict, 1),
                "{words}"
            );
            assert!(outcome.to_string().contains(words), "{outcome}");
        }
    }
}
