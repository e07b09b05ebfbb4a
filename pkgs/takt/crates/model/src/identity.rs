//! Whose machine it is. modules/host/identity.nix writes it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
pub struct Identity {
    /// The customer [default: takt.identity, as for the next four]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub customer: Option<String>,
    /// The order
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub order: Option<String>,
    /// The machine
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub machine: Option<String>,
    /// The machine's serial number
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub serial_number: Option<String>,
    /// Who has tested it
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub tester: Option<String>,
}

impl Identity {
    pub fn or(self, other: Self) -> Self {
        Self {
            customer: self.customer.or(other.customer),
            order: self.order.or(other.order),
            machine: self.machine.or(other.machine),
            serial_number: self.serial_number.or(other.serial_number),
            tester: self.tester.or(other.tester),
        }
    }

    pub fn labelled(&self) -> [(&'static str, Option<&String>); 5] {
        [
            ("Customer", self.customer.as_ref()),
            ("Order", self.order.as_ref()),
            ("Machine", self.machine.as_ref()),
            ("Serial number", self.serial_number.as_ref()),
            ("Tester", self.tester.as_ref()),
        ]
    }
}
