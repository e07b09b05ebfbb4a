//! The files of resctrl, which partitions the cache and the memory bandwidth.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

use crate::Machine;

pub const ROOT: &str = "/sys/fs/resctrl";

pub const HOST: &str = "";

pub const BANDWIDTH: &str = "MB";

/// A group's share of one resource, by the id of each cache: a mask of ways, or a bandwidth.
pub type Share = BTreeMap<u32, u64>;

pub fn file(group: &str, name: &str) -> String {
    match group {
        HOST => format!("{ROOT}/{name}"),
        _ => format!("{ROOT}/{group}/{name}"),
    }
}

pub fn read_cpus(machine: &Machine, group: &str) -> Result<Option<String>> {
    Ok(Some(
        machine
            .read_if_present(&file(group, "cpus_list"))?
            .unwrap_or_default(),
    ))
}

pub fn write_cpus(machine: &Machine, group: &str, cpus: &str) -> Result<()> {
    let folder = machine.path(ROOT).join(group);
    match (cpus.is_empty(), folder.exists()) {
        (true, false) => return Ok(()),
        (true, true) => {
            return fs::remove_dir(&folder)
                .with_context(|| format!("cannot remove {ROOT}/{group}"));
        }
        (false, false) => fs::create_dir(&folder).with_context(|| {
            format!("cannot make {ROOT}/{group}; {ROOT}/info/last_cmd_status says why")
        })?,
        (false, true) => {}
    }
    machine.write(file(group, "cpus_list"), cpus)
}

pub fn radix_of(resource: &str) -> u32 {
    if resource == BANDWIDTH { 10 } else { 16 }
}

fn is_line_of(line: &str, resource: &str) -> bool {
    line.split(':').next().map(str::trim) == Some(resource)
}

/// The kernel pads names with spaces, and numbers with spaces or zeros.
pub fn share_of(machine: &Machine, group: &str, resource: &str) -> Result<Option<Share>> {
    let path = file(group, "schemata");
    let schemata = machine.read_if_present(&path)?.unwrap_or_default();
    let line = schemata.lines().find(|line| is_line_of(line, resource));
    let Some((_, domains)) = line.and_then(|line| line.split_once(':')) else {
        return Ok(None);
    };
    let parse = |domain: &str| {
        let (id, value) = domain.split_once('=')?;
        let value = u64::from_str_radix(value.trim(), radix_of(resource)).ok()?;
        Some((id.trim().parse().ok()?, value))
    };
    let share: Option<Share> = domains.split(';').map(parse).collect();
    share
        .map(Some)
        .with_context(|| format!("{path} is malformed"))
}

pub fn to_text(resource: &str, share: &Share) -> String {
    let domains = share.iter().map(|(id, value)| match radix_of(resource) {
        10 => format!("{id}={value}"),
        _ => format!("{id}={value:x}"),
    });
    domains.collect::<Vec<_>>().join(";")
}

pub fn read_share(machine: &Machine, group: &str, resource: &str) -> Result<Option<String>> {
    Ok(share_of(machine, group, resource)?.map(|share| to_text(resource, &share)))
}

/// A group that is gone has nothing to take back.
pub fn write_share(machine: &Machine, group: &str, resource: &str, share: &str) -> Result<()> {
    let path = file(group, "schemata");
    let Some(schemata) = machine.read_if_present(&path)? else {
        return Ok(());
    };
    let wanted = format!("{resource}:{share}");
    let others = schemata.lines().filter(|line| !is_line_of(line, resource));
    let lines: Vec<_> = others.map(str::trim).chain([wanted.as_str()]).collect();
    machine.write(path, &lines.join("\n"))
}

pub fn info(machine: &Machine, resource: &str, name: &str, radix: u32) -> Result<u64> {
    let path = format!("{ROOT}/info/{resource}/{name}");
    u64::from_str_radix(&machine.read(&path)?, radix)
        .with_context(|| format!("{path} is malformed"))
}
