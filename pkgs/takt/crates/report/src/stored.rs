//! Holds a stored run's raw output against its method and against what the host saw.

use takt_model::day;
use takt_model::measurement::Measurement;
use takt_model::run::{Method, Run, Tool, VcpuRun};

use crate::figures::excerpt;
use crate::logs::live::is_cyclictest_status;
use crate::logs::{self, Hints, Unit};
use crate::{Vcpu, exchanges};

/// The guest agent leaves `latency -B` alone.
const BUCKET_NS: u32 = 1000;
/// How far the host's and the guest's clocks may drift apart, as a share of the duration.
const CLOCK_DRIFT: f64 = 0.001;
/// Ample for starting the tool, its warm-up and the transfer of its output.
const OVERHEAD_S: f64 = 10.0;
/// The same for each further slice, which oslat starts with a second of warm-up.
const SLICE_OVERHEAD_S: f64 = 3.0;
/// How late a tool's report may be.
const REPORT_SLACK_S: f64 = 3.0;

/// A reason not to pass a run, which only the host knows of.
pub(crate) enum Doubt {
    /// It was emulated or untuned. The figures are true all the same.
    Machine(String),
    /// The figures may be wrong.
    Record(String),
}

/// The doubts of the result are all about the record.
pub(crate) fn measure(run: &Run) -> (Measurement, Vec<Vcpu>) {
    let has_tool = |vcpu: &&VcpuRun| !vcpu.command.is_empty();
    let is_shared = run.method.tool == Tool::Timerlat && run.vcpus.len() > 1;
    let tools = run.vcpus.iter().filter(|vcpu| !is_shared || has_tool(vcpu));
    let is_exchange = run.method.tool.times_round_trips();
    let each: Vec<_> = if is_exchange {
        vec![exchanges::measure(run)]
    } else {
        let each = tools.map(|vcpu| measure_tool(run, vcpu, is_shared));
        each.collect()
    };
    let max_us_of = |index: usize, vcpu: &VcpuRun| {
        if run.bus.is_some() {
            return each[0].max_us.filter(|_| index + 1 == run.vcpus.len());
        }
        if is_exchange {
            // The host cannot tell which of several answered.
            return each[0].max_us.filter(|_| run.vcpus.len() == 1);
        }
        if !is_shared {
            return each[index].max_us;
        }
        let name = format!("CPU {}", vcpu.vcpu);
        let threads = &each.first()?.threads;
        threads.iter().find(|it| it.name == name)?.max_us
    };
    let vcpus = run.vcpus.iter().enumerate().map(|(index, vcpu)| Vcpu {
        vcpu: vcpu.vcpu,
        host_cpu: vcpu.host_cpu,
        max_us: max_us_of(index, vcpu),
        disturbances: vcpu.disturbances,
        interrupts: (vcpu.interrupts.as_ref())
            .map(|counts| counts.values().copied().fold(0, u64::saturating_add)),
    });
    let vcpus = vcpus.collect();
    let mut merged = Measurement::merge(each).unwrap_or_default();
    merged.tool = run.method.tool.name();

    if let (Tool::Latency, Some(gravity)) = (run.method.tool, &run.environment.timer_gravity) {
        merged.note(format!(
            "timers fired early by their gravity, {}",
            excerpt(gravity)
        ));
    }
    if let slices @ 2.. = run.method.slices_s().len() {
        merged.note(format!(
            "oslat reports only when it ends, so it was set to run {slices} times; \
             it does not measure for about a second between them"
        ));
    }
    if run.on_host {
        merged.note("this measures the host; a guest adds its own latency");
    }
    (merged, vcpus)
}

pub(crate) fn host_doubts(run: &Run, accept_emulated: bool) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    if run.emulated && !accept_emulated {
        doubts.push(Doubt::Machine(
            "the machine was emulated, so its figures are not latency results".into(),
        ));
    }
    if run.vcpus.is_empty() {
        doubts.push(Doubt::Record("no vCPU was measured".into()));
    } else if lacks_a_vcpu(run) {
        doubts.push(Doubt::Record(
            "it does not hold each of its guest's vCPUs once; give the run as it was stored".into(),
        ));
    }
    let (elapsed_s, duration_s) = (run.elapsed_s, f64::from(run.method.duration_s));
    let period_s = f64::from(run.method.period_us) / 1e6;
    let pauses_s = (run.method.slices_s().len() - 1) as f64 * SLICE_OVERHEAD_S;
    let longest_s = duration_s * (1.0 + CLOCK_DRIFT) + period_s + OVERHEAD_S + pauses_s;
    if let Some(cause) = &run.interruption {
        doubts.push(Doubt::Record(format!(
            "the run is incomplete, as it was interrupted: {}",
            excerpt(cause)
        )));
    } else if run.method.tool.is_exchange() {
        // The host's clock timed each request, so no pause of the guest went unseen.
    } else if !elapsed_s.is_finite() || elapsed_s < duration_s * (1.0 - CLOCK_DRIFT) {
        doubts.push(Doubt::Record(format!(
            "by the host's clock it ran for only {elapsed_s:.1} of {duration_s} s"
        )));
    } else if elapsed_s > longest_s && !run.emulated {
        // A paused guest's clock stands still, so its tool sees nothing.
        doubts.push(Doubt::Record(format!(
            "by the host's clock {duration_s} s took {elapsed_s:.1} s; was the guest paused?"
        )));
    }
    if let unplayed @ [_, ..] = &day::unplayed(&run.day)[..] {
        doubts.push(Doubt::Machine(format!(
            "it was too short for the whole day, and lacks {}",
            excerpt(&unplayed.join(", "))
        )));
    }
    if run.findings.is_empty() {
        doubts.push(Doubt::Record("the run holds no audit".into()));
    }
    let unmet = run.unmet_findings();
    if !unmet.is_empty() {
        doubts.push(Doubt::Machine(format!(
            "the audit did not pass: {}",
            excerpt(&unmet.join(", "))
        )));
    }
    doubts
}

