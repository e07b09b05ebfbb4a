//! Whether the host can be reached, and through what.

use anyhow::Result;

use crate::Machine;

pub const INTERFACES: &str = "/sys/class/net";
/// 169.254.0.0, as /proc/net/route prints it: what an interface gets when DHCP fails.
const LINK_LOCAL_ROUTE: &str = "0000FEA9";

/// The configured interfaces with a link on a real port below them.
pub fn reachable_interfaces(machine: &Machine) -> Result<Vec<String>> {
    let mut names = configured_interfaces(machine)?;
    names.retain(|name| has_live_port(machine, name));
    Ok(names)
}

/// The real ports that are up and have a cable, address or not.
pub fn linked_ports(machine: &Machine) -> Result<Vec<String>> {
    let mut names = machine.list(INTERFACES)?;
    names.retain(|name| {
        machine.has(format!("{INTERFACES}/{name}/device")) && has_live_port(machine, name)
    });
    Ok(names)
}

/// What the interface does for the host, cable or not, in words that follow its name.
pub fn role(machine: &Machine, name: &str) -> Result<Option<String>> {
    let files = machine.list(format!("{INTERFACES}/{name}"))?;
    if let Some(upper) = files.iter().find_map(|file| file.strip_prefix("upper_")) {
        return Ok(Some(format!("carries {upper}")));
    }
    let is_configured = configured_interfaces(machine)?.iter().any(|it| it == name);
    Ok(is_configured.then(|| "has an address".into()))
}

/// The interfaces with a route or a global address.
fn configured_interfaces(machine: &Machine) -> Result<Vec<String>> {
    let routes = machine.read("/proc/net/route")?;
    let addresses_v6 = machine.read("/proc/net/if_inet6").unwrap_or_default();
    let mut names = Vec::new();
    for row in routes.lines().skip(1).chain(addresses_v6.lines()) {
        match row.split_whitespace().collect::<Vec<_>>()[..] {
            // Scope 00 is global.
            [_, _, _, "00", _, name] => names.push(name.to_owned()),
            // A default route without a gateway comes with a link-local address too.
            [name, destination, gateway, _, _, _, _, _, ..]
                if destination != LINK_LOCAL_ROUTE
                    && (destination, gateway) != ("00000000", "00000000") =>
            {
                names.push(name.to_owned());
            }
            _ => {}
        }
    }
    names.sort();
    names.dedup();
    Ok(names)
}

/// Whether the host has switched it on, cable or not.
pub fn is_up(machine: &Machine, name: &str) -> bool {
    // The kernel refuses to say this of an interface that is down.
    machine.read(format!("{INTERFACES}/{name}/carrier")).is_ok()
}

/// Whether it is a real port, or has one below it yet.
pub fn has_port(machine: &Machine, name: &str) -> bool {
    let files = machine
        .list(format!("{INTERFACES}/{name}"))
        .unwrap_or_default();
    let mut lower = files.iter().filter_map(|file| file.strip_prefix("lower_"));
    files.iter().any(|file| file == "device") || lower.any(|it| has_port(machine, it))
}

/// A bridge that only a guest's tap keeps up reaches nobody.
fn has_live_port(machine: &Machine, name: &str) -> bool {
    let folder = format!("{INTERFACES}/{name}");
    let has_link = machine
        .read(format!("{folder}/carrier"))
        .is_ok_and(|it| it == "1");
    let files = machine.list(&folder).unwrap_or_default();
    let mut lower = files.iter().filter_map(|file| file.strip_prefix("lower_"));
    has_link
        && (machine.has(format!("{folder}/device")) || lower.any(|it| has_live_port(machine, it)))
}
