//! The tree of files that a machine is read and tuned through.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::recording::{Outcome, Outcomes, Recording};
use crate::threads::Thread;
use crate::{files, text};

/// Above the interrupt table of a machine with 1024 CPUs.
const MAX_KERNEL_FILE_BYTES: u64 = 64 << 20;
/// A replay's root. Nothing can exist below it, so nothing on this computer is touched.
const NOWHERE: &str = "/dev/null";
const NOT_RECORDED: &str = "the snapshot does not hold it";

#[derive(Clone, Debug)]
pub struct Machine {
    root: PathBuf,
    memory: Option<Arc<Memory>>,
}

#[derive(Debug, Default)]
struct Memory {
    recording: Mutex<Recording>,
    /// What a replay had no answer to, and could not say so.
    gaps: Mutex<BTreeSet<String>>,
    threads: OnceLock<Option<Vec<Thread>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Memory {
    fn holding(recording: Recording) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            recording: Mutex::new(recording),
            ..Self::default()
        }))
    }
}

impl Machine {
    pub fn live() -> Self {
        Self {
            root: "/".into(),
            memory: None,
        }
    }

    pub fn at(root: &Path) -> Result<Self> {
        ensure!(
            root.join("sys").is_dir() || root.join("proc").is_dir(),
            "{} holds neither sys/ nor proc/; name the folder above them",
            root.display()
        );
        Ok(Self {
            root: root.canonicalize()?,
            memory: None,
        })
    }

    /// Answers from the recording alone.
    pub fn replaying(recording: Recording) -> Self {
        Self {
            root: NOWHERE.into(),
            memory: Memory::holding(recording),
        }
    }

    /// A view that asks each question once, and then repeats the answer.
    pub fn remembering(&self) -> Self {
        let blank = Recording {
            live: self.is_live(),
            ..Recording::default()
        };
        Self {
            root: self.root.clone(),
            memory: self.memory.clone().or_else(|| Memory::holding(blank)),
        }
    }

    /// A view whose reads are in no snapshot. `None` for a replay, which has no files.
    pub fn unrecorded(&self) -> Option<Self> {
        (!self.is_replay()).then(|| Self {
            root: self.root.clone(),
            memory: None,
        })
    }

    /// All that it remembers.
    pub fn recording(&self) -> Recording {
        let memory = self.memory.as_ref();
        memory.map_or_else(Recording::default, |it| locked(&it.recording).clone())
    }

    /// The paths that a replay has called missing without knowing, since the last call.
    pub fn take_gaps(&self) -> Vec<String> {
        let gaps = self.memory.iter().map(|it| &it.gaps);
        gaps.flat_map(|it| std::mem::take(&mut *locked(it)))
            .collect()
    }

    pub(super) fn remembered_threads(&self) -> Option<&OnceLock<Option<Vec<Thread>>>> {
        self.memory.as_ref().map(|memory| &memory.threads)
    }

    pub fn is_live(&self) -> bool {
        self.root == Path::new("/")
    }

    /// Whether its answers are, or once were, those of a running machine.
    pub(crate) fn was_live(&self) -> bool {
        self.is_live() || (self.memory.as_ref()).is_some_and(|it| locked(&it.recording).live)
    }

    fn is_replay(&self) -> bool {
        self.root == Path::new(NOWHERE)
    }

    fn note_gap(&self, path: &Path) {
        if let Some(memory) = self.memory.as_ref().filter(|_| self.is_replay()) {
            locked(&memory.gaps).insert(key_of(path));
        }
    }

    /// Where the machine's absolute `path` is on this computer. What is read
    /// that way is in no snapshot.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.note_gap(path);
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn look_up<T: Clone>(
        &self,
        path: &Path,
        table: fn(&mut Recording) -> &mut Outcomes<T>,
        from_disk: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(memory) = &self.memory else {
            return from_disk(&self.path(path));
        };
        let key = key_of(path);
        let mut recording = locked(&memory.recording);
        if let Some(outcome) = table(&mut recording).get(&key) {
            return outcome.clone().into();
        }
        if self.is_replay() {
            return Err(match recording.exists(&key) {
                Some(false) => io::Error::from_raw_os_error(libc::ENOENT),
                _ => io::Error::other(NOT_RECORDED),
            });
        }
        let outcome = Outcome::from(from_disk(&self.path(path)));
        table(&mut recording).insert(key, outcome.clone());
        outcome.into()
    }

