//! A PC made of files, with models of systemd-boot and of NixOS' boot menu installer.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use takt_model::plan::{GateSettings, Plan};
use takt_model::trial::{Generation, Outcome};
use takt_sys::boot_entry::{Counter, Entry, settings};
use takt_sys::boot_loader::BootLoader;
use takt_sys::files::power_cut::REFUSAL;
use takt_sys::history::History;
use takt_sys::nixos::PROFILES;
use takt_sys::state::RunState;
use takt_sys::{Machine, files, nixos};
use tempfile::TempDir;

use crate::gate::{self, Actions, Gate, Judgement};

const MENU_LIMIT: usize = 3;
const FIRMWARE: &str = "/sys/class/dmi/id/bios_version";
const PARAMETERS: &str = "quiet panic=10";

/// A system passes its trial if its name begins with "good". "crashing" fails only its probation.
pub(super) struct Pc {
    _folder: TempDir,
    pub machine: Machine,
    pub plan: Plan,
    pub settings: GateSettings,
    /// Each system that was booted, in order.
    pub boots: RefCell<Vec<String>>,
    /// The systems that the gate fell back to, and that could not start.
    pub dead_ends: RefCell<Vec<String>>,
    pub judged: Cell<usize>,
    pub wants_reboot: Cell<bool>,
    /// For a probation.
    pub is_released: Cell<bool>,
    /// The system whose guests run.
    pub program: RefCell<String>,
}

pub(super) fn store_path(name: &str) -> PathBuf {
    Path::new("/nix/store").join(name)
}

pub(super) fn name_of(system: &Path) -> String {
    system.file_name().unwrap().to_string_lossy().into_owned()
}

fn kernel_of(entry: &Entry) -> Option<String> {
    let (_, kernel) = settings(&entry.text).find(|it| it.0 == "linux")?;
    Some(format!("/boot{kernel}"))
}

fn text_of(system: &Path) -> String {
    let name = name_of(system);
    format!(
        "linux /EFI/nixos/{name}.efi\noptions init=/nix/store/{name}/init {PARAMETERS}\nsort-key nixos"
    )
}

impl Actions for Pc {
    fn judge(&self, _: &dyn Fn(&str)) -> Judgement {
        self.judged.set(self.judged.get() + 1);
        assert_eq!(self.gate_state().0, Outcome::OnTrial);
        assert!(!gate::allows_control(&self.machine, &self.plan).unwrap());
        let is_fast = self.booted().starts_with("good") || self.booted() == "crashing";
        let fails = !is_fast || self.has_slow_firmware();
        Judgement {
            reasons: fails.then(|| "too slow".into()).into_iter().collect(),
            runs: Vec::new(),
        }
    }

    fn has_probation(&self) -> bool {
        true
    }

    fn watch_probation(&self) -> Result<()> {
        assert!(gate::allows_control(&self.machine, &self.plan).unwrap());
        self.is_released.set(true);
        anyhow::ensure!(self.program.borrow().starts_with("good"), "it crashed");
        Ok(())
    }

    fn hold_guests(&self) -> Result<()> {
        self.is_released.set(false);
        Ok(())
    }

    fn make_default(&self, generation: &Generation) -> Result<()> {
        match generation.number {
            Some(number) => self.switch_generation(number)?,
            None => self.add_generation(&generation.system)?,
        }
        self.install_menu(&generation.system)
    }

    fn reboot(&self) -> Result<()> {
        self.wants_reboot.set(true);
        Ok(())
    }
}

