//! The named loads that a benchmark can put on a machine.

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    Cpu,
    Cache,
    Memory,
    Disk,
    Network,
    /// Inside the measured guest.
    Guest,
    /// The events of a plant's day.
    Day,
    /// On the port that leads to this peer.
    Nic(IpAddr),
}

impl Load {
    /// All that stress-ng puts on the housekeeping CPUs.
    pub const ALL: [Self; 5] = [
        Self::Cpu,
        Self::Cache,
        Self::Memory,
        Self::Disk,
        Self::Network,
    ];
    pub const HELP: &str = "cpu, cache, memory, disk, network, guest, day or nic=ADDRESS";

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cache => "cache",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Guest => "guest",
            Self::Day => "day",
            Self::Nic(_) => "nic",
        }
    }

    /// Each once and in one order, however they were listed.
    pub fn sorted(loads: impl IntoIterator<Item = Self>) -> Vec<Self> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(loads))
    }
}

impl FromStr for Load {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        if let Some(peer) = word.strip_prefix("nic=") {
            let remedy = "give nic the IP address of a computer that answers pings";
            return peer.parse().map(Self::Nic).context(remedy);
        }
        let mut plain = Self::ALL.into_iter().chain([Self::Guest, Self::Day]);
        (plain.find(|it| it.name() == word)).with_context(|| format!("use {}", Self::HELP))
    }
}
