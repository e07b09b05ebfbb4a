//! Keeping serial numbers and addresses out of a snapshot, whatever was read for it.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;
use takt_sys::recording::{Outcome, Recording};

/// Files that hold nothing but an identity.
const WITHHELD_NAMES: &[&str] = &[
    "serial",
    "uuid",
    "asset_tag",
    "address",
    "ppin",
    "wwid",
    "vpd",
    "hostname",
    "domainname",
    "boot_id",
    "machine-id",
    "_key",
    "secret",
];

/// Their version numbers can look like IP addresses.
const VERBATIM: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/sys/kernel/osrelease",
    "/sys/class/dmi/id/",
];

type Confirmation = fn(&str) -> bool;

/// Group 1, with which each pattern ends, is hidden if the function beside it agrees.
const PRIVATE_TEXT: &[(&str, Confirmation)] = &[
    (
        r#"(?i)(?:uuid|serial|hostname|machine_id|password|secret|token|key|credential(?:_binary)?|\b(?:ip|nfsroot|bootif|netconsole|ifname|cryptdevice))=("[^"]*"|[^\s")]+)"#,
        |_| true,
    ),
    (r#"/disk/by-(?:id|uuid|partuuid)/([^\s",:]+)"#, |_| true),
    (
        r"([[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\b[[:xdigit:]]{32}\b)",
        |_| true,
    ),
    (r"\b([[:xdigit:]]{2}(?:[:-][[:xdigit:]]{2}){5,})\b", |_| {
        true
    }),
    // An interface that is named after its MAC address.
    (r"(?:en|wl|ww)x([[:xdigit:]]{12})", |_| true),
    (r"\b([0-9]{1,3}(?:\.[0-9]{1,3}){3})\b", |text| {
        text.parse::<Ipv4Addr>().is_ok()
    }),
    // A control group's line begins with "0::", so one group is too few. A prefix ends in "::".
    (
        r"\b([[:xdigit:]]{1,4}(?:::?[[:xdigit:]]{1,4}){1,7}(?:::|\b))",
        |text| text.parse::<Ipv6Addr>().is_ok(),
    ),
];

/// The fields of a thread's `stat` that are memory addresses, numbered as in proc_pid_stat(5).
const STAT_ADDRESSES: [usize; 13] = [26, 27, 28, 29, 30, 35, 45, 46, 47, 48, 49, 50, 51];

pub(crate) fn is_withheld(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    path.starts_with("/proc/net/") || WITHHELD_NAMES.iter().any(|part| name.contains(part))
}

/// Gives each private word a number, the same in the plan as on the machine, so
/// that the two still compare. Under another plan, a parameter with a hidden value is missing.
struct Pseudonyms {
    patterns: Vec<Regex>,
    numbers: HashMap<String, usize>,
}

impl Pseudonyms {
    fn hide_in(&mut self, text: &mut String) {
        for (pattern, (_, is_private)) in self.patterns.iter().zip(PRIVATE_TEXT) {
            let replace = |found: &Captures| {
                let (whole, word) = (&found[0], &found[1]);
                let Some(before) = whole.strip_suffix(word).filter(|_| is_private(word)) else {
                    return whole.to_owned();
                };
                let next = self.numbers.len() + 1;
                format!(
                    "{before}hidden{}",
                    self.numbers.entry(word.into()).or_insert(next)
                )
            };
            *text = pattern.replace_all(text, replace).into_owned();
        }
    }

    fn hide_throughout(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide_in(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_throughout(it)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    if !VERBATIM.iter().any(|start| key.starts_with(start)) {
                        self.hide_in(&mut key);
                        self.hide_throughout(&mut field);
                    }
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }
}

fn without_addresses(stat: &str) -> Option<String> {
    let (head, rest) = stat.rsplit_once(") ")?;
    let fields = (3..).zip(rest.split(' '));
    let fields = fields.map(|(number, it)| {
        if STAT_ADDRESSES.contains(&number) {
            "0"
        } else {
            it
        }
    });
    Some(format!("{head}) {}", fields.collect::<Vec<_>>().join(" ")))
}

pub(super) fn protect(recording: &mut Recording, plan: Option<&mut Value>) -> Result<()> {
    recording.files.retain(|path, _| !is_withheld(path));
    let mapping_address = Regex::new(r"(?m)^[0-9a-f]{8,16}(-[0-9a-f]{8,16})? ")?;
    for (path, outcome) in &mut recording.files {
        match outcome {
            Outcome::Given(text) if path.starts_with("/proc/") && path.ends_with("/stat") => {
                *text = without_addresses(text).unwrap_or_else(|| text.clone());
            }
            Outcome::Given(text) if path.ends_with("maps") => {
                let blank = |it: &Captures| if it.get(1).is_some() { "0-0 " } else { "0 " };
                *text = mapping_address.replace_all(text, blank).into_owned();
            }
            _ => {}
        }
    }
    // Of a process's open files only the devices matter.
    for (_, outcome) in recording
        .links
        .iter_mut()
        .filter(|(path, _)| path.contains("/fd/"))
    {
        if let Outcome::Given(target) = outcome
            && !(target.starts_with("/dev/") || target.starts_with("anon_inode:"))
        {
            *target = "hidden".into();
        }
    }

    let patterns = PRIVATE_TEXT.iter().map(|(pattern, _)| Regex::new(pattern));
    let mut pseudonyms = Pseudonyms {
        patterns: patterns.collect::<Result<_, _>>()?,
        numbers: HashMap::new(),
    };
    let mut whole = serde_json::to_value(&*recording)?;
    for value in plan.into_iter().chain([&mut whole]) {
        pseudonyms.hide_throughout(value);
    }
    *recording = serde_json::from_value(whole)?;
    for outcome in recording.folders.values_mut() {
        if let Outcome::Given(names) = outcome {
            names.sort();
        }
    }
    Ok(())
}
