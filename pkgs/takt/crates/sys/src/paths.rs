//! The places that several parts of takt know, and all of its own in /run and /var/lib.
//! An older takt reads the same disk after a rollback, so none of them can move.

pub const CPU: &str = "/sys/devices/system/cpu";
pub const CLOCKSOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
pub const TRACEFS: &str = "/sys/kernel/tracing";

/// What lasts until the next boot.
pub const RUN_FOLDER: &str = "/run/takt";
/// Held by whoever changes the machine or the active plan.
pub const STATE_LOCK: &str = "/run/takt/lock";
pub(crate) const CPU_LOCKS_FOLDER: &str = "/run/takt/bench";
pub const BACKUP_LOCK: &str = "/run/takt/backup.lock";
pub const PRUNING_LOCK: &str = "/run/takt/pruning.lock";
/// Exists in a guest once the host has released it, until the guest stops.
pub const RELEASE_MARK: &str = "/run/takt/released";
/// Holds the control services from a tour's end until its last reboot.
pub const TOUR_ENDED_MARK: &str = "/run/takt/tour-ended";
/// What `takt watch` says of itself.
pub const WATCH_RECORD: &str = "/run/takt/upkeep.json";
/// A guest's name and `.json` follow.
pub const GUEST_EXITS_PREFIX: &str = "/run/takt/ends-";

/// A link to the system of the last program update in this boot.
pub const UPDATED_SYSTEM_LINK: &str = "/run/takt/updated-system";
/// Exists from a program update until the next switch, whose declaration is the older till then.
pub const UPDATED_SINCE_SWITCH_MARK: &str = "/run/takt/updated-since-switch";
/// Links to the system that takt-update.service is to try, or to go back to.
pub const UPDATE_REQUEST_LINK: &str = "/run/takt/update-request";
pub const ROLLBACK_REQUEST_LINK: &str = "/run/takt/rollback-request";
/// A guest's name follows. It exists from `takt guest stop` until that guest's next start.
pub const STOPPED_MARK_PREFIX: &str = "/run/takt/stopped-";

/// What lasts across generations, and across a reinstall.
pub const STATE_FOLDER: &str = "/var/lib/takt";
pub const RUNS_FOLDER: &str = "/var/lib/takt/runs";
pub const TRACES_FOLDER: &str = "/var/lib/takt/traces";
pub const TRIALS_FOLDER: &str = "/var/lib/takt/trials";
pub const TOURS_FOLDER: &str = "/var/lib/takt/tours";
/// A link to the tour that is under way. takt-tour.service starts if it exists.
pub const ACTIVE_TOUR_LINK: &str = "/var/lib/takt/tours/active";
pub const INCIDENTS_FOLDER: &str = "/var/lib/takt/incidents";
/// Each of these three has a folder for each guest: its data, copies of that, and its logs.
pub const GUESTS_FOLDER: &str = "/var/lib/takt/guests";
pub const DATA_COPIES_FOLDER: &str = "/var/lib/takt/before-update";
pub const GUEST_LOGS_FOLDER: &str = "/var/lib/takt/logs";
pub const PRUNING_LEDGER: &str = "/var/lib/takt/pruning.json";
pub(crate) const RECORDS_RESERVE: &str = "/var/lib/takt/reserve";
/// Beside the data partition, on the root disk.
pub(crate) const TRIAL_COPIES_FOLDER: &str = "/var/lib/takt-trials";

/// The name in [`RUN_FOLDER`] of one of the paths above.
pub fn in_run_folder(path: &str) -> &str {
    path.trim_start_matches(RUN_FOLDER).trim_start_matches('/')
}
