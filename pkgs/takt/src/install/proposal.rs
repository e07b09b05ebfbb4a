//! What an installation would do to a disk, or why it must not.

use std::fmt;

use serde::Serialize;
use takt_model::text::printable;
use takt_model::versioned::Versioned;
use takt_report::table::{Style, Table};

use super::disks::{Content, Disk, Partition};
use super::layout::{self, DATA_NAME, ESP_BYTES, ESP_TYPE, GIB, ROOT_TYPE};
use super::payload::Payload;

/// All that sfdisk sees when neither copy of a GPT is valid.
const PROTECTIVE_MBR: &str = "ee";
const OR_ERASE: &str = "or give up the data with --erase-data";

#[derive(Debug, PartialEq, Serialize)]
pub struct Proposal {
    #[serde(flatten)]
    pub disk: Disk,
    /// The partitions that stay. With none, the whole disk is erased.
    pub kept: Vec<String>,
    /// Empty when the disk can be used.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Proposals {
    pub host: String,
    pub disks: Vec<Proposal>,
    /// About the machine.
    pub warnings: Vec<String>,
}

impl Versioned for Proposals {
    const FORMAT: &'static str = "takt-disks";
    const VERSION: u64 = 1;
}

fn size(bytes: u64) -> String {
    match bytes {
        GIB.. => format!("{:.1} GiB", bytes as f64 / GIB as f64),
        _ => format!("{} MiB", bytes >> 20),
    }
}

/// A reinstall replaces the ESP and the root, and nothing else.
fn kept_by_reinstall(disk: &Disk) -> Vec<&Partition> {
    if !disk.partitions.iter().any(layout::is_data) {
        return Vec::new();
    }
    let replaced = [ESP_TYPE, ROOT_TYPE].map(|kind| layout::first_of(&disk.partitions, kind));
    let all = disk.partitions.iter();
    all.filter(|it| !replaced.contains(&Some(it))).collect()
}

/// Whatever is in doubt stops the installation, since the alternative is to lose data.
fn doubt_about_data(disk: &Disk, kept: &[&Partition]) -> Option<String> {
    if disk.partitions.iter().any(|it| it.kind == PROTECTIVE_MBR) {
        return Some(format!(
            "its GPT is damaged, and may hide a data partition; repair it, {OR_ERASE}"
        ));
    }
    let found: Vec<_> = (disk.partitions.iter().filter(|it| layout::is_data(it))).collect();
    let device = &found.first()?.device;
    let is_ext4 = found[0]
        .content
        .as_ref()
        .is_some_and(|it| it.kind == "ext4");
    let is_system = |it: &&Partition| [ESP_TYPE, ROOT_TYPE].contains(&it.kind.as_str());
    if found.len() > 1 {
        Some(format!(
            "several partitions are called {DATA_NAME}; rename all but one, {OR_ERASE}"
        ))
    } else if found[0].uuid.is_none() || is_system(&found[0]) {
        Some(format!(
            "{device} is called {DATA_NAME}, but is no data partition in a GPT; copy its files \
             away and use --erase-data"
        ))
    } else if !is_ext4 {
        Some(format!(
            "the data partition {device} holds no ext4; try 'e2fsck /dev/{device}', {OR_ERASE}"
        ))
    } else {
        let second = &kept.iter().copied().find(is_system)?.device;
        Some(format!(
            "{second} is a second ESP or root; delete it with fdisk, {OR_ERASE}"
        ))
    }
}

fn lack_of_room(disk: &Disk, kept: &[&Partition], closure_bytes: u64) -> Option<String> {
    let system = ESP_BYTES + layout::least_root_bytes(closure_bytes);
    let room = layout::largest_gap_bytes(disk, kept);
    if kept.is_empty() {
        let needed = system + layout::LEAST_DATA_BYTES + layout::TABLE_BYTES;
        let needs = size(needed.next_multiple_of(GIB));
        (room < needed).then(|| format!("it is too small; use a disk of {needs} or more"))
    } else {
        // The first MiB is the table's.
        (room < system + (1 << 20)).then(|| {
            format!(
                "the system needs {}, and the data leaves {}; use another disk, {OR_ERASE}",
                size(system),
                size(room)
            )
        })
    }
}

/// With a label twice in the machine, each boot would mount whichever it saw last.
fn label_clashes(disk: &Disk, all: &[Disk], kept: &[String], payload: &Payload) -> Vec<String> {
    let others = all.iter().filter(|other| other.name != disk.name);
    let staying = (disk.contents()).filter(|(device, _)| kept.iter().any(|it| it == device));
    let clash =
        |(device, content): (&str, &Content)| {
            let label = content.label.as_ref()?;
            [&payload.root_label, &payload.esp_label].contains(&label).then(|| {
            format!(
                "{device} also has the label {label}, so the system could start from there; \
                 unplug it, relabel it, or erase it with 'wipefs --all /dev/{device}'"
            )
        })
        };
    let contents = others.flat_map(Disk::contents).chain(staying);
    contents.filter_map(clash).collect()
}

