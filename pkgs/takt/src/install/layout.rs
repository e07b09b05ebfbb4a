//! The three partitions, which systemd-repart makes.

use std::fs;

use anyhow::Result;
use takt_sys::programs;

use super::disks::{Disk, Partition};
use super::payload::Payload;
use super::tools::{self, Tools};

pub const GIB: u64 = 1 << 30;
/// For ten generations that each have another kernel and initrd, and the last good one.
pub(crate) const ESP_BYTES: u64 = 2 * GIB;
pub(crate) const LEAST_DATA_BYTES: u64 = GIB;
/// On a large disk the rest is for data.
const AMPLE_ROOT_BYTES: u64 = 64 * GIB;
/// For both copies of the table, and alignment.
pub(crate) const TABLE_BYTES: u64 = 4 << 20;

// The Discoverable Partitions Specification's types.
pub const ESP_TYPE: &str = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b";
pub const ROOT_TYPE: &str = "4f68bce3-e8cd-4db1-96e7-fbcaf984b709";
/// Generic, so that no other system mounts it by itself.
const DATA_TYPE: &str = "0fc63daf-8483-4772-8e79-3d69d8477de4";
pub(crate) const DATA_NAME: &str = "takt-data";

/// Room for the system, for an update that shares nothing with it, and for logs.
pub(crate) fn least_root_bytes(closure_bytes: u64) -> u64 {
    (closure_bytes.min(1 << 50) * 2).next_multiple_of(GIB) + GIB
}

/// By either name, so that renaming one does not cost the data.
pub(crate) fn is_data(partition: &Partition) -> bool {
    let label = (partition.content.as_ref()).and_then(|it| it.label.as_deref());
    partition.name.as_deref() == Some(DATA_NAME) || label == Some(DATA_NAME)
}

/// The one that systemd-repart matches to a definition of that type.
pub(crate) fn first_of<'a>(partitions: &'a [Partition], kind: &str) -> Option<&'a Partition> {
    partitions.iter().find(|it| it.kind == kind)
}

/// The longest stretch that `kept` leaves free.
pub(crate) fn largest_gap_bytes(disk: &Disk, kept: &[&Partition]) -> u64 {
    let ends = kept
        .iter()
        .map(|it| it.start_bytes.saturating_add(it.bytes));
    let gap_after = |end: u64| {
        let starts = kept.iter().map(|it| it.start_bytes);
        let next = starts.filter(|start| *start >= end).min();
        next.unwrap_or(disk.bytes).saturating_sub(end)
    };
    ends.chain([0]).map(gap_after).max().unwrap_or(0)
}

fn most_root_bytes(closure_bytes: u64) -> u64 {
    AMPLE_ROOT_BYTES.max(2 * least_root_bytes(closure_bytes))
}

/// On a disk that is erased, root and data have equal weights.
pub(crate) fn new_data_bytes(disk: &Disk, closure_bytes: u64) -> u64 {
    let rest = disk.bytes.saturating_sub(ESP_BYTES + TABLE_BYTES);
    let (least, most) = (
        least_root_bytes(closure_bytes),
        most_root_bytes(closure_bytes),
    );
    rest.saturating_sub((rest / 2).clamp(least, most))
}

fn definitions(payload: &Payload, closure_bytes: u64, keeps_data: bool) -> Vec<String> {
    let least_root = least_root_bytes(closure_bytes);
    let most_root = most_root_bytes(closure_bytes);
    let (esp_label, root_label) = (&payload.esp_label, &payload.root_label);
    let esp = format!(
        "Type={ESP_TYPE}\nLabel={esp_label}\nFormat=vfat\nFactoryReset=yes\n\
         SizeMinBytes={ESP_BYTES}\nSizeMaxBytes={ESP_BYTES}\n"
    );
    let root = format!(
        "Type={ROOT_TYPE}\nLabel={root_label}\nFormat=ext4\nFactoryReset=yes\n\
         SizeMinBytes={least_root}\n"
    );
    if keeps_data {
        // A partition without a definition is one that systemd-repart never touches.
        return vec![esp, root];
    }
    let data = format!(
        "Type={DATA_TYPE}\nLabel={DATA_NAME}\nFormat=ext4\nSizeMinBytes={LEAST_DATA_BYTES}\n"
    );
    vec![esp, format!("{root}SizeMaxBytes={most_root}\n"), data]
}

pub(super) fn make(
    tools: &Tools,
    disk: &Disk,
    keeps_data: bool,
    payload: &Payload,
    closure_bytes: u64,
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (index, text) in (definitions(payload, closure_bytes, keeps_data).iter()).enumerate() {
        let file = folder.path().join(format!("{index}.conf"));
        fs::write(file, format!("[Partition]\n{text}"))?;
    }
    // Since version 261 systemd-repart fails on a partition number that the kernel still shows.
    // partx changes only the kernel's view.
    let partx = |arguments: &[&str]| {
        tools::outlasting_udev(|| {
            programs::quietly(tools.command("partx").args(arguments).arg(disk.path()))
        })
    };
    partx(&["--delete", "--nr=1:255"])?;

    let mut repart = tools.command("systemd-repart");
    repart.args(match keeps_data {
        true => ["--empty=refuse", "--factory-reset=yes"],
        false => ["--empty=force", "--factory-reset=no"],
    });
    // The default seed is the machine's id, which would give two disks the same UUIDs.
    repart.args(["--dry-run=no", "--no-pager", "--seed=random"]);
    repart.arg(format!("--sector-size={}", disk.sector_bytes));
    repart.arg("--definitions").arg(folder.path());
    // It would write the label in capitals, and /dev/disk/by-label tells the two apart.
    let label = format!("-n {}", payload.esp_label);
    repart.env("SYSTEMD_REPART_MKFS_OPTIONS_VFAT", label);
    programs::quietly(repart.arg(disk.path()))?;
    // Earlier versions tell the kernel only of what they changed, and so not of the data partition.
    partx(&["--update"]).map(drop)
}