    /// For callers that take every error for "no".
    fn known<T>(&self, path: &Path, outcome: io::Result<T>) -> Option<T> {
        if outcome.as_ref().is_err_and(is_unrecorded) {
            self.note_gap(path);
        }
        outcome.ok()
    }

    /// What only the running machine can answer, and no text file says. A snapshot
    /// keeps the answer under `question`.
    pub fn ask<T: Serialize + DeserializeOwned>(
        &self,
        question: &str,
        answer: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let recording = self.memory.as_ref().map(|memory| &memory.recording);
        let remembered = recording.and_then(|it| locked(it).answers.get(question).cloned());
        let outcome = match remembered {
            Some(outcome) => outcome,
            None if self.is_live() => {
                let value = answer().and_then(|it| Ok(serde_json::to_value(it)?));
                let outcome = value.map_err(|error| format!("{error:#}"));
                if let Some(recording) = recording {
                    (locked(recording).answers).insert(question.to_owned(), outcome.clone());
                }
                outcome
            }
            None => Err(format!("a saved machine cannot ask {question}")),
        };
        serde_json::from_value(outcome.map_err(|why| anyhow!(why))?)
            .with_context(|| format!("the saved answer of {question} is damaged"))
    }

    fn writability(&self, path: &Path) -> io::Result<bool> {
        self.look_up(
            path,
            |it| &mut it.writable,
            |local| Ok(!local.symlink_metadata()?.permissions().readonly()),
        )
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        match (self.writability(path), &self.memory) {
            (Err(error), Some(memory))
                if is_unrecorded(&error)
                    && locked(&memory.recording).exists(&key_of(path)) == Some(true) =>
            {
                true
            }
            (outcome, _) => self.known(path, outcome).is_some(),
        }
    }

    /// By the file's mode, whoever asks.
    pub fn is_writable(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        self.known(path, self.writability(path)) == Some(true)
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        let text = self.look_up(
            path,
            |it| &mut it.files,
            |local| {
                let bytes = files::read_bytes(local, MAX_KERNEL_FILE_BYTES)?;
                Ok(text::decode(&bytes).trim().to_owned())
            },
        );
        text.with_context(|| format!("cannot read {}", path.display()))
    }

    /// `None` when there is no such file.
    pub fn read_if_present(&self, path: &str) -> Result<Option<String>> {
        match self.read(path) {
            Err(error) if is_absent(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Sets a kernel knob, in one write as the kernel requires. Never creates a file.
    pub fn write(&self, path: impl AsRef<Path>, value: &str) -> Result<()> {
        let path = self.path(path);
        let file = fs::File::options().write(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
            .with_context(|| format!("cannot write {value:?} to {}", path.display()))
    }

    /// The sorted names in a folder.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let path = path.as_ref();
        let names = self.look_up(
            path,
            |it| &mut it.folders,
            |local| {
                let mut names = fs::read_dir(local)?
                    .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                    .collect::<io::Result<Vec<_>>>()?;
                names.sort();
                Ok(names)
            },
        );
        names.with_context(|| format!("cannot list {}", path.display()))
    }

    /// The names in a folder that are numbers, such as process ids.
    pub fn list_numbers(&self, path: impl AsRef<Path>) -> Result<Vec<u32>> {
        let names = self.list(path)?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let target = self.look_up(
            path.as_ref(),
            |it| &mut it.links,
            |local| Ok(fs::read_link(local)?.to_string_lossy().into_owned()),
        );
        target.map(PathBuf::from)
    }

    pub fn link_target(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        self.known(path.as_ref(), self.read_link(&path))
    }

    pub fn open_files(&self, pid: u32) -> Result<Vec<String>> {
        let descriptors = self.list(format!("/proc/{pid}/fd"))?.into_iter();
        let targets = descriptors.filter_map(|fd| self.link_target(format!("/proc/{pid}/fd/{fd}")));
        Ok(targets
            .map(|it| it.to_string_lossy().into_owned())
            .collect())
    }

    /// The last part of a link's target, which is how sysfs names a driver or a group.
    pub fn link_name(&self, path: impl AsRef<Path>) -> Option<String> {
        let target = self.link_target(path)?;
        Some(target.file_name()?.to_string_lossy().into_owned())
    }
}

fn is_unrecorded(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
}

fn key_of(path: &Path) -> String {
    format!("/{}", path.to_string_lossy().trim_matches('/'))
}

/// Whether the error says that a file or a process is not there, or no longer.
pub fn is_absent(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| {
        cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error() == Some(libc::ESRCH)
    })
}
