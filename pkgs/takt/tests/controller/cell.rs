//! A channel in a folder, the controller as a process on it, and a chip in a file.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use takt::channel::Geometry;
use takt::channel::server::Server;
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

pub(crate) fn compiled(name: &str, sources: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let flags =
        "-std=gnu17 -D_GNU_SOURCE -pthread -fsanitize=undefined -fsanitize-undefined-trap-on-error";
    let line = format!("cc {flags} -Iinclude {sources} -o \"$0\"");
    let mut shell = Command::new("sh");
    let status = shell
        .args(["-c", &line])
        .arg(&program)
        .current_dir(CRATE)
        .status();
    assert!(status.unwrap().success());
    program
}

pub(crate) static CONTROLLER: LazyLock<PathBuf> =
    LazyLock::new(|| compiled("takt-robot", "../takt-robot/*.c tests/controller/chip.c"));

pub(crate) struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Process {
    /// The exit status, and what it printed.
    pub(crate) fn end(mut self) -> (Option<i32>, String) {
        eventually(|| self.0.try_wait().unwrap().is_some());
        let printed = std::io::read_to_string(self.0.stdout.take().unwrap());
        (self.0.wait().unwrap().code(), printed.unwrap())
    }
}

pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) struct Cell {
    pub server: Server,
    pub folder: TempDir,
}

impl Cell {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let server = Server::start(folder.path(), Geometry::new(256, 252).unwrap()).unwrap();
        let cell = Self { server, folder };
        cell.power_up_chip();
        cell
    }

    pub(crate) fn chip(&self) -> PathBuf {
        self.folder.path().join("chip")
    }

    /// Asleep, at 200 Hz, and with every output off.
    pub(crate) fn power_up_chip(&self) {
        let mut registers = [0u8; 256];
        (registers[0], registers[1], registers[0xfe]) = (0x11, 0x04, 0x1e);
        (0..16).for_each(|output| registers[9 + 4 * output] = 0x10);
        let mut options = fs::File::options();
        let file = options
            .create(true)
            .write(true)
            .truncate(false)
            .open(self.chip());
        file.unwrap().write_all_at(&registers, 0).unwrap();
    }

    pub(crate) fn registers(&self) -> Vec<u8> {
        fs::read(self.chip()).unwrap()
    }

    /// Each joint's pulse in counts of 4.88 µs; 4096 is off.
    pub(crate) fn counts(&self) -> [u16; 6] {
        let registers = self.registers();
        std::array::from_fn(|it| u16::from_le_bytes([registers[8 + 4 * it], registers[9 + 4 * it]]))
    }

    /// Later flags replace these.
    pub(crate) fn controller(&self, flags: &str) -> Process {
        let usual = "--driver pca9685 --priority 0 --speed-deg-s 1000 --hold-after-ms 60000";
        let mut command = Command::new(&*CONTROLLER);
        command
            .args(usual.split(' '))
            .args(flags.split_whitespace());
        command.arg("--device").arg(self.chip());
        command.arg("--channel-file").arg(self.server.memory_path());
        Process(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn command(&self, words: &str) -> Command {
        let mut takt = Command::new(env!("CARGO_BIN_EXE_takt"));
        takt.arg("robot")
            .args(words.split(' '))
            .current_dir(&self.folder);
        takt.arg("--socket").arg(self.server.socket());
        takt
    }

    pub(crate) fn takt(&self, words: &str) -> Value {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(words).arg("--json").output().unwrap();
        assert!(
            status.success(),
            "{}",
            String::from_utf8_lossy(&[stdout, stderr].concat())
        );
        serde_json::from_slice(&stdout).unwrap()
    }

    pub(crate) fn refusal(&self, words: &str) -> String {
        let before = self.registers();
        let output = self.command(words).output().unwrap();
        assert_eq!((output.status.code(), self.registers()), (Some(2), before));
        String::from_utf8(output.stderr).unwrap()
    }

    pub(crate) fn in_background(&self, words: &str) -> Process {
        Process(self.command(words).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// A move of 45 s, once it shows at the chip.
    pub(crate) fn slow_move(&self) -> Process {
        self.takt("enable 0 0 0 0 0 0");
        let mover = self.in_background("move 1=90 --speed-deg-s 2");
        eventually(|| self.counts()[0] > 307);
        mover
    }
}
