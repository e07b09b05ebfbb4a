//! What a system on trial must pass, cheapest first.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use takt_model::finding::Finding;
use takt_model::plan::{GateSettings, Guest, Plan};
use takt_model::run::{Method, Tool};
use takt_model::trial::Generation;
use takt_report::{Criteria, Purpose, Report, Verdict};
use takt_sys::space::Reserve;
use takt_sys::warning::warn;
use takt_sys::{Machine, nixos, wait};

use super::checks::run_checks;
use super::{Actions, Judgement, probation};
use crate::audit::scope::Scope;
use crate::audit::{self, Audit};
use crate::guest::{client, unit_name};
use crate::{bench, tune};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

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

    fn has_probation(&self) -> bool {
        !probation::declared_in(self.plan).is_empty()
    }

    fn watch_probation(&self) -> Result<()> {
        probation::watch(self.machine, self.plan, &probation::declared_in(self.plan))
    }

    fn hold_guests(&self) -> Result<()> {
        let restart =
            |name: &String| nixos::systemctl(&["try-restart", "--no-block", &unit_name(name)]);
        self.plan.guests.keys().try_for_each(restart)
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

fn subject(name: &str, method: &Method) -> String {
    match method.tool {
        Tool::Ethercat => format!("{name}'s bus"),
        _ => name.into(),
    }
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
        wait::retry(timeout, RETRY_PAUSE, || run_checks(&settings.checks))?;
        report_progress("waiting for the guests");
        let boots = wait::retry(timeout, RETRY_PAUSE, || {
            audit::ordinary::ensure_required_run(machine, plan)?;
            self.guest_boot_ids()
        })?;
        self.audit()?;

        for (name, guest) in &plan.guests {
            for method in bench::trial_methods(guest, settings.duration_s) {
                let subject = subject(name, &method);
                report_progress(&format!("measuring {subject} for {} s", method.duration_s));
                self.measure(name, method, judgement)?;
            }
        }

        // The load may have broken what held before it.
        ensure!(
            self.guest_boot_ids()? == boots,
            "a guest restarted during the trial"
        );
        self.audit()?;
        wait::retry(timeout, RETRY_PAUSE, || run_checks(&settings.checks))?;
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

    fn measure(&self, name: &str, method: Method, judgement: &mut Judgement) -> Result<()> {
        let Self {
            machine,
            plan,
            settings,
        } = self;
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
            "the benchmark of {} did not pass: {}",
            subject(name, &method),
            report.reasons.join("; ")
        );
        Ok(())
    }
}
