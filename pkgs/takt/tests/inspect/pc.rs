//! The trees of PCs that takt has never seen.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use takt::model::cpu_set::CpuSet;
use tempfile::TempDir;

pub(crate) const CPU: &str = "sys/devices/system/cpu";
const FLAGS: &str = "pdpe1gb nonstop_tsc vmx";

pub(crate) struct Pc(TempDir);

fn sets(lists: &str) -> impl Iterator<Item = CpuSet> {
    lists
        .split_whitespace()
        .map(|it| CpuSet::from_list(it).unwrap())
}

impl Pc {
    /// With one socket and 16 GiB. `cores` has a CPU list for each.
    pub(crate) fn new(cores: &str) -> Self {
        let pc = Self(tempfile::tempdir().unwrap());
        pc.write(&format!("{CPU}/online"), &cores.replace(' ', ","));
        for core in sets(cores) {
            let list = core.to_string();
            pc.on_cpus(&list, "topology/thread_siblings_list", &list);
            pc.on_cpus(&list, "topology/physical_package_id", "0");
        }
        pc.processor("GenuineIntel", FLAGS);
        pc.write("proc/meminfo", "MemTotal:       16200000 kB");
        pc
    }

    /// Four cores of two threads, then two clusters of four.
    pub(crate) fn hybrid() -> Self {
        let pc = Self::new("0-1 2-3 4-5 6-7 8 9 10 11 12 13 14 15");
        pc.caches(2, "1280K", "0-1 2-3 4-5 6-7");
        pc.caches(2, "2048K", "8-11 12-15");
        pc.caches(3, "18432K", "0-15");
        pc
    }

    /// Each socket is a node of three cores. The fieldbus card is on the first.
    pub(crate) fn two_sockets() -> Self {
        let cores = "0,6 1,7 2,8 3,9 4,10 5,11";
        let pc = Self::new(cores);
        pc.caches(2, "1024K", cores);
        pc.caches(3, "8192K", "0-2,6-8 3-5,9-11");
        for (node, cpus) in ["0-2,6-8", "3-5,9-11"].into_iter().enumerate() {
            let folder = format!("sys/devices/system/node/node{node}");
            pc.on_cpus(cpus, "topology/physical_package_id", &node.to_string());
            pc.write(&format!("{folder}/cpulist"), cpus);
            pc.write(
                &format!("{folder}/meminfo"),
                &format!("Node {node} MemTotal: 8100000 kB"),
            );
        }
        pc.device("0000:00:01.0", "8086:1901", "060400", 3, "pcieport");
        pc.device("0000:03:00.0", "5112:2200", "028000", 3, "");
        pc
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        fs::write(self.place(path), format!("{content}\n")).unwrap();
    }

    pub(crate) fn remove(&self, path: &str) {
        let path = self.root().join(path);
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .unwrap();
    }

    pub(crate) fn on_cpus(&self, cpus: &str, file: &str, content: &str) {
        for cpu in CpuSet::from_list(cpus).unwrap().iter() {
            self.write(&format!("{CPU}/cpu{cpu}/{file}"), content);
        }
    }

    pub(crate) fn processor(&self, vendor: &str, flags: &str) {
        let text = format!(
            "processor\t: 0\nvendor_id\t: {vendor}\nmodel name\t: Made Up 9\nflags\t\t: {flags}"
        );
        self.write("proc/cpuinfo", &text);
    }

    pub(crate) fn caches(&self, level: u8, size: &str, groups: &str) {
        for cpus in groups.split(' ') {
            let level = level.to_string();
            for (file, content) in [
                ("level", &*level),
                ("size", size),
                ("shared_cpu_list", cpus),
            ] {
                self.on_cpus(cpus, &format!("cache/index{level}/{file}"), content);
            }
        }
    }

    /// Hangs a member of a folder of /sys/class, such as `net/eno1`, on a device.
    pub(crate) fn provide(&self, address: &str, member: &str, files: &[(&str, &str)]) {
        let place = format!("bus/pci/devices/{address}/{member}");
        for (file, content) in files {
            self.write(&format!("sys/{place}/{file}"), content);
        }
        let link = self.place(&format!("sys/class/{member}"));
        symlink(format!("../../{place}"), link).unwrap();
    }

    /// On node 0.
    pub(crate) fn device(&self, address: &str, id: &str, class: &str, group: u32, driver: &str) {
        let file = |name: &str| format!("sys/bus/pci/devices/{address}/{name}");
        for (name, digits) in [("vendor", &id[..4]), ("device", &id[5..]), ("class", class)] {
            self.write(&file(name), &format!("0x{digits}"));
        }
        self.write(&file("numa_node"), "0");
        let group = format!("../../../../kernel/iommu_groups/{group}");
        symlink(group, self.place(&file("iommu_group"))).unwrap();
        if !driver.is_empty() {
            symlink(
                format!("../../drivers/{driver}"),
                self.place(&file("driver")),
            )
            .unwrap();
        }
    }
}