impl Pc {
    pub(super) fn new(tries: u32) -> Self {
        REFUSAL.set(None);
        // In memory, since each write is synced.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        let folder = folder.unwrap();
        for path in ["proc", "boot/loader/entries", &PROFILES[1..]] {
            fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        let plan = Plan::from_json(include_str!("../../../tests/fixtures/plan-v1.json")).unwrap();
        Self {
            machine: Machine::at(folder.path()).unwrap(),
            _folder: folder,
            settings: GateSettings {
                tries,
                menu_limit: Some(MENU_LIMIT),
                ..plan.gate.clone().unwrap()
            },
            plan,
            dead_ends: RefCell::default(),
            boots: RefCell::default(),
            judged: Cell::default(),
            wants_reboot: Cell::default(),
            is_released: Cell::default(),
            program: RefCell::default(),
        }
    }

    /// With "good" kept, and a newer system in the menu that was never booted.
    pub(super) fn commissioned(tries: u32) -> Self {
        let pc = Self::new(tries);
        pc.rebuild("good");
        pc.power_on();
        pc.rebuild("untried");
        pc
    }

    pub(super) fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.machine.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(super) fn loader(&self) -> BootLoader<'_> {
        BootLoader::of(&self.machine, &self.settings)
    }

    pub(super) fn gate(&self) -> Gate<'_> {
        Gate::new(&self.machine, &self.settings, self).unwrap()
    }

    pub(super) fn booted(&self) -> String {
        self.boots.borrow().last().unwrap().clone()
    }

    pub(super) fn in_service(&self) -> String {
        name_of(&nixos::in_service(&self.machine).unwrap().system)
    }

    /// It outlasts a boot. No system passes on "slow".
    pub(super) fn flash(&self, firmware: &str) {
        self.put(FIRMWARE, firmware);
    }

    pub(super) fn has_slow_firmware(&self) -> bool {
        self.machine.read(FIRMWARE).is_ok_and(|it| it == "slow")
    }

    pub(super) fn run_guests_of(&self, system: &Path) -> Result<()> {
        self.program.replace(name_of(system));
        Ok(())
    }

    /// To the staged system, as takt-update.service does it.
    pub(super) fn update(&self) {
        let staged = self.loader().staged().unwrap();
        if let Some(next) = staged.filter(|it| name_of(&it.system) != self.in_service()) {
            let attempt = || {
                self.run_guests_of(&next.system)
                    .and_then(|()| self.watch_probation())
            };
            let _ = self
                .gate()
                .try_update(&next.system, &["plc".into()], attempt);
            let _ = self.gate().end_update(|it| self.run_guests_of(it));
        }
    }

    pub(super) fn undo_update(&self) -> Result<()> {
        let earlier = self.gate().system_before_update()?;
        self.gate()
            .undo_update(&earlier, |it| self.run_guests_of(it))
    }

    pub(super) fn gate_state(&self) -> (Outcome, String) {
        let gate = RunState::of(&self.machine).gate().unwrap().unwrap();
        (gate.state, gate.detail)
    }

    pub(super) fn history(&self) -> Vec<(String, Outcome)> {
        let trials = History::read(&self.machine).trials;
        (trials.iter())
            .map(|it| (name_of(&it.generation.system), it.verdict))
            .collect()
    }

    /// The booted, the profile's, the staged, the last good and the protected system.
    pub(super) fn systems(&self) -> [String; 5] {
        [
            self.booted(),
            name_of(&nixos::profile(&self.machine).unwrap().system),
            name_of(&self.loader().staged().unwrap().unwrap().system),
            name_of(&self.loader().last_good().unwrap().unwrap().system),
            self.machine
                .link_name("/nix/var/nix/gcroots/takt/last-good")
                .unwrap(),
        ]
    }

    fn generations(&self) -> Vec<(u32, PathBuf)> {
        let read = |number| {
            let system = self
                .machine
                .link_target(format!("{PROFILES}/system-{number}-link"));
            Some((number, system?))
        };
        (1..50).filter_map(read).collect()
    }

    fn switch_generation(&self, number: u32) -> Result<()> {
        let link = self.machine.path(nixos::SYSTEM_PROFILE);
        files::link_atomically(&link, Path::new(&format!("system-{number}-link")))
    }

    /// Like Nix, makes no new generation of the newest one's system.
    fn add_generation(&self, system: &Path) -> Result<()> {
        let number = match self.generations().pop() {
            Some((newest, same)) if same == system => newest,
            newest => newest.map_or(1, |(number, _)| number + 1),
        };
        let link = self
            .machine
            .path(format!("{PROFILES}/system-{number}-link"));
        files::link_atomically(&link, system)?;
        self.switch_generation(number)
    }

    pub(super) fn delete_old_generations(&self) {
        let current = nixos::profile(&self.machine).unwrap().number;
        for (number, _) in self
            .generations()
            .into_iter()
            .filter(|it| Some(it.0) != current)
        {
            fs::remove_file(
                self.machine
                    .path(format!("{PROFILES}/system-{number}-link")),
            )
            .unwrap();
        }
    }

    pub(super) fn rebuild(&self, name: &str) {
        self.try_rebuild(name).unwrap();
    }

    pub(super) fn try_rebuild(&self, name: &str) -> Result<()> {
        for (file, content) in [
            ("init", ""),
            ("kernel", name),
            ("kernel-params", PARAMETERS),
        ] {
            self.put(store_path(name).join(file), content);
        }
        self.add_generation(&store_path(name))?;
        self.install_menu(&store_path(name))
    }

    fn entries(&self) -> Vec<Entry> {
        let folder = self.machine.path("/boot/loader/entries");
        let files = fs::read_dir(folder)
            .unwrap()
            .map(|file| file.unwrap().path());
        files
            .filter_map(|file| Entry::parse(&file, fs::read_to_string(&file).unwrap()))
            .collect()
    }

    fn install_menu(&self, default: &Path) -> Result<()> {
        let menu: Vec<_> = self
            .generations()
            .into_iter()
            .rev()
            .take(MENU_LIMIT)
            .collect();
        let id_of =
            |number: u32, system: &Path| format!("nixos-{number:02}-{}-id", name_of(system));
        for name in self.machine.list("/boot/loader/entries")? {
            let file = self.machine.path("/boot/loader/entries").join(&name);
            let is_wanted = |(number, system): &(u32, PathBuf)| {
                name.starts_with(&id_of(*number, system))
                    && fs::read(&file).unwrap() == text_of(system).as_bytes()
            };
            if name.starts_with("nixos-") && !menu.iter().any(is_wanted) {
                files::remove(&file)?;
            }
        }
        for kernel in self.machine.list("/boot/EFI/nixos").unwrap_or_default() {
            if !menu
                .iter()
                .any(|(_, system)| kernel == name_of(system) + ".efi")
            {
                files::remove(&self.machine.path("/boot/EFI/nixos").join(kernel))?;
            }
        }
        let mut config = String::new();
        for (number, system) in &menu {
            let (id, name) = (id_of(*number, system), name_of(system));
            let kernel = self.machine.path(format!("/boot/EFI/nixos/{name}.efi"));
            if !kernel.exists() {
                files::write_atomically(&kernel, &name)?;
            }
            if !self.entries().iter().any(|entry| entry.id == id) {
                let file = format!("/boot/loader/entries/{id}+{}.conf", self.settings.tries);
                files::write_atomically(&self.machine.path(file), &text_of(system))?;
            }
            if system == default && config.is_empty() {
                config = format!("preferred {id}.conf\n");
            }
        }
        let config_file = self.machine.path("/boot/loader/loader.conf");
        files::write_atomically(&config_file, &(config + "default nixos-*\n"))?;
        gate::stage(&self.machine, &self.settings)
    }

    pub(super) fn default_entry(&self) -> Option<Entry> {
        let value = |text: &str, key| {
            settings(text)
                .find(|it| it.0 == key)
                .map(|it| it.1.to_owned())
        };
        let mut entries = self.entries();
        entries.retain(|it| kernel_of(it).is_some_and(|kernel| self.machine.has(kernel)));
        entries.sort_by_key(|it| {
            (
                it.is_bad(),
                value(&it.text, "sort-key").is_none(),
                value(&it.text, "sort-key"),
                std::cmp::Reverse(it.id.clone()),
            )
        });
        let config = self.machine.read("/boot/loader/loader.conf").unwrap();
        let config = config.split('\0').next().unwrap();
        let first_match = |key| {
            let pattern = value(config, key)?;
            let is_match = |name: String| match pattern.split_once('*') {
                Some((start, end)) => name.starts_with(start) && name.ends_with(end),
                None => name == pattern,
            };
            (entries.iter()).find(|it| is_match(format!("{}.conf", it.id)))
        };
        let preferred = first_match("preferred").filter(|it| !it.is_bad());
        preferred
            .or_else(|| first_match("default"))
            .or(entries.first())
            .cloned()
    }

    pub(super) fn can_start(&self, entry: &Entry) -> bool {
        let kernel = kernel_of(entry).and_then(|it| self.machine.read(it).ok());
        kernel == Some(name_of(&entry.system)) && entry.text.contains(PARAMETERS)
    }

    /// Whether some entry in the menu would start it.
    pub(super) fn is_whole(&self, name: &str) -> bool {
        (self.entries().iter()).any(|it| it.system == store_path(name) && self.can_start(it))
    }

    /// Up to the start of user space.
    pub(super) fn boot(&self, entry: &Entry) {
        let is_staged = self.loader().staged_id().unwrap().as_ref() == Some(&entry.id);
        if !self.can_start(entry) && self.wants_reboot.get() && !is_staged {
            self.dead_ends.borrow_mut().push(name_of(&entry.system));
        }
        for volatile in ["/run", "/sys/firmware"] {
            let _ = fs::remove_dir_all(self.machine.path(volatile));
        }
        if let Some(Counter { left, done }) = entry.counter {
            let counted = entry.file_with(Some(Counter {
                left: left.saturating_sub(1),
                done: done + 1,
            }));
            fs::rename(&entry.file, &counted).unwrap();
            let text = format!("\u{6}\0\\loader\\entries\\{}\0", name_of(&counted));
            let variable = "/sys/firmware/efi/efivars/LoaderBootCountPath-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
            self.put(
                variable,
                text.encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect::<Vec<_>>(),
            );
        }
        self.boots.borrow_mut().push(name_of(&entry.system));
        self.put(
            "/proc/sys/kernel/random/boot_id",
            self.boots.borrow().len().to_string(),
        );
        fs::create_dir(self.machine.path("/run")).unwrap();
        std::os::unix::fs::symlink(&entry.system, self.machine.path("/run/booted-system")).unwrap();
        self.wants_reboot.set(false);
        self.is_released.set(false);
        self.program.replace(self.booted());
    }

    pub(super) fn boot_default(&self) {
        self.boot(&self.default_entry().unwrap());
    }

    /// Boots, and boots again for as long as the gate asks to. Where a system cannot start,
    /// someone cycles the power. Returns whether one came up.
    pub(super) fn try_power_on(&self) -> bool {
        self.wants_reboot.set(false);
        let mut is_dead = false;
        for _ in 0..20 {
            let Some(entry) = self.default_entry() else {
                return false;
            };
            self.boot(&entry);
            is_dead = !self.can_start(&entry);
            if !is_dead {
                self.gate().run().unwrap();
                if !self.wants_reboot.get() {
                    return true;
                }
            }
        }
        assert!(is_dead, "a reboot loop: {:?}", self.boots);
        false
    }

    pub(super) fn power_on(&self) {
        assert!(self.try_power_on() && self.dead_ends.borrow().is_empty());
    }

    /// Whether the metrics show an update that went well. `takt status --wait` asks no less.
    pub(super) fn looks_updated(&self) -> bool {
        let gate = RunState::of(&self.machine).gate().unwrap();
        gate.is_some_and(|it| it.state == Outcome::Kept)
            && nixos::profile(&self.machine).unwrap().system == store_path(&self.in_service())
            && matches!(gate::rolled_back(&self.machine, &self.plan), Ok(None))
    }
}