/// A guest is measured on all its vCPUs, in their order. The earliest runs hold no plan.
fn lacks_a_vcpu(run: &Run) -> bool {
    // timerlat prints all into one table, which is held against their number.
    let is_numbered =
        run.method.tool == Tool::Timerlat || (0..).zip(&run.vcpus).all(|(n, it)| it.vcpu == n);
    let host_cpus = run.vcpus.iter().map(|it| it.host_cpu);
    let is_as_planned = run.planned_cpus().is_none_or(|it| it.iter().eq(host_cpus));
    !(run.on_host || is_numbered && is_as_planned)
}

/// The wall clock of a guest can be stepped, so it does not count where the host's clock and the
/// sample count prove the run whole. Any other output is read as it stands.
fn read_stdout(run: &Run, vcpu: &VcpuRun, cpu_count: usize) -> Vec<Measurement> {
    let duration_s = f64::from(run.method.duration_s);
    if run.interruption.is_none() && run.elapsed_s >= duration_s * (1.0 - CLOCK_DRIFT) {
        let slices = read(&vcpu.stdout, run, cpu_count, Some(duration_s));
        let is_whole = |it: &Measurement| it.samples.is_some() && it.doubts.is_empty();
        if slices.iter().all(is_whole) {
            return slices;
        }
    }
    read(&vcpu.stdout, run, cpu_count, None)
}

fn read(
    text: &str,
    run: &Run,
    cpu_count: usize,
    confirmed_duration_s: Option<f64>,
) -> Vec<Measurement> {
    let method = &run.method;
    let hints = Hints {
        unit: Some(Unit::Us),
        period_us: Some(f64::from(method.period_us)),
        bucket_ns: Some(BUCKET_NS),
        bucket_count: Some(method.histogram_us().into()),
        threads: Some(cpu_count),
        confirmed_duration_s,
        other_logs: run.vcpus.len().saturating_sub(cpu_count),
    };
    match logs::read(text, &hints) {
        Ok(runs) => runs.into_iter().map(|(_, run)| run).collect(),
        Err(error) => vec![Measurement {
            doubts: vec![error.to_string()],
            ..Measurement::default()
        }],
    }
}

/// One instance of the tool, which measured `vcpu` or, if `is_shared`, all of them.
fn measure_tool(run: &Run, vcpu: &VcpuRun, is_shared: bool) -> Measurement {
    let (method, tool) = (&run.method, run.method.tool.name());
    let is_cut = run.interruption.is_some();
    let cpu_count = if is_shared { run.vcpus.len() } else { 1 };
    let mut slices = read_stdout(run, vcpu, cpu_count);
    let is_as_planned =
        slices.len() == method.slices_s().len() && slices.iter().all(|it| it.tool == tool);
    if is_cut {
        slices.retain(|slice| slice.max_us.is_some() || !slice.breaches.is_empty());
    }
    let mut measured = in_sequence(slices);

    let has_figures = measured.max_us.is_some();
    if !has_figures {
        measured = salvage(vcpu, run, measured);
    } else if !is_cut && !is_as_planned {
        measured.doubt(format!("the output is not that of one {tool} run"));
    } else if !is_cut {
        check_method(&mut measured, method, cpu_count);
    }
    let reported = vcpu.worst_so_far.iter().map(|worst| worst.max_us);
    if let Some(reported_us) = reported.reduce(f64::max) {
        if has_figures && measured.max_us < Some(reported_us) {
            measured.doubt(format!(
                "it reported {reported_us} µs on the way, which its summary lacks"
            ));
        }
        measured.raise_max(reported_us);
    }
    if measured.timeline.points.is_empty() {
        for worst in &vcpu.worst_so_far {
            measured.timeline.record_so_far(worst.at_s, worst.max_us);
        }
    }
    if method.tool == Tool::Latency && logs::reports_mode_switch(&vcpu.stderr) {
        measured.breach("a mode switch ended the run");
    }
    if vcpu.stderr.contains("Could not set CPU affinity") {
        measured.doubt("it could not stay on this CPU, and may have measured another");
    }
    // If a guest's clock stands still while it is paused, its tool sees nothing.
    let longest_s = f64::from(method.report_every_s()) + REPORT_SLACK_S;
    if let Some(silence_s) = vcpu.longest_silence_s.filter(|&it| it > longest_s)
        && !run.emulated
    {
        measured.doubt(format!("it was silent for {silence_s} s; was it paused?"));
    }

    let failure = match vcpu.exit_code {
        None | Some(0) if is_cut => None,
        None => Some("was killed or never ended".into()),
        Some(0) => (!has_figures).then(|| "printed no figures".into()),
        Some(code) => Some(format!("exited with status {code}")),
    };
    let failure = failure.map(|failure| format!("{tool} {failure}{}", last_words(vcpu)));
    measured.doubts.splice(0..0, failure);
    if is_shared {
        return measured;
    }
    let name = format!("{} {}", if run.on_host { "CPU" } else { "vCPU" }, vcpu.vcpu);
    for reason in measured.doubts.iter_mut().chain(&mut measured.breaches) {
        *reason = format!("{name}: {reason}");
    }
    measured.named(name)
}

