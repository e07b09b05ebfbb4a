//! What a system on trial must pass, cheapest first.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use takt_model::finding::Finding;
use takt_model::plan::{GateSettings, Guest, Plan};
use takt_model::trial::Generation;
use takt_report::{Criteria, Purpose, Report, Verdict};
use takt_sys::space::Reserve;
use takt_sys::warning::warn;
use takt_sys::{Machine, files, nixos, wait};

use super::{Actions, Judgement};
use crate::audit::scope::Scope;
use crate::audit::{self, Audit};
use crate::guest::client;
use crate::{bench, tune};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);
const QUOTED_CHARS: usize = 300;

/// The gate's actions on the live machine.
pub struct LiveActions<'a> {
    pub machine: &'a Machine,
    pub plan: &'a Plan,
    pub settings: &'a GateSettings,
}

impl Actions for LiveActions<'_> {
    fn judge(&self, report_progress: &dyn Fn(&str)) -> Judgement {
        let mut judgement = Judgement::default();
        if let Err(error) = self.examine(&mut judgement, report_progress) {
            judgement.reasons.push(format!("{error:#}"));
        }
        judgement
    }

    fn make_default(&self, generation: &Generation) -> Result<()> {
        nixos::make_default(&self.plan.programs.nix_env, generation)
    }

    fn reboot(&self) -> Result<()> {
        nixos::reboot()
    }
}

fn ensure_acceptable(findings: &[Finding]) -> Result<()> {
    let faults = findings.iter().filter(|finding| !finding.is_acceptable());
    let faults: Vec<_> = faults.map(Finding::to_string).collect();
    ensure!(faults.is_empty(), "the audit failed: {}", faults.join("; "));
    Ok(())
}

impl LiveActions<'_> {
    fn examine(&self, judgement: &mut Judgement, report_progress: &dyn Fn(&str)) -> Result<()> {
        let Self {
            machine,
            plan,
            settings,
        } = self;
        let timeout = Duration::from_secs(settings.start_timeout_s.into());
        // What is wrong with these will not mend while a guest boots.
        ensure_acceptable(&audit::boot::settled(machine, plan))?;

        report_progress("running the checks");
        wait::retry(timeout, RETRY_PAUSE, || self.run_checks())?;
        report_progress("waiting for the guests");
        let boots = wait::retry(timeout, RETRY_PAUSE, || self.guest_boot_ids())?;
        self.audit()?;

        for name in plan.guests.keys() {
            report_progress(&format!("measuring {name} for {} s", settings.duration_s));
            self.measure(name, judgement)?;
        }

        // The load may have broken what held before it.
        ensure!(
            self.guest_boot_ids()? == boots,
            "a guest restarted during the trial"
        );
        self.audit()?;
        wait::retry(timeout, RETRY_PAUSE, || self.run_checks())?;
        ensure!(
            machine.link_target("/run/current-system") == machine.link_target("/run/booted-system"),
            "another system was activated during the trial"
        );
        Ok(())
    }

    fn audit(&self) -> Result<()> {
        // Some network drivers spread their interrupts when a link comes up. A release
        // moves them too, so the trial sees what control services will get.
        tune::placement::clear_isolated_cpus(self.machine, self.plan);
        ensure_acceptable(&Audit::of_timing(self.machine, self.plan))
    }

    fn guest_boot_ids(&self) -> Result<Vec<Option<String>>> {
        let ask = |(name, guest): (&String, &Guest)| {
            let status = client::status(guest).with_context(|| {
                let findings =
                    audit::guest::observe(self.machine, self.plan, name, guest, Scope::WHOLE);
                match findings.first().filter(|running| !running.is_acceptable()) {
                    Some(running) => format!("guest {name} never answered ({running})"),
                    None => format!("guest {name} never answered"),
                }
            })?;
            Ok(status.boot_id)
        };
        self.plan.guests.iter().map(ask).collect()
    }

    fn measure(&self, name: &str, judgement: &mut Judgement) -> Result<()> {
        let Self {
            machine,
            plan,
            settings,
        } = self;
        let method = bench::method_for(plan.guest(name)?, settings.duration_s);
        let run = bench::measure(machine, plan, name, method, &settings.loads, |_| Ok(()))?;
        let path = takt_sys::runs::unused_path(Path::new(takt_sys::paths::RUNS_FOLDER), &run);
        match Reserve::for_records(machine).spend_on(|| takt_sys::runs::store(&path, &run)) {
            Ok(()) => judgement.runs.push(path),
            // The run is judged all the same, and only its verdict must be stored.
            Err(error) => warn(error),
        }

        let accept_emulated = settings.accept_emulated;
        let criteria = Criteria::for_run(&run, Purpose::Gate { accept_emulated })?;
        let report = Report::of_run(&run, &criteria);
        ensure!(
            report.verdict == Verdict::Pass,
            "the benchmark of {name} did not pass: {}",
            report.reasons.join("; ")
        );
        Ok(())
    }

    fn run_checks(&self) -> Result<()> {
        self.settings.checks.iter().try_for_each(|(name, words)| {
            run_check(words, CHECK_TIMEOUT).with_context(|| format!("the check {name:?} failed"))
        })
    }
}

/// Its error quotes the last line that the command printed.
pub fn run_check(words: &[String], timeout: Duration) -> Result<()> {
    let (program, arguments) = words.split_first().context("it has no command")?;
    // A file, because a child that the command leaves behind would hold a pipe open.
    let output = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(output.as_file().try_clone()?)
        .stderr(output.as_file().try_clone()?)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if started.elapsed() > timeout {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            bail!("it did not end within {} s", timeout.as_secs());
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    let printed = files::read_text(output.path(), 1 << 20).unwrap_or_default();
    let last_line = printed
        .trim_end()
        .lines()
        .last()
        .unwrap_or("it printed nothing");
    let quote: String = last_line.chars().take(QUOTED_CHARS).collect();
    ensure!(status.success(), "{quote} ({status})");
    Ok(())
}
