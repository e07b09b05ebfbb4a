//! Names from the PCI ID Repository's pci.ids.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use takt_sys::files;

const MAX_BYTES: u64 = 32 << 20;
const DISTRIBUTIONS_PLACES: [&str; 2] = ["/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"];

/// By `8086`, `8086:10d3`, `C 02` or `C 02:00`: vendor, device, class and subclass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PciNames(pub BTreeMap<String, String>);

impl PciNames {
    /// The `wanted` names in this computer's pci.ids. Without that file there are none.
    pub fn look_up(wanted: &BTreeSet<String>) -> Self {
        // package.nix sets the variable for the build.
        let built_in = option_env!("TAKT_PCI_IDS")
            .into_iter()
            .chain(DISTRIBUTIONS_PLACES);
        let mut places = (env::var_os("TAKT_PCI_IDS").map(PathBuf::from).into_iter())
            .chain(built_in.map(PathBuf::from));
        let text = places.find_map(|path| files::read_text(&path, MAX_BYTES).ok());
        Self::parse(&text.unwrap_or_default(), wanted)
    }

    fn parse(text: &str, wanted: &BTreeSet<String>) -> Self {
        let mut names = BTreeMap::new();
        let mut parent = "";
        // Two tabs begin a subsystem or a programming interface.
        let lines = text
            .lines()
            .filter(|line| !line.starts_with('#') && !line.starts_with("\t\t"));
        for (id, name) in lines.filter_map(|line| line.split_once("  ")) {
            let key = match id.strip_prefix('\t') {
                Some(_) if !wanted.contains(parent) => continue,
                Some(child) => format!("{parent}:{child}"),
                None => {
                    parent = id;
                    id.to_owned()
                }
            };
            if wanted.contains(&key) {
                names.insert(key, name.trim().to_owned());
            }
        }
        Self(names)
    }
}
