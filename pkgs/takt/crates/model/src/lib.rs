//! Plain data and its rules. Nothing here touches the machine.

pub mod bus;
pub mod cpu_set;
pub mod day;
pub mod diff;
pub mod exchanges;
pub mod finding;
pub mod guest;
pub mod health;
pub mod identity;
pub mod load;
pub mod measurement;
pub mod plan;
pub mod run;
pub mod text;
pub mod tour;
pub mod trial;
pub mod verdict;
pub mod versioned;
