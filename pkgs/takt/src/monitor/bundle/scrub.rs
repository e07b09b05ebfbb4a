//! A snapshot hides the identities that it recognises. A bundle's also hides each free text
//! that it does not recognise.

use std::collections::HashMap;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;
use takt_model::plan::Plan;
use takt_model::versioned;
use takt_sys::recording::{Outcome, Recording};
use takt_sys::{Machine, paths};

use crate::inspect::snapshot::Snapshot;

/// The kernel parameters that bear on real time or on the boot, and can hold nothing else.
const PLAIN_PARAMETERS: &str = "\
    (kvm|kvm_amd|kvm_intel|rcupdate|rcutree|intel_idle|processor|cpuidle|cpufreq)\\.\\w+\
    |(amd|intel)_(iommu|pstate)|iommu|(no)?intremap|audit|clocksource|tsc|efi|idle|irqaffinity\
    |(default_)?hugepagesz|hugepages|transparent_hugepage|isolcpus|nohz|nohz_full|rcu_nocb_poll\
    |rcu_nocbs|skew_tick|nmi_watchdog|nosoftlockup|nosmt|mitigations|nospectre_v2|spectre_v2_user\
    |kfence\\.sample_interval|split_lock_detect|pcie_aspm|preempt|threadirqs\
    |mce|panic|loglevel|lsm|console|quiet|ro|rw\
    |systemd\\.(cpu_affinity|watchdog_sec)|takt\\.stage";
const PLAIN_SYSCTLS: [&str; 3] = ["kernel/osrelease", "kernel/ostype", "kernel/version"];
const PLAIN_FILES: [&str; 4] = [
    "/proc/",
    "/sys/",
    paths::GUEST_EXITS_PREFIX,
    paths::WATCH_RECORD,
];
const WITHHELD_ANSWER: &str = "no answer; the reason is withheld, as it may quote the guest";

pub(super) struct Scrubbed {
    pub text: String,
    pub machine: Machine,
    pub plan: Option<Plan>,
}

struct Scrubber {
    /// A parameter's name, and its value, in which quotes keep spaces. Base64's padding is no value.
    parameter: Regex,
    plain_name: Regex,
    /// Whole parameters that the plan names as takt's own.
    own: Vec<String>,
    /// The same text gets the same number in the plan and on the machine, so the two still compare.
    numbers: HashMap<String, usize>,
}

impl Scrubber {
    fn stand_in(&mut self, text: &str) -> String {
        let next = self.numbers.len() + 1;
        let words: Vec<_> = text.split_whitespace().collect();
        format!(
            "withheld{}",
            self.numbers.entry(words.join(" ")).or_insert(next)
        )
    }

    fn command_line(&mut self, line: &mut String) {
        let parameter = self.parameter.clone();
        let replace = |found: &Captures| {
            let (whole, name) = (&found[0], found.get(1).map(|it| it.as_str()));
            match name {
                _ if self.plain_name.is_match(name.unwrap_or(whole)) => whole.to_owned(),
                _ if self.own.iter().any(|it| it == whole) => whole.to_owned(),
                Some(name) => format!("{name}={}", self.stand_in(whole)),
                None => self.stand_in(whole),
            }
        };
        *line = parameter.replace_all(line, replace).into_owned();
    }

    /// `name` has slashes or dots.
    fn sysctl(&mut self, name: &str, value: &mut String) {
        let is_numbers = value
            .split_whitespace()
            .all(|it| it.parse::<i128>().is_ok());
        let is_key = ["_key", "secret"].iter().any(|part| name.contains(part));
        if is_key || !(is_numbers || PLAIN_SYSCTLS.contains(&name)) {
            *value = self.stand_in(value);
        }
    }

    fn plan(&mut self, plan: &mut Plan) {
        self.own.clone_from(&plan.boot.own_parameters);
        (plan.boot.kernel_parameters.iter_mut()).for_each(|word| self.command_line(word));
        (plan.live.sysctls.iter_mut()).for_each(|(name, value)| self.sysctl(name, value));
    }

    fn recording(&mut self, recording: &mut Recording) {
        let files = &mut recording.files;
        files.retain(|path, _| PLAIN_FILES.iter().any(|start| path.starts_with(start)));
        for (path, outcome) in files {
            match (outcome, path.strip_prefix("/proc/sys/")) {
                (Outcome::Given(text), Some(name)) => self.sysctl(name, text),
                (Outcome::Given(text), _) if path.ends_with("/cmdline") => self.command_line(text),
                _ => {}
            }
        }
        for answer in recording.answers.values_mut().flatten() {
            if let Some(why) = answer.get_mut("Err") {
                *why = WITHHELD_ANSWER.into();
            }
        }
    }
}

pub(super) fn snapshot(snapshot: &Snapshot) -> Result<Scrubbed> {
    let mut scrubber = Scrubber {
        parameter: Regex::new(r#"([\w.-]+)=(?:"[^"]*"?|[^\s=])(?:"[^"]*"?|\S)*|(?:"[^"]*"?|\S)+"#)?,
        plain_name: Regex::new(&format!("^(?:{PLAIN_PARAMETERS})$"))?,
        own: Vec::new(),
        numbers: HashMap::new(),
    };
    let mut whole: Value = serde_json::from_str(&versioned::to_json(snapshot)?)?;
    let mut plan = match &whole["plan"] {
        Value::Null => None,
        plan => Some(Plan::from_json(&plan.to_string())?),
    };
    if let Some(plan) = &mut plan {
        scrubber.plan(plan);
        whole["plan"] = serde_json::from_str(&versioned::to_json(plan)?)?;
    }
    let mut recording: Recording = serde_json::from_value(whole["machine"].take())?;
    scrubber.recording(&mut recording);
    whole["machine"] = serde_json::to_value(&recording)?;
    Ok(Scrubbed {
        text: format!("{whole:#}\n"),
        machine: Machine::replaying(recording),
        plan,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Only a live machine asks an agent, so no test of the command reaches this.
    #[test]
    fn what_a_console_said_instead_of_an_answer_is_withheld() {
        let answers = json!({"the agent of plc": {"Ok": {"Err": "it said: Password: hunter2"}}});
        let machine = json!({"live": true, "files": {}, "folders": {}, "links": {}, "writable": {}, "answers": answers});
        let saved = json!({"plan": null, "pci_names": {}, "machine": machine});
        let text = snapshot(&serde_json::from_value(saved).unwrap())
            .unwrap()
            .text;
        assert!(text.contains(WITHHELD_ANSWER) && !text.contains("hunter2"));
    }

    #[test]
    fn a_parameter_that_the_plan_calls_its_own_is_shown() {
        let mut plan: Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/plan-v1.json")).unwrap();
        plan["boot"]["kernel_parameters"] = json!(["made.up=1", "made.up=hunter2"]);
        plan["boot"]["own_parameters"] = json!(["made.up=1"]);
        let saved = json!({"plan": plan, "pci_names": {}, "machine": Recording::default()});
        let scrubbed = snapshot(&serde_json::from_value(saved).unwrap()).unwrap();
        assert_eq!(
            scrubbed.plan.unwrap().boot.kernel_parameters,
            ["made.up=1", "made.up=withheld1"]
        );
    }
}
