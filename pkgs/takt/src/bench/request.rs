//! What a user asks of `takt bench`, and the method that follows from it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use takt_model::cpu_set::CpuSet;
use takt_model::load::Load;
use takt_model::plan::Plan;
use takt_model::run::{Method, Output, Run, Tool};

use super::target;
use crate::bench::target::Target;
use crate::bench::{THESIS_PRIORITY, exchange};

/// A servo's frame.
const COMMAND_PERIOD_US: u32 = 20_000;

/// The controller's cycle of 1 ms, 2.4 ms for six pulses on an I2C bus of 100 kHz, and some slack.
const COMMAND_LIMIT_US: f64 = 5000.0;

const INTERRUPT_PERIOD_US: u32 = 100;

#[derive(Clone, clap::Args)]
pub(crate) struct Request {
    /// The guest [default: the only one]
    guest: Option<String>,
    /// Measure on the host, on the CPUs of GUEST or of all guests
    #[arg(long)]
    host: bool,
    /// With --host: measure on these CPUs, such as 4 or 2-3,5
    #[arg(long, value_name = "LIST", requires = "host", conflicts_with = "guest", value_parser = CpuSet::from_list)]
    cpus: Option<CpuSet>,
    /// The duration, the loads and the shortest run that passes
    #[arg(long, default_value = "thesis")]
    preset: Preset,
    /// [default: latency with Xenomai, else cyclictest]
    #[arg(long)]
    tool: Option<Tool>,
    /// How long to measure, such as 90s or 12h [default: the preset's]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// How many commands or interrupts to send [default: 1000 commands, 100000 interrupts]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// The period [default: the guest's latency.periodUs or ethercat.cycleUs; 20000 for commands, 100 for interrupts]
    #[arg(long, value_name = "N")]
    period_us: Option<u32>,
    /// The measuring thread's FIFO priority [default: 99; less for oslat; 0 for a bus that is polled]
    #[arg(long, value_name = "N")]
    priority: Option<u8>,
    /// Where the histogram of cyclictest or latency ends [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=i64::from(Output::MAX_HISTOGRAM_US)))]
    histogram_us: Option<u32>,
    #[arg(long, value_delimiter = ',', help = format!("Loads, parted by commas: {} [default: the preset's]", Load::HELP))]
    load: Vec<Load>,
    /// The highest latency that passes [default: the guest's latency.maxUs or ethercat.maxRoundTripUs; 5000 for commands]
    #[arg(long, value_name = "N")]
    max_latency_us: Option<f64>,
    /// The shortest run that passes [default: the preset's]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    min_duration: Option<Duration>,
    /// Where to store the run [default: a new file in /var/lib/takt/runs]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also write the report as one printable page
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,
    /// Measure even beside running control applications, which the benchmark will delay
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Preset {
    /// 10 minutes on an idle host
    Thesis,
    /// 12 hours under all five loads
    Accept,
    /// The same, with a load in the guest and the events of a plant's day
    AcceptDay,
}

impl Preset {
    fn duration(self) -> Duration {
        Duration::from_secs(match self {
            Self::Thesis => 10 * 60,
            Self::Accept | Self::AcceptDay => 12 * 3600,
        })
    }

    fn loads(self) -> Vec<Load> {
        match self {
            Self::Thesis => Vec::new(),
            Self::Accept => Load::ALL.into(),
            Self::AcceptDay => [&Load::ALL[..], &[Load::Guest, Load::Day]].concat(),
        }
    }

    fn is_acceptance(self) -> bool {
        self != Self::Thesis
    }
}

impl Request {
    /// The tool and the count, if the host does the timing.
    pub(crate) fn exchanges(&self) -> Option<(Tool, u64)> {
        let (tool, standard) = (self.tool?, self.tool?.standard_count()?);
        Some((tool, self.count.unwrap_or(standard)))
    }

