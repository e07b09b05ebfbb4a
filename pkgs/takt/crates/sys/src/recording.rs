//! The answers that a machine gave, kept so that they can be given again.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the kernel gave, or the error number with which it refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Outcome<T> {
    Given(T),
    Refused(i32),
}

impl<T> From<io::Result<T>> for Outcome<T> {
    fn from(result: io::Result<T>) -> Self {
        match result {
            Ok(value) => Self::Given(value),
            Err(error) => Self::Refused(error.raw_os_error().unwrap_or(libc::EIO)),
        }
    }
}

impl<T> From<Outcome<T>> for io::Result<T> {
    fn from(outcome: Outcome<T>) -> Self {
        match outcome {
            Outcome::Given(value) => Ok(value),
            Outcome::Refused(number) => Err(io::Error::from_raw_os_error(number)),
        }
    }
}

/// By absolute path, as it was asked for: links are not resolved.
pub type Outcomes<T> = BTreeMap<String, Outcome<T>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// Whether it is of a running machine, where a thread can end while it is read.
    pub live: bool,
    pub files: Outcomes<String>,
    /// The names in each, sorted.
    pub folders: Outcomes<Vec<String>>,
    pub links: Outcomes<String>,
    /// Whether each entry that exists has a write permission.
    pub writable: Outcomes<bool>,
    /// What no file says, by question.
    pub answers: BTreeMap<String, Result<Value, String>>,
}

impl Recording {
    /// What the folders' listings say of a path that was never asked for.
    pub fn exists(&self, path: &str) -> Option<bool> {
        let mut rest = path;
        while let Some((folder, name)) = rest.rsplit_once('/') {
            match self.folders.get(folder) {
                Some(Outcome::Refused(libc::ENOENT)) => return Some(false),
                Some(Outcome::Given(names)) => {
                    let is_listed = names.binary_search_by(|it| it.as_str().cmp(name)).is_ok();
                    return (!is_listed || rest == path).then_some(is_listed);
                }
                _ => rest = folder,
            }
        }
        None
    }
}
