//! A suggestion as lines of a NixOS module. The machine's own words appear only in comments.

use takt_model::cpu_set::CpuSet;
use takt_model::plan::Vendor;
use takt_model::text::printable;

use super::{HOST_MEMORY_MIB, Hmi, Suggestion};

pub(crate) fn declaration(suggestion: &Suggestion) -> String {
    let mut lines = vec!["takt = {".to_owned(), "  enable = true;".into()];
    let always = [
        ("machine", machine(suggestion)),
        ("guests.plc", guest(suggestion)),
    ];
    let hmi = (suggestion.hmi.iter()).map(|it| ("guests.hmi", it.declaration()));
    for (name, body) in always.into_iter().chain(hmi) {
        lines.push(format!("  {name} = {{"));
        lines.extend(body.iter().map(|line| format!("    {line}")));
        lines.push("  };".into());
    }
    lines.push("};".into());
    lines.extend(
        suggestion
            .warnings
            .iter()
            .map(|it| format!("# WARNING: {it}")),
    );
    if !suggestion.firmware.is_empty() {
        lines.push(
            "# In the firmware's setup (a change of SMT renumbers the CPUs, so run this again):"
                .into(),
        );
        lines.extend(suggestion.firmware.iter().map(|it| format!("# - {it}")));
    }
    // With its line ends escaped, no text can leave its comment.
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn machine(suggestion: &Suggestion) -> Vec<String> {
    let vendor = match suggestion.vendor {
        Some(Vendor::Intel) => r#""intel""#,
        Some(Vendor::Amd) => r#""amd""#,
        None => r#"throw "takt.machine.vendor: write intel or amd; the machine named neither""#,
    };
    let parts = [
        &suggestion.realtime,
        &suggestion.idle,
        &suggestion.housekeeping,
    ];
    let cpus: CpuSet = parts
        .into_iter()
        .chain(suggestion.hmi.iter().map(|it| &it.cpus))
        .flat_map(CpuSet::iter)
        .chain([0])
        .collect();
    let mut lines = vec![
        format!("vendor = {vendor};"),
        format!(r#"cpus = "{cpus}";"#),
    ];
    if !suggestion.idle.is_empty() {
        lines.push("# The guest's SMT siblings, kept idle.".into());
        lines.push(format!(r#"idleCpus = "{}";"#, suggestion.idle));
    }
    if suggestion.machine_memory_mib.is_none() {
        lines.push(
            "# UNKNOWN: this is the least that holds the guest. Write what is installed.".into(),
        );
    }
    let hmi_mib = suggestion.hmi.as_ref().map_or(0, Hmi::counted_mib);
    let least_mib = suggestion.guest_memory_mib + hmi_mib + HOST_MEMORY_MIB;
    lines.push(format!(
        "memoryMiB = {};",
        suggestion.machine_memory_mib.unwrap_or(least_mib)
    ));
    lines
}

fn guest(suggestion: &Suggestion) -> Vec<String> {
    let mut lines = vec![r#"flavor = "cobalt";"#.to_owned()];
    lines.extend(suggestion.reasons.iter().map(|it| format!("# {it}")));
    lines.push(format!(r#"cpus = "{}";"#, suggestion.realtime));
    lines.push(format!("memoryMiB = {};", suggestion.guest_memory_mib));
    if suggestion.pages_2mib {
        lines.push("# This processor has no 1 GiB pages.".into());
        lines.push(r#"pageSize = "2M";"#.into());
    }
    lines.extend(suggestion.numa_node.map(|it| format!("numaNode = {it};")));
    if !suggestion.cards.is_empty() {
        lines.push("# For an ordinary network port, with DHCP, leave out `fieldbus`.".into());
        lines.push("pci = [".into());
        for card in &suggestion.cards {
            let name = Some(card.description()).filter(|it| !it.is_empty());
            lines.extend(name.map(|name| format!("  # {name}")));
            let (address, id) = (&card.address, card.id.as_deref().unwrap_or_default());
            lines.push(format!(
                r#"  {{ address = "{address}"; id = "{id}"; fieldbus = true; }}"#
            ));
        }
        lines.push("];".into());
    }
    if let Some((core, cpu)) =
        (suggestion.interrupt_core.as_ref()).and_then(|it| Some((it, it.first()?)))
    {
        lines.push("# A core is spare. With the next line, the cards' interrupts wait for no work of the host.".into());
        lines.push(format!(
            r#"# interrupts = {{ cpus = "{cpu}"; isolate = true; }};"#
        ));
        let siblings = core.without(&[cpu].into_iter().collect());
        lines.extend(
            (!siblings.is_empty()).then(|| format!("# Then add {siblings} to machine.idleCpus.")),
        );
    }
    lines
}
