//! Partitions of the cache and the memory bandwidth (Documentation/arch/x86/resctrl.rst).
//!
//! Each guest's CPUs are a group, and so are the idle CPUs: Intel throttles a core as much as
//! its most throttled thread. Everything else stays in the default group, the host's.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use rustix::mount::{MountFlags, mount};
use takt_model::cpu_set::CpuSet;
use takt_model::finding::{Answer, Check};
use takt_model::plan::{Plan, Vendor};
use takt_sys::Machine;
use takt_sys::resctrl::{BANDWIDTH, HOST, ROOT, Share, file, info, share_of, to_text};

use super::setting::{Knob, Setting, Value, WantedSettings};

/// No guest's name has a dot.
const IDLE: &str = "takt.idle";

fn group_of(guest: &str) -> String {
    format!("takt-{guest}")
}

fn is_wanted(plan: &Plan) -> bool {
    !plan.live.cache_ways.is_empty() || plan.live.host_bandwidth.is_some()
}

pub(crate) fn mount_if_needed(machine: &Machine, plan: &Plan) -> Result<()> {
    if is_wanted(plan) && machine.is_live() && machine.has(ROOT) && !machine.has(file(HOST, "info"))
    {
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount("resctrl", ROOT, "resctrl", flags, None)
            .with_context(|| format!("cannot mount {ROOT}"))?;
    }
    Ok(())
}

fn share_setting(group: &str, resource: &str, share: &Share) -> Setting {
    let owner = if group == HOST { "host" } else { group };
    let knob = Knob::Share {
        group: group.to_owned(),
        resource: resource.to_owned(),
    };
    Setting::new(
        format!("resctrl.{owner}.{resource}"),
        knob,
        Value::Text(to_text(resource, share)),
    )
}

/// Why the machine cannot give what the plan asks for.
#[derive(Debug)]
struct Shortage(String);

impl std::fmt::Display for Shortage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

/// The first of `resources` that the processor can partition, and the host's share of it.
fn offered<'a>(machine: &Machine, resources: &[&'a str]) -> Result<(&'a str, Share)> {
    for resource in resources {
        if let Some(share) = share_of(machine, HOST, resource)? {
            return Ok((resource, share));
        }
    }
    machine.list("/sys/fs")?;
    bail!(Shortage(format!(
        "no {} in {ROOT}/schemata",
        resources.join(" or ")
    )))
}

/// Guests take the lowest ways, because devices write into the highest.
fn cache(machine: &Machine, plan: &Plan) -> Result<Vec<Setting>> {
    let (resource, mut rest) = offered(machine, &["L3", "L2"])?;
    let all_ways = info(machine, resource, "cbm_mask", 16)?;
    let fewest = info(machine, resource, "min_cbm_bits", 10)?.max(1);
    rest.values_mut().for_each(|ways| *ways = all_ways);

    let mut own: BTreeMap<&str, Share> = BTreeMap::new();
    for (name, guest) in &plan.guests {
        let Some(&count) = plan.live.cache_ways.get(name) else {
            continue;
        };
        // On x86 the folders index2 and index3 are the caches of those levels.
        let level = resource.trim_start_matches('L');
        let cache_of = |cpu| -> Result<u32> {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{level}/id");
            Ok(machine.read(path)?.parse()?)
        };
        for id in guest
            .cpus
            .iter()
            .map(cache_of)
            .collect::<Result<BTreeSet<_>>>()?
        {
            let free = rest
                .get_mut(&id)
                .with_context(|| format!("resctrl lacks cache {id}"))?;
            let most = u64::from(free.count_ones()).saturating_sub(fewest);
            ensure!(
                (fewest..=most).contains(&count.into()),
                Shortage(format!(
                    "{name} can have {fewest} to {most} of the {} ways of {resource} cache {id}, not {count}",
                    all_ways.count_ones()
                ))
            );
            let ways = ((1 << count) - 1) << free.trailing_zeros();
            *free &= !ways;
            own.entry(name).or_default().insert(id, ways);
        }
    }

    let mut settings = vec![share_setting(HOST, resource, &rest)];
    for name in plan.guests.keys() {
        let mut share = rest.clone();
        share.extend(own.remove(name.as_str()).unwrap_or_default());
        settings.push(share_setting(&group_of(name), resource, &share));
    }
    if !plan.idle_cpus().is_empty() {
        settings.push(share_setting(IDLE, resource, &rest));
    }
    Ok(settings)
}

fn bandwidth(machine: &Machine, limit: u32) -> Result<Vec<Setting>> {
    let (_, mut share) = offered(machine, &[BANDWIDTH])?;
    let least = info(machine, BANDWIDTH, "min_bandwidth", 10)?;
    let step = info(machine, BANDWIDTH, "bandwidth_gran", 10)?.max(1);
    // As the kernel rounds it.
    let limit = u64::from(limit)
        .max(least)
        .div_ceil(step)
        .saturating_mul(step);
    share.values_mut().for_each(|value| *value = limit);
    Ok(vec![share_setting(HOST, BANDWIDTH, &share)])
}

fn groups(plan: &Plan) -> impl Iterator<Item = Setting> {
    let guests = (plan.guests.iter()).map(|(name, guest)| (group_of(name), guest.cpus.clone()));
    let groups = guests.chain([(IDLE.to_owned(), plan.idle_cpus())]);
    (groups.filter(|(_, cpus)| !cpus.is_empty())).map(|(group, cpus): (String, CpuSet)| {
        let id = format!("resctrl.{group}.cpus");
        Setting::new(id, Knob::GroupCpus(group), Value::CpuList(cpus))
    })
}

pub(crate) fn demand(machine: &Machine, plan: &Plan, wanted_settings: &mut WantedSettings) {
    let mut shares = Vec::new();
    let mut add = |id: &str, option: &str, outcome: Result<Vec<Setting>>| match outcome {
        Ok(settings) => shares.extend(settings),
        Err(error) => {
            let remedy =
                format!("Run 'takt apply'. If it stays, lower or remove takt.tuning.{option}.");
            let answer = error.downcast().map(|Shortage(why)| Answer::Wrong(why));
            wanted_settings
                .findings
                .push(Check::new(id, "a partition", remedy).answer(answer));
        }
    };
    if !plan.live.cache_ways.is_empty() {
        add("resctrl.cache", "cacheWays", cache(machine, plan));
    }
    if let Some(limit) = plan.live.host_bandwidth {
        let option = match plan.boot.vendor {
            Vendor::Intel => "hostBandwidthPercent",
            Vendor::Amd => "hostBandwidthGBps",
        };
        add("resctrl.bandwidth", option, bandwidth(machine, limit));
    }
    if !shares.is_empty() {
        // A group must exist before it has a share.
        wanted_settings.settings.extend(groups(plan).chain(shares));
    }
}
