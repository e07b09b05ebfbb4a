//! The tables of the pages.

use serde_json::Value;
use takt_model::finding::Status;
use takt_model::run::{Run, VcpuRun};

use crate::bus::Bus;
use crate::compare::Comparison;
use crate::figures::{duration, excerpt, grouped, latency, number, stated};
use crate::table::{Table, Tone};
use crate::{Report, Source, day};

/// A damaged log can name any number of threads.
const MAX_THREAD_ROWS: usize = 1024;

type Outcome = (Tone, &'static str);
const MET: Outcome = (Tone::Good, "met");
const BREACHED: Outcome = (Tone::Bad, "breached");
const UNPROVEN: Outcome = (Tone::Doubtful, "unproven");
const NOT_MET: Outcome = (Tone::Doubtful, "not met");
const NOT_JUDGED: Outcome = (Tone::Plain, "not judged");

fn met_if(is_proven: bool) -> Outcome {
    if is_proven { MET } else { UNPROVEN }
}

pub(crate) fn cpu_name(run: &Run, vcpu: &VcpuRun) -> String {
    format!("{} {}", if run.on_host { "CPU" } else { "vCPU" }, vcpu.vcpu)
}

pub(super) fn criteria(report: &Report, run: Option<&Run>) -> Table {
    let mut table = Table::of_words("criteria", &["Criterion", "Required", "Found", "Result"]);
    let mut add = |name: &str, required: &str, found: &str, (tone, result): Outcome| {
        table.add_toned(tone, [name, required, found, result]);
    };
    // Figures of a cut, damaged or emulated run can show a breach, but not its absence.
    let is_whole = report.record_doubts.is_empty();
    let is_sound = is_whole && report.emulated != Some(true);
    let (limit_us, ceiling_us) = (report.max_latency_us, report.measurement.max_ceiling_us());
    let worst = match (report.max_us, ceiling_us) {
        (None, Some(_)) => format!("under {}", latency(ceiling_us)),
        (max_us, _) => latency(max_us),
    };
    let outcome = match report.max_us {
        Some(max_us) if max_us > limit_us => BREACHED,
        _ => met_if(is_sound && ceiling_us.is_some_and(|us| us <= limit_us)),
    };
    add(
        "Worst latency",
        &format!("at most {}", latency(Some(limit_us))),
        &worst,
        outcome,
    );

    let breaches = &report.measurement.breaches;
    for (name, word, count) in [
        ("Overruns", "overrun", report.overruns),
        ("Mode switches", "mode switch", report.mode_switches),
    ] {
        let is_proven = breaches.iter().any(|breach| breach.contains(word));
        match count {
            Some(count @ 1..) => add(name, "none", &grouped(count), BREACHED),
            _ if is_proven => add(name, "none", "at least 1", BREACHED),
            Some(0) => add(name, "none", "0", met_if(is_sound)),
            None => add(name, "none", "not counted", NOT_JUDGED),
        }
    }
    if let Some(lost) = report.lost {
        let outcome = if lost > 0 { BREACHED } else { met_if(is_sound) };
        add("Lost", "none", &grouped(lost), outcome);
    }
    for it in report.bus.iter().flat_map(Bus::criteria) {
        let outcome = it.breach.map_or(met_if(is_sound), |_| BREACHED);
        add(it.name, &it.required, &it.found, outcome);
    }
    let min_samples = report.measurement.min_samples;
    if let Some(least) = min_samples {
        let sent = [report.samples, report.lost].into_iter().flatten();
        let sent = sent.fold(0, u64::saturating_add);
        let outcome = if sent < least { NOT_MET } else { MET };
        let needed = format!("at least {}", grouped(least));
        add("Sent", &needed, &grouped(sent), outcome);
    }
    let needed = format!("at least {}", duration(report.min_duration_s));
    let outcome = match report.duration_s {
        Some(duration_s) if duration_s < report.min_duration_s => NOT_MET,
        stated => met_if(stated.is_some() || report.min_duration_s == 0.0),
    };
    if min_samples.is_none() || report.min_duration_s > 0.0 {
        let ran = stated(report.duration_s, duration);
        add("Duration", &needed, &ran, outcome);
    }

    let found = if is_whole {
        "its parts agree"
    } else {
        "see the reasons above"
    };
    add("Record", "complete and consistent", found, met_if(is_whole));
    let Some(run) = run else {
        add(
            "Machine",
            "real hardware, audit passed",
            "a log does not say",
            NOT_JUDGED,
        );
        return table;
    };
    let (machine, outcome) = if run.emulated {
        ("emulated", NOT_MET)
    } else {
        ("real hardware", MET)
    };
    add("Machine", "real hardware", machine, outcome);
    let (unmet, all) = (run.unmet_findings().len(), run.findings.len());
    let found = format!("{unmet} of {all} open");
    add(
        "Audit",
        "no finding open",
        &found,
        if unmet > 0 { NOT_MET } else { met_if(all > 0) },
    );
    table
}

pub(super) fn statistics(report: &Report, run: Option<&Run>) -> Vec<Table> {
    let columns = [
        "Latency",
        "Min, µs",
        "Avg, µs",
        "Max, µs",
        "Samples",
        "Overruns",
        "Mode switches",
    ];
    let mut summary = Table::of_figures("summary", &columns);
    let latencies = [report.min_us, report.avg_us, report.max_us].map(number);
    let counts =
        [report.samples, report.overruns, report.mode_switches].map(|count| stated(count, grouped));
    summary.add(
        ["Whole run".into()]
            .into_iter()
            .chain(latencies)
            .chain(counts),
    );

    let mut tables = vec![
        summary,
        spreads(report),
        percentiles(report),
        threads(report),
    ];
    tables.extend(
        report
            .setting
            .as_ref()
            .map(|setting| setting.disturbances()),
    );
    tables.extend(run.map(interrupts));
    tables.extend(run.map(|run| day::table(&run.day)));
    tables
}

fn spreads(report: &Report) -> Table {
    let columns = [
        "Parameter",
        "Samples",
        "Average, µs",
        "Std dev, µs",
        "Computed from",
    ];
    let mut table = Table::of_figures("spreads", &columns);
    // The mean of buckets is too low, and would stand beside the tool's own for the same samples.
    for (name, spread, own_mean_us) in [
        ("min: each second's best", report.statistics.min, None),
        ("avg: all samples", report.statistics.avg, report.avg_us),
        ("max: each second's worst", report.statistics.max, None),
    ] {
        let Some(spread) = spread else { continue };
        let basis = match (spread.from_buckets, own_mean_us) {
            (true, None) => "buckets, rounded down",
            (true, Some(_)) => "the tool's mean, and buckets",
            (false, _) => "exact figures",
        };
        let (mean, deviation) = (
            format!("{:.3}", own_mean_us.unwrap_or(spread.mean_us)),
            format!("{:.3}", spread.std_dev_us),
        );
        table.add([name, &grouped(spread.samples), &mean, &deviation, basis]);
    }
    table
}

fn percentiles(report: &Report) -> Table {
    let percentiles = || report.percentiles.iter();
    let mut table = Table::of_figures("percentiles", &["Share of the samples"]);
    table
        .columns
        .extend(percentiles().map(|p| format!("{}%", p.percent)));
    if !report.percentiles.is_empty() {
        let bounds = percentiles().map(|p| p.at_most_us.to_string());
        table.add(["At most, µs".into()].into_iter().chain(bounds));
    }
    table
}

fn threads(report: &Report) -> Table {
    let mut table = Table::of_figures(
        "threads",
        &["Measured on", "Min, µs", "Avg, µs", "Max, µs", "Samples"],
    );
    for thread in report.threads.iter().take(MAX_THREAD_ROWS) {
        let [min, avg, max] = [thread.min_us, thread.avg_us, thread.max_us].map(number);
        table.add([
            thread.name.clone(),
            min,
            avg,
            max,
            stated(thread.samples, grouped),
        ]);
    }
    if table.rows.len() == 1 {
        // It would repeat the summary.
        table.rows.clear();
    }
    table
}

fn interrupts(run: &Run) -> Table {
    let mut table = Table::of_words(
        "interrupts",
        &["Host CPU", "Its interrupts, by row of /proc/interrupts"],
    );
    for vcpu in &run.vcpus {
        let mut sources: Vec<_> = vcpu.interrupts.iter().flatten().collect();
        sources.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let each = sources
            .iter()
            .map(|(source, count)| format!("{} × {source}", grouped(**count)));
        if !sources.is_empty() {
            table.add([
                vcpu.host_cpu.to_string(),
                each.collect::<Vec<_>>().join("; "),
            ]);
        }
    }
    table
}

/// The findings that did not pass come first.
pub(super) fn audit(run: Option<&Run>) -> Table {
    let mut table = Table::of_words("audit", &["Check", "Expected", "Found", "Result"]);
    let mut findings: Vec<_> = run.iter().flat_map(|run| &run.findings).collect();
    findings.sort_by_key(|finding| finding.is_acceptable());
    for finding in findings {
        let (tone, result) = match finding.status {
            Status::Pass => (Tone::Good, "pass"),
            Status::Fail => (Tone::Bad, "fail"),
            Status::Unknown => (Tone::Doubtful, "unknown"),
            Status::NotApplicable => (Tone::Plain, "does not apply"),
        };
        let found = finding.found.clone().unwrap_or("nothing readable".into());
        table.add_toned(tone, [&finding.id, &finding.expected, &found, result]);
    }
    table
}

pub(super) fn configuration(report: &Report, source: &Source, run: Option<&Run>) -> Table {
    let mut table = Table::of_words("configuration", &[""; 0]);
    table.add(["Source", source.file_name()]);
    table.add(["Source SHA-256", &source.sha256]);
    table.add(["Method", &report.method()]);
    let Some(run) = run else {
        for (name, value) in &report.measurement.facts {
            table.add([name, value.as_str()]);
        }
        return table;
    };
    if let Some(preset) = &run.preset {
        table.add(["Preset", preset]);
    }
    table.add(["Time by the host's clock", &duration(run.elapsed_s.round())]);
    let stalls = report.setting.iter().flat_map(|it| it.stalls());
    for (name, value) in stalls.chain(run.environment.facts()) {
        table.add([name, &value]);
    }
    for vcpu in run.vcpus.iter().filter(|vcpu| !vcpu.command.is_empty()) {
        table.add([
            format!("Command on {}", cpu_name(run, vcpu)),
            vcpu.command.join(" "),
        ]);
    }
    table
}

pub(super) fn plan(run: Option<&Run>) -> Table {
    let mut table = Table::of_words("plan", &[""; 0]);
    if let Some(plan) = run.and_then(|run| run.plan.as_ref()) {
        add_leaves(&mut table, "", plan);
    }
    table
}

fn add_leaves(table: &mut Table, path: &str, value: &Value) {
    /// A real plan has some hundred.
    const MAX_ROWS: usize = 10_000;
    let word = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    match value {
        _ if table.rows.len() > MAX_ROWS => {}
        _ if table.rows.len() == MAX_ROWS => table.add(["…", "the rest is left out"]),
        Value::Object(fields) => {
            for (key, field) in fields {
                add_leaves(
                    table,
                    &excerpt(format!("{path}.{key}").trim_start_matches('.')),
                    field,
                );
            }
        }
        Value::Array(items) if items.is_empty() => table.add([path, "none"]),
        Value::Array(items) => {
            table.add([path, &items.iter().map(word).collect::<Vec<_>>().join(" ")])
        }
        leaf => table.add([path, &word(leaf)]),
    }
}

pub(super) fn steps(comparison: &Comparison) -> Table {
    let mut table = Table::of_words("steps", &["Step", "Evidence", "Conclusion"]);
    for step in &comparison.steps {
        let (outcome, tone) = step.conclusion();
        table.add_toned(
            tone,
            [
                &format!("{} → {}", step.from, step.to),
                &step.reason,
                outcome,
            ],
        );
    }
    table
}

pub(super) fn runs(comparison: &Comparison) -> Table {
    let columns = ["Group", "Source", "Method", "Max, µs", "Verdict"];
    let mut table = Table::of_words("runs", &columns);
    for stage in &comparison.stages {
        for run in &stage.runs {
            let (source, report) = (&run.source, &run.report);
            let file = format!("{} (SHA-256 {}…)", source.file, &source.sha256[..12]);
            let loads = report.setting.iter().flat_map(|setting| &setting.loads);
            let method = loads.fold(report.method(), |method, load| {
                format!("{method}, {load} load")
            });
            let cells = [
                &stage.name,
                &file,
                &method,
                &number(report.max_us),
                report.verdict.name(),
            ];
            table.add_toned(report.verdict.into(), cells);
        }
    }
    table
}