/// Like threads side by side, but that their durations add up.
fn in_sequence(slices: Vec<Measurement>) -> Measurement {
    let duration_s = slices.iter().map(|slice| slice.duration_s).sum();
    let joined = Measurement::merge(slices);
    joined.map_or_else(Measurement::default, |joined| Measurement {
        duration_s,
        ..joined
    })
}

/// What a tool that never printed its summary had said on the way.
fn salvage(vcpu: &VcpuRun, run: &Run, blank: Measurement) -> Measurement {
    let mut lines = vcpu.stderr.split_inclusive('\n');
    let status = lines.rfind(|line| is_cyclictest_status(line) && line.ends_with('\n'));
    let mut measured = in_sequence(read(status.unwrap_or_default(), run, 1, None));
    measured.absorb(blank);
    // All else that is wrong follows from the failure, and a count of none is not final.
    measured.doubts.clear();
    measured.overruns = measured.overruns.filter(|&overruns| overruns > 0);
    if measured.max_us.is_some() || !vcpu.worst_so_far.is_empty() {
        measured.note("the tool left no summary; these figures are from its last report");
    }
    measured
}

/// stderr without cyclictest's reports, to go behind a failure.
fn last_words(vcpu: &VcpuRun) -> String {
    let is_report = |line: &&str| {
        is_cyclictest_status(line) || line.starts_with("#--") || line.ends_with("current status:")
    };
    let said = vcpu.stderr.lines().filter(|it| !is_report(it));
    match excerpt(&said.flat_map(|line| [line, " "]).collect::<String>()) {
        said if said.is_empty() => said,
        said => format!(": {said}"),
    }
}

fn check_method(measured: &mut Measurement, method: &Method, cpu_count: usize) {
    let duration_s = f64::from(method.duration_s);
    if method.tool != Tool::Oslat {
        check_samples(measured, method, cpu_count);
    } else if measured.duration_s < Some(duration_s * (1.0 - CLOCK_DRIFT)) {
        let ran_s = measured.duration_s.unwrap_or(0.0);
        measured.doubt(format!("it polled for only {ran_s} of {duration_s} s"));
    }
    if measured.doubts.is_empty() {
        measured.duration_s = Some(duration_s);
    }
}

fn check_samples(measured: &mut Measurement, method: &Method, cpu_count: usize) {
    let (duration_s, period_us) = (f64::from(method.duration_s), f64::from(method.period_us));
    if measured.period_us != Some(period_us) {
        measured.doubt(format!(
            "the output does not show the period of {period_us} µs"
        ));
    }
    let rate_hz = cpu_count as f64 * 1e6 / period_us;
    // The tool's own start comes out of its time.
    let start_s = (duration_s / 4.0).min(1.0);
    let least = (((duration_s - start_s) * rate_hz) as u64).max(1);
    let most = ((duration_s * (1.0 + CLOCK_DRIFT) + 2.0) * rate_hz).ceil() as u64;
    let Some(samples) = measured.samples else {
        return measured.doubt("the output states no sample count");
    };
    if samples.saturating_add(measured.overruns.unwrap_or(0)) < least {
        measured.doubt(format!(
            "only {samples} samples; {duration_s} s at {period_us} µs give at least {least}"
        ));
    } else if samples > most {
        measured.doubt(format!(
            "{samples} samples are too many for {duration_s} s at {period_us} µs"
        ));
    }
}
