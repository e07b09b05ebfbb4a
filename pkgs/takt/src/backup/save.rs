//! Writing a backup. Its folder gets its name only when all of it has been read back.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use takt_model::versioned;
use takt_sys::paths::STATE_FOLDER;
use takt_sys::space::Space;
use takt_sys::{Machine, files, programs, text};

use super::{Archive, CHECKSUMS, MANIFEST, Manifest, copy_with_checksum, relative, tar, verify};

/// Does the work while those guests are down. Returns for how many seconds it stopped any.
pub type Pause<'a> = dyn Fn(&[String], &mut dyn FnMut() -> Result<()>) -> Result<Option<u64>> + 'a;

pub struct Draft<'a> {
    machine: &'a Machine,
    folder: PathBuf,
    partial: PathBuf,
    /// With the sizes that are to be expected.
    pub manifest: Manifest,
}

impl<'a> Draft<'a> {
    /// Refuses what can be foreseen, so that no guest is stopped in vain.
    pub fn new(machine: &'a Machine, mut manifest: Manifest, folder: &Path) -> Result<Self> {
        let shown = folder.display();
        ensure!(
            folder.symlink_metadata().is_err(),
            "{shown} exists; give each backup a new name"
        );
        let folder = std::path::absolute(folder)?;
        let place = (folder.parent().and_then(|it| it.canonicalize().ok()))
            .with_context(|| format!("there is no folder to hold {shown}; mount the drive"))?;
        let mut saved = manifest.archives.iter().flat_map(|it| &it.paths);
        ensure!(
            !saved.any(|it| place.starts_with(machine.path(it))),
            "{shown} would be a part of its own backup; name a folder on another drive"
        );
        for index in 0..manifest.archives.len() {
            manifest.archives[index].bytes = expected_bytes(machine, &manifest, index)?;
        }
        let name = folder.file_name().context("the backup needs a name")?;
        let partial = place.join(format!(".{}.partial", name.display()));
        discard(&partial)?;
        ensure_room(&place, &manifest)?;
        Ok(Self {
            machine,
            folder,
            partial,
            manifest,
        })
    }

    /// As when someone has forgotten to mount the drive.
    pub fn is_on_own_disk(&self) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
        let own = ["/", STATE_FOLDER].map(|it| device(&self.machine.path(it)));
        own.contains(&self.partial.parent().and_then(device))
    }

    pub fn save(mut self, pause: &Pause, may_go_on: &dyn Fn() -> Result<()>) -> Result<Manifest> {
        let saved = self.write(pause, may_go_on);
        if saved.is_err() {
            let _ = discard(&self.partial);
        }
        saved.with_context(|| format!("{} was not made", self.folder.display()))
    }

    fn write(&mut self, pause: &Pause, may_go_on: &dyn Fn() -> Result<()>) -> Result<Manifest> {
        files::make_private_folder(&self.partial)?;
        let mut checksums = Vec::new();
        for index in 0..self.manifest.archives.len() {
            may_go_on()?;
            let archive = &self.manifest.archives[index];
            let path = self.partial.join(&archive.file);
            let mut file = File::create(&path)?;
            let mut command = archiver(self.machine, &self.manifest, index, "-");
            let stopped_s = pause(&archive.guests, &mut || {
                pack(&mut command, archive, &mut file, may_go_on).map(|it| checksums.push(it))
            })?;
            (file.sync_all()).with_context(|| format!("cannot write {}", path.display()))?;
            let archive = &mut self.manifest.archives[index];
            (archive.bytes, archive.stopped_s) = (file.metadata()?.len(), stopped_s);
        }
        let json = versioned::to_json(&self.manifest)?;
        let mut file = File::create(self.partial.join(MANIFEST))?;
        let line = copy_with_checksum(&mut json.as_bytes(), &mut file, MANIFEST, may_go_on)?;
        checksums.push(line);
        file.sync_all()?;
        let checksums = checksums.join("\n") + "\n";
        files::write_atomically(&self.partial.join(CHECKSUMS), &checksums)?;
        let read = verify(&self.partial).context("the drive returns other data; use another")?;
        files::rename(&self.partial, &self.folder)?;
        Ok(read)
    }
}

fn discard(partial: &Path) -> Result<()> {
    match partial.exists() {
        true => fs::remove_dir_all(partial).context("cannot remove an unfinished backup"),
        false => Ok(()),
    }
}

fn ensure_room(place: &Path, manifest: &Manifest) -> Result<()> {
    let (needed, free) = (manifest.bytes(), Space::of(place)?.free_bytes);
    ensure!(
        needed < free,
        "the backup takes {} MiB, and {} has room for {} MiB; use a larger, writable drive",
        needed.div_ceil(1 << 20),
        place.display(),
        free >> 20
    );
    let is_fat = rustix::fs::statfs(place)?.f_type as u64 == libc::MSDOS_SUPER_MAGIC as u64;
    ensure!(
        !is_fat || manifest.archives.iter().all(|it| it.bytes < 1 << 32),
        "an archive takes 4 GiB or more, which FAT cannot hold; format the drive as exFAT or ext4"
    );
    Ok(())
}

fn archiver(machine: &Machine, manifest: &Manifest, index: usize, to: &str) -> Command {
    let mut command = tar(&machine.path("/"));
    command.args(["--create", "--format=posix", "--sparse", "--totals"]);
    command.args(["--file", to, "--anchored", "--no-wildcards"]);
    let earlier = manifest.archives[..index].iter().flat_map(|it| &it.paths);
    for path in earlier.chain([&Path::new(STATE_FOLDER).join("lost+found")]) {
        command.arg("--exclude").arg(relative(path));
    }
    let paths = manifest.archives[index].paths.iter();
    command.arg("--").args(paths.map(|it| relative(it)));
    command
}

/// tar reads no file for an archive that goes to /dev/null.
fn expected_bytes(machine: &Machine, manifest: &Manifest, index: usize) -> Result<u64> {
    let done = programs::output(&mut archiver(machine, manifest, index, "/dev/null"))?;
    let said = text::decode(&done.stderr);
    let total = (said.lines()).find_map(|it| it.strip_prefix("Total bytes written: "));
    let bytes = total.and_then(|it| it.split(' ').next()?.parse().ok());
    (bytes.filter(|_| done.status.code() < Some(2)))
        .with_context(|| format!("cannot read what is to be saved: {said:.300}"))
}

/// Returns the archive's checksum, taken before the drive has seen it.
fn pack(
    tar: &mut Command,
    archive: &Archive,
    file: &mut File,
    may_go_on: &dyn Fn() -> Result<()>,
) -> Result<String> {
    /// tar's status if a file changed meanwhile. The host's logs may grow, and its runs be pruned.
    const CHANGED: Option<i32> = Some(1);
    let said = tempfile::NamedTempFile::new()?;
    tar.stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = tar
        .stderr(said.reopen()?)
        .spawn()
        .context("cannot run tar")?;
    let mut packed = child.stdout.take().context("tar has no output")?;
    let checksum = copy_with_checksum(&mut packed, file, &archive.file, may_go_on);
    drop(packed);
    let status = child.wait()?;
    let checksum = checksum.with_context(|| format!("cannot write {}", archive.file))?;
    let said = files::read_text(said.path(), 1 << 20).unwrap_or_default();
    ensure!(
        status.success() || status.code() == CHANGED && archive.guests.is_empty(),
        "tar failed ({status}); let nothing else use the guests' files: {said:.300}"
    );
    Ok(checksum)
}