    fn check_exchanges(&self) -> Result<()> {
        let Some((tool, _)) = self.exchanges() else {
            ensure!(
                self.count.is_none(),
                "--count is for the tools command-to-output and irq-response; give --duration"
            );
            return Ok(());
        };
        let name = tool.name();
        ensure!(
            !self.preset.is_acceptance(),
            "acceptance times wake-ups, which {name} does not; give --count and --load instead of --preset"
        );
        ensure!(!self.host, "{name} needs a guest; leave --host out");
        ensure!(
            self.duration.is_none(),
            "{name} ends after a number of {}; give --count instead of --duration",
            tool.requests()
        );
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        // Only the user knows a peer that may be flooded, so no preset has this load.
        let is_on_a_port = |load: &Load| matches!(load, Load::Nic(_));
        self.check_exchanges()?;
        ensure!(
            self.tool != Some(Tool::Ethercat) || !self.host,
            "the bus is on a guest's card; leave --host out"
        );
        ensure!(
            self.histogram_us.is_none()
                || matches!(self.tool, None | Some(Tool::Cyclictest | Tool::Latency)),
            "only cyclictest and latency take --histogram-us; leave it out"
        );
        ensure!(
            !self.preset.is_acceptance()
                || self.min_duration.is_none() && self.load.iter().all(is_on_a_port),
            "acceptance takes 12 hours under all loads; for your own --min-duration or --load, \
             leave --preset out"
        );
        ensure!(
            !self.preset.is_acceptance() || self.tool != Some(Tool::Oslat),
            "acceptance times wake-ups, which oslat does not; give --duration and --load instead of --preset"
        );
        ensure!(
            !self.preset.is_acceptance() || !self.host,
            "acceptance measures in the guest, which adds its own latency; for the host, give \
             --duration and --load instead of --preset"
        );
        ensure!(
            self.html.is_none() || self.html != self.out,
            "the page would replace the run; give --html and --out different names"
        );
        ensure!(
            self.tool != Some(Tool::Oslat) || self.period_us.is_none(),
            "oslat polls and has no period; leave --period-us out"
        );
        ensure!(
            self.max_latency_us
                .is_none_or(|us| us.is_finite() && us > 0.0),
            "give --max-latency-us a positive number, such as 50 or 17.5"
        );
        Ok(())
    }

    pub(crate) fn target(&self, plan: &Plan) -> Result<Target> {
        match (&self.guest, self.host) {
            (Some(name), true) => Target::on_host(plan, Some(plan.guest(name)?.cpus.clone())),
            (None, true) => Target::on_host(plan, self.cpus.clone()),
            (Some(name), false) => Ok(Target::Guest(name.clone())),
            (None, false) => target::only_guest(plan).map(Target::Guest),
        }
    }

    /// The part of an acceptance that is on the bus, if this is one and does not say so itself.
    pub(crate) fn bus_first(&self, plan: &Plan, target: &Target) -> Option<Self> {
        let mut buses = target
            .guests(plan)
            .into_iter()
            .flat_map(|(_, it)| it.ethercat);
        let is_due = self.preset.is_acceptance()
            && self.tool != Some(Tool::Ethercat)
            && buses.any(|it| it.is_gated());
        is_due.then(|| Self {
            tool: Some(Tool::Ethercat),
            period_us: None,
            priority: self
                .priority
                .filter(|_| target.guests(plan).iter().all(|it| !it.1.polling)),
            histogram_us: None,
            max_latency_us: None,
            out: None,
            ..self.clone()
        })
    }

    pub(crate) fn method(&self, plan: &Plan, target: &Target) -> Result<Method> {
        if let Some((tool, count)) = self.exchanges() {
            let period_us = self.period_us.unwrap_or(match tool {
                Tool::CommandToOutput => COMMAND_PERIOD_US,
                _ => INTERRUPT_PERIOD_US,
            });
            let priority = self.priority.unwrap_or(THESIS_PRIORITY);
            return exchange::method(tool, count, period_us, priority);
        }
        let duration = self.duration.unwrap_or(self.preset.duration());
        let duration_s = duration.as_secs().try_into().unwrap_or(u32::MAX);
        let method = target.method(plan, self.tool, duration_s)?;
        let declared = target.latency_for(plan, method.tool)?;
        let is_eased = self.period_us > Some(declared.period_us)
            || self.max_latency_us > Some(declared.max_us);
        ensure!(
            !self.preset.is_acceptance() || !is_eased,
            "acceptance holds to the declared limit of {} µs every {} µs, or to less; change \
             them in the guest's declaration, or leave --preset out",
            declared.max_us,
            declared.period_us
        );
        let waits_otherwise = (self.priority).is_some_and(|it| (it == 0) != (method.priority == 0));
        ensure!(
            !self.preset.is_acceptance() || !waits_otherwise,
            "acceptance polls the bus exactly if the guest is declared to; leave --priority out"
        );
        Ok(Method {
            period_us: self.period_us.unwrap_or(method.period_us),
            priority: self.priority.unwrap_or(method.priority),
            output: self.histogram_us.map(|histogram_us| Output {
                histogram_us,
                report_every_s: method.report_every_s(),
            }),
            ..method
        })
    }

    pub(crate) fn loads(&self) -> Vec<Load> {
        Load::sorted(self.preset.loads().into_iter().chain(self.load.clone()))
    }

    /// Notes in `run` what it has to meet.
    pub(crate) fn set_criteria(&self, run: &mut Run) {
        // The loads tell the two apart, and an older takt keeps a run of this name from being pruned.
        run.preset = self.preset.is_acceptance().then(|| "accept".into());
        run.max_latency_us = self.max_latency_us.unwrap_or(match run.method.tool {
            Tool::CommandToOutput => COMMAND_LIMIT_US,
            _ => run.max_latency_us,
        });
        let min_duration = self.min_duration.unwrap_or(match self.exchanges() {
            Some(_) => Duration::ZERO,
            None => self.preset.duration(),
        });
        run.min_duration_s = Some(min_duration.as_secs_f64());
    }
}