fn missing_drivers(disk: &Disk, payload: &Payload) -> Option<String> {
    let is_declared = |module: &&String| {
        (payload.initrd_modules.iter()).any(|it| it.replace('-', "_") == **module)
    };
    let missing = disk.modules.iter().filter(|it| !is_declared(it));
    let missing: Vec<_> = missing.map(String::as_str).collect();
    (!missing.is_empty()).then(|| {
        format!(
            "the system may not find this disk when it boots; add {} to \
             boot.initrd.availableKernelModules, and make the stick again on the build machine",
            missing.join(", ")
        )
    })
}

impl Proposal {
    pub fn new(
        disk: &Disk,
        all: &[Disk],
        payload: &Payload,
        closure_bytes: u64,
        erases_data: bool,
    ) -> Self {
        let staying = match erases_data {
            true => Vec::new(),
            false => kept_by_reinstall(disk),
        };
        let kept: Vec<_> = staying.iter().map(|it| it.device.clone()).collect();
        // After `copytoram` nothing is mounted from the medium, and only its label tells.
        let is_medium = disk.holds_live_image
            || (disk.contents()).any(|(_, it)| it.label.as_ref() == Some(&payload.medium_label));
        let refusals = if is_medium {
            vec!["it is the boot medium, or a copy of it; choose another disk".into()]
        } else if let Some(why) = &disk.unreadable {
            vec![format!("its content is unknown: {why}; see dmesg")]
        } else {
            let mut refusals = disk.uses.clone();
            refusals.extend(disk.is_read_only.then(|| "it is read-only".into()));
            refusals.extend(doubt_about_data(disk, &staying).filter(|_| !erases_data));
            refusals.extend(lack_of_room(disk, &staying, closure_bytes));
            refusals.extend(label_clashes(disk, all, &kept, payload));
            refusals
        };
        let warning = missing_drivers(disk, payload).filter(|_| refusals.is_empty());
        Self {
            disk: disk.clone(),
            kept,
            refusals,
            warnings: Vec::from_iter(warning),
        }
    }

    pub fn require_room_for_backup(&mut self, backup_bytes: u64, closure_bytes: u64) {
        let kept = (self.disk.partitions.iter())
            .find(|it| layout::is_data(it) && self.kept.contains(&it.device));
        let room = kept.map_or(layout::new_data_bytes(&self.disk, closure_bytes), |it| {
            it.bytes
        });
        // ext4 keeps up to a tenth for itself and for root.
        if self.refusals.is_empty() && backup_bytes > room / 10 * 9 {
            self.refusals.push(format!(
                "the backup holds {}, too much for a data partition of {}; use a larger disk",
                size(backup_bytes),
                size(room)
            ));
        }
    }

    fn write_contents(&self, out: &mut impl fmt::Write) -> fmt::Result {
        let mut table = Table::untitled();
        let mut row = |device: &String, bytes, content: &Option<Content>, name: Option<&str>| {
            let fate = match (self.refusals.is_empty(), self.kept.contains(device)) {
                (false, _) => "",
                (true, true) => "will be kept",
                (true, false) => "WILL BE ERASED",
            };
            let kind = content.as_ref().map_or("unknown", |it| &it.kind);
            let label = content.as_ref().and_then(|it| it.label.as_deref());
            let label = label.or(name).unwrap_or_default();
            table.add(["", device, &size(bytes), kind, label, fate]);
        };
        let disk = &self.disk;
        if disk.content.is_some() {
            row(&disk.name, disk.bytes, &disk.content, None);
        } else if disk.partitions.is_empty() && disk.unreadable.is_none() {
            return writeln!(out, "  no partition and no known file system");
        }
        for it in &disk.partitions {
            row(&it.device, it.bytes, &it.content, it.name.as_deref());
        }
        table.write(out, Style::Terminal)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = &self.disk;
        let model = disk.model.as_deref().unwrap_or("no model name");
        let serial = (disk.serial.as_ref()).map_or(String::new(), |it| format!(", serial {it}"));
        let title = format!("{}: {model}, {}{serial}", disk.name, size(disk.bytes));
        writeln!(out, "{}", printable(&title))?;
        self.write_contents(out)?;
        (self.refusals.iter()).try_for_each(|it| writeln!(out, "  Refused: {}", printable(it)))?;
        (self.warnings.iter()).try_for_each(|it| writeln!(out, "  Warning: {}", printable(it)))
    }
}

impl fmt::Display for Proposals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.disks.is_empty() {
            writeln!(
                out,
                "No disk found. In the firmware, set SATA to AHCI, not RAID."
            )?;
        }
        (self.disks.iter()).try_for_each(|disk| writeln!(out, "{disk}"))?;
        (self.warnings.iter()).try_for_each(|it| writeln!(out, "Warning: {}", printable(it)))
    }
}
