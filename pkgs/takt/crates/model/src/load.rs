//! The named loads that a benchmark can put on the housekeeping CPUs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Load {
    Cpu,
    Cache,
    Memory,
    Disk,
    Network,
}

impl Load {
    pub const ALL: [Self; 5] = [
        Self::Cpu,
        Self::Cache,
        Self::Memory,
        Self::Disk,
        Self::Network,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cache => "cache",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Network => "network",
        }
    }
}
