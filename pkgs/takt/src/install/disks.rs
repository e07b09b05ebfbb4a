//! The machine's disks: what they are, what they hold, and who uses them.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use takt_sys::{Machine, files, programs, text};

use super::tools::{self, Tools};

/// Where a live image has its medium and its store.
const MEDIUM_MOUNT_POINTS: [&str; 2] = ["/iso", "/nix/.ro-store"];
/// The kernel counts in these, whatever the disk's own are.
const KERNEL_SECTOR_BYTES: u64 = 512;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Disk {
    pub name: String,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub bytes: u64,
    pub sector_bytes: u64,
    pub is_read_only: bool,
    /// A loop device or a RAM disk.
    pub is_virtual: bool,
    /// Whether the running live image is mounted from it, by whatever way.
    pub holds_live_image: bool,
    /// Each as a sentence.
    pub uses: Vec<String>,
    /// The loadable modules that it is reached through.
    pub modules: Vec<String>,
    /// Why its content is not known.
    pub unreadable: Option<String>,
    /// What lies on the disk as a whole.
    pub content: Option<Content>,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Partition {
    pub device: String,
    pub start_bytes: u64,
    pub bytes: u64,
    /// GPT's UUID, or MBR's number, in lower case.
    pub kind: String,
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub content: Option<Content>,
}

/// A file system, or whatever else has a signature.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Content {
    pub kind: String,
    pub label: Option<String>,
}

impl Disk {
    pub fn path(&self) -> PathBuf {
        Path::new("/dev").join(&self.name)
    }

    /// Each with the device that it is on.
    pub(crate) fn contents(&self) -> impl Iterator<Item = (&str, &Content)> {
        let parts = (self.partitions.iter()).map(|it| (&it.device, &it.content));
        let all = [(&self.name, &self.content)].into_iter().chain(parts);
        all.filter_map(|(device, content)| Some((device.as_str(), content.as_ref()?)))
    }
}

/// A block device as lsblk shows it. Its children are its partitions and what is stacked on it.
#[derive(Deserialize)]
struct Node {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "maj:min")]
    number: String,
    size: Option<u64>,
    start: Option<u64>,
    ro: bool,
    #[serde(rename = "log-sec")]
    sector_bytes: Option<u64>,
    model: Option<String>,
    serial: Option<String>,
    mountpoints: Vec<Option<String>>,
    #[serde(default)]
    children: Vec<Node>,
}

fn block_devices(tools: &Tools) -> Result<Vec<Node>> {
    #[derive(Deserialize)]
    struct Listing {
        blockdevices: Vec<Node>,
    }
    let columns = "NAME,TYPE,MAJ:MIN,SIZE,START,RO,LOG-SEC,MODEL,SERIAL,MOUNTPOINTS";
    // --all, since an array that has not started has no size, and yet holds its members.
    let arguments = ["--json", "--bytes", "--all", "--output", columns];
    Ok(tools::json::<Listing>(tools.command("lsblk").args(arguments))?.blockdevices)
}

/// The number of the device that a loop device reads: directly, or through a file on it.
fn backing_number(machine: &Machine, node: &Node) -> Option<String> {
    let file = machine.read(format!("/sys/block/{}/loop/backing_file", node.name));
    let file = fs::metadata(file.ok()?).ok()?;
    let number = match file.file_type().is_block_device() {
        true => file.rdev(),
        false => file.dev(),
    };
    Some(format!("{}:{}", libc::major(number), libc::minor(number)))
}

/// A loop device claims nothing, so neither the kernel nor lsblk calls its backing busy.
type Loops<'a> = [(String, &'a Node)];

fn note_uses(node: &Node, loops: &Loops, disk: &mut Disk) {
    let name = &node.name;
    for place in node.mountpoints.iter().flatten() {
        disk.holds_live_image |= MEDIUM_MOUNT_POINTS.contains(&place.as_str());
        disk.uses.push(match place.as_str() {
            "[SWAP]" => format!("{name} is in use as swap; run swapoff"),
            _ => format!("{name} is mounted at {place}; unmount it"),
        });
    }
    let on_it = loops.iter().filter(|(number, _)| *number == node.number);
    for above in node.children.iter().chain(on_it.map(|(_, it)| *it)) {
        let remedy = match above.kind.as_deref() {
            Some("part") => None,
            Some("loop") => Some("detach that with 'losetup --detach'"),
            _ if above.name.starts_with("md") => Some("stop that with 'mdadm --stop'"),
            _ => Some("close that with 'dmsetup remove'"),
        };
        let held = remedy.map(|remedy| format!("{name} is held by {}; {remedy}", above.name));
        disk.uses.extend(held);
        note_uses(above, loops, disk);
    }
}

fn modules_of(machine: &Machine, name: &str) -> Vec<String> {
    let device = fs::canonicalize(format!("/sys/block/{name}")).unwrap_or_default();
    let modules = device.ancestors().map(|it| it.join("driver/module"));
    let mut modules: Vec<_> = modules.filter_map(|it| machine.link_name(it)).collect();
    // One that is built in has no state.
    modules.retain(|module| machine.has(format!("/sys/module/{module}/initstate")));
    modules.dedup();
    modules
}

