//! What goes wrong with a PC's disks.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use takt_sys::files::power_cut::REFUSAL;

use super::pc::Pc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Disk {
    Root,
    Data,
    Boot,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// To the last cluster, so that even a rename fails. Only the gate's reserve makes room.
    Full(Disk),
    ReadOnly(Disk),
    NoRoomForKernels,
    /// As where /var is a file system of its own. The system profile can still move.
    NoRoomForRecords,
    /// Only the change with this number, on whichever disk.
    Once(usize),
}

pub(super) fn lasting_faults() -> Vec<Fault> {
    let each =
        [Disk::Root, Disk::Data, Disk::Boot].map(|it| [Fault::Full(it), Fault::ReadOnly(it)]);
    [
        each.as_flattened(),
        &[Fault::NoRoomForKernels, Fault::NoRoomForRecords],
    ]
    .concat()
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Damage {
    Empty,
    /// A boot entry then still names its system.
    LostEnd,
    Zeroed,
}

pub(super) const DAMAGES: [Damage; 3] = [Damage::Empty, Damage::LostEnd, Damage::Zeroed];

/// `None` for what is in memory.
fn disk_of(path: &Path) -> Option<Disk> {
    match path {
        _ if path.starts_with("run") => None,
        _ if path.starts_with("boot") => Some(Disk::Boot),
        _ if path.starts_with("var/lib/takt") => Some(Disk::Data),
        _ => Some(Disk::Root),
    }
}

impl Pc {
    /// In place of the faults so far.
    pub(super) fn suffer(&self, faults: &[Fault]) {
        let (root, faults) = (self.machine.path("/"), faults.to_vec());
        let (mut changes, mut relieved) = (0, Vec::new());
        REFUSAL.set(Some(Box::new(move |file, is_removal| {
            let path = file.strip_prefix(&root).unwrap();
            let Some(disk) = disk_of(path) else {
                return Ok(());
            };
            let is_kernel = path.starts_with("boot/EFI");
            let is_reserve = path.to_string_lossy().ends_with("reserve");
            changes += 1;
            let refusal = faults.iter().find_map(|fault| match *fault {
                Fault::ReadOnly(it) if it == disk => Some(ErrorKind::ReadOnlyFilesystem),
                Fault::Once(number) if number + 1 == changes => Some(ErrorKind::Other),
                _ if is_removal => None,
                Fault::Full(it)
                    if it == disk && (is_kernel || is_reserve || !relieved.contains(&disk)) =>
                {
                    Some(ErrorKind::StorageFull)
                }
                Fault::NoRoomForRecords if path.starts_with("var") => Some(ErrorKind::StorageFull),
                Fault::NoRoomForKernels if path.starts_with("boot/EFI/takt") => {
                    Some(ErrorKind::StorageFull)
                }
                _ => None,
            });
            if refusal.is_none() && is_removal && is_reserve && file.exists() {
                relieved.push(disk);
            }
            refusal.map_or(Ok(()), |kind| Err(io::Error::from(kind)))
        })));
    }

    /// All that the gate and NixOS' installer have written, less the reserves.
    pub(super) fn stored_files(&self) -> Vec<PathBuf> {
        let folders = [
            "/boot/loader/entries",
            "/boot/EFI/nixos",
            "/boot/EFI/takt",
            "/var/lib/takt/trials",
            "/var/lib/takt-trials",
        ];
        let files_in = |folder: &'static str| {
            let names = self.machine.list(folder).unwrap_or_default().into_iter();
            names.map(move |name| Path::new(folder).join(name))
        };
        let files = folders.into_iter().flat_map(files_in);
        files.chain(["/boot/loader/loader.conf".into()]).collect()
    }

    pub(super) fn damage(&self, file: impl AsRef<Path>, damage: Damage) {
        let mut content = fs::read(self.machine.path(&file)).unwrap();
        match damage {
            Damage::Empty => content.clear(),
            Damage::LostEnd => content.truncate(content.len() * 3 / 4),
            Damage::Zeroed => content.fill(0),
        }
        self.put(file, content);
    }
}
