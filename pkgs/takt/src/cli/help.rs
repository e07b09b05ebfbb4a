//! The commands under headings, which clap cannot do by itself.

use std::fmt::Write;

use clap::Command;

/// A test holds this against the commands.
const GROUPS: [(&str, &str); 7] = [
    ("Commissioning", "inspect suggest qualify install welcome"),
    (
        "The running machine",
        "status audit irqs history diff apply gate",
    ),
    ("Guests", "guest logs incidents console channel robot"),
    (
        "Measuring",
        "bench report acceptance compare tour trace exits",
    ),
    ("Service", "backup metrics prune snapshot bundle"),
    ("This program", "completions help"),
    (
        "For systemd and nixos-rebuild",
        "switch watch agent heartbeat await-release ethercat",
    ),
];

pub(super) fn with_headings(command: Command) -> Command {
    // Only a built command has `help`.
    let mut built = command.clone();
    built.build();
    let style = *command.get_styles().get_header();
    let mut list = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "{style}{heading}:{style:#}");
        for listed in names.split(' ').filter_map(|it| built.find_subcommand(it)) {
            let about = listed.get_about().cloned().unwrap_or_default();
            let _ = writeln!(list, "  {:<15}{about}", listed.get_name());
        }
        list.push('\n');
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{style}Options:{style:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_that_users_see_is_under_one_heading() {
        let mut command = crate::cli::Command::command();
        command.build();
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown: Vec<_> = shown.map(Command::get_name).collect();
        let mut listed: Vec<_> = GROUPS.iter().flat_map(|it| it.1.split(' ')).collect();
        shown.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, shown);
    }
}