/// From the disk itself: udev's database and the kernel's partitions can both be stale.
fn probe(tools: &Tools, disk: &Path, start_bytes: u64, bytes: u64) -> Result<Option<Content>> {
    const NOTHING: i32 = 2;
    const AMBIVALENT: i32 = 8;
    let mut blkid = tools.command("blkid");
    blkid.args(["--probe", "--output=export"]);
    blkid.args([format!("--offset={start_bytes}"), format!("--size={bytes}")]);
    let done = programs::output(blkid.arg(disk))?;
    let printed = text::decode(&done.stdout);
    let value = |key: &str| {
        let value = printed.lines().find_map(|line| line.strip_prefix(key));
        value.map(|it| it.replace("\\ ", " "))
    };
    let kind = match done.status.code() {
        Some(0 | NOTHING) => value("TYPE="),
        Some(AMBIVALENT) => Some("several signatures".into()),
        _ => bail!("blkid failed ({})", done.status),
    };
    let label = value("LABEL=");
    Ok(kind.map(|kind| Content { kind, label }))
}

pub(super) fn read_partitions(tools: &Tools, disk: &Path) -> Result<Vec<Partition>> {
    #[derive(Deserialize)]
    struct Dump {
        partitiontable: Table,
    }
    #[derive(Deserialize)]
    struct Table {
        sectorsize: u64,
        #[serde(default)]
        partitions: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        node: String,
        start: u64,
        size: u64,
        r#type: String,
        uuid: Option<String>,
        name: Option<String>,
    }

    // sfdisk takes a disk that fails to read for a blank one.
    (File::open(disk).and_then(|mut file| file.read_exact(&mut [0; 1 << 15])))
        .context("cannot read its partition table")?;
    let table = match tools::json::<Dump>(tools.command("sfdisk").arg("--json").arg(disk)) {
        Err(error) if error.to_string().contains("a recognized partition table") => {
            return Ok(Vec::new());
        }
        dump => dump?.partitiontable,
    };
    let partition = |entry: Entry| {
        let [start_bytes, bytes] =
            [entry.start, entry.size].map(|sectors| sectors.saturating_mul(table.sectorsize));
        Ok(Partition {
            device: entry.node.trim_start_matches("/dev/").to_owned(),
            start_bytes,
            bytes,
            kind: entry.r#type.to_lowercase(),
            uuid: entry.uuid.map(|it| it.to_lowercase()),
            name: entry.name,
            content: probe(tools, disk, start_bytes, bytes)?,
        })
    };
    table.partitions.into_iter().map(partition).collect()
}

pub(super) fn survey(machine: &Machine, tools: &Tools) -> Result<Vec<Disk>> {
    let nodes = block_devices(tools)?;
    let loops: Vec<_> = (nodes.iter())
        .filter_map(|node| Some((backing_number(machine, node)?, node)))
        .collect();
    let describe = |node: &Node| {
        let trimmed = |text: &Option<String>| text.as_ref().map(|it| it.trim().to_owned());
        let mut disk = Disk {
            name: node.name.clone(),
            model: trimmed(&node.model),
            serial: trimmed(&node.serial),
            bytes: node.size.unwrap_or(0),
            sector_bytes: node.sector_bytes.unwrap_or(KERNEL_SECTOR_BYTES),
            is_read_only: node.ro,
            is_virtual: (["loop", "ram", "zram"].iter()).any(|it| node.name.starts_with(it)),
            modules: modules_of(machine, &node.name),
            ..Disk::default()
        };
        let path = disk.path();
        note_uses(node, &loops, &mut disk);
        if disk.uses.is_empty() && files::is_claimed(&path).unwrap_or(false) {
            let claimed = "the kernel or a program holds it; reboot into the safe entry";
            disk.uses.push(claimed.into());
        }
        let read = read_partitions(tools, &path)
            .and_then(|partitions| Ok((partitions, probe(tools, &path, 0, disk.bytes)?)));
        match read {
            Ok(found) => (disk.partitions, disk.content) = found,
            Err(error) => disk.unreadable = Some(format!("{error:#}")),
        }
        disk
    };
    let is_disk =
        |node: &&Node| matches!(node.kind.as_deref(), Some("disk" | "loop")) && node.size > Some(0);
    Ok(nodes.iter().filter(is_disk).map(describe).collect())
}

/// Takes `sda`, `/dev/sda`, or a link to it.
pub fn find<'a>(disks: &'a [Disk], name: &Path) -> Result<&'a Disk> {
    let path = Path::new("/dev").join(name);
    let path = fs::canonicalize(&path).unwrap_or(path);
    let is_part = |it: &Partition| Path::new("/dev").join(&it.device) == path;
    let name = name.display();
    if let Some(whole) = (disks.iter()).find(|disk| disk.partitions.iter().any(is_part)) {
        bail!(
            "{name} is a partition; name a whole disk, as {}",
            whole.name
        );
    }
    (disks.iter().find(|disk| disk.path() == path))
        .with_context(|| format!("{name} is not a disk; 'takt install' lists them"))
}

/// The partition's device, once the kernel has it where the table does.
pub(super) fn device_of(tools: &Tools, disk: &Disk, partition: &Partition) -> Result<PathBuf> {
    let nodes = block_devices(tools)?;
    let parts = nodes.iter().filter(|node| node.name == disk.name);
    let is_it = |node: &&Node| {
        node.start == Some(partition.start_bytes / KERNEL_SECTOR_BYTES)
            && node.size == Some(partition.bytes)
    };
    let node = parts.flat_map(|node| &node.children).find(is_it);
    let node = node.with_context(|| format!("the kernel does not show {}", partition.device))?;
    Ok(Path::new("/dev").join(&node.name))
}
