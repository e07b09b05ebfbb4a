//! The channel, with this machine's programs standing in for the guest's.

mod command;
mod doorbell;
mod hostile;
mod link;
mod ordering;
mod vectors;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use takt::channel::layout::GUEST;
use takt::channel::memory::Memory;
use takt::channel::ring::End;
use takt::channel::server::Server;
use takt::channel::{Geometry, Link};
use takt_sys::wait;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

fn eventually(mut holds: impl FnMut() -> bool) {
    let attempt = || {
        holds()
            .then_some(())
            .ok_or_else(|| anyhow::anyhow!("never"))
    };
    wait::retry(PATIENCE, Duration::from_millis(1), attempt).unwrap();
}

/// Compiles a C file of this folder.
fn compile(name: &str, folder: &Path) -> PathBuf {
    let (root, program) = (Path::new(env!("CARGO_MANIFEST_DIR")), folder.join(name));
    // In the build of takt-static, the only compiler has a prefix.
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    compiler.args(["-O2", "-I"]).arg(root.join("include"));
    compiler.arg(root.join(format!("tests/channel/{name}.c")));
    assert!(compiler.arg("-o").arg(&program).status().unwrap().success());
    program
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Guest {
    server: Server,
    geometry: Geometry,
    folder: TempDir,
}

impl Guest {
    fn new(slots: u32, max_message_bytes: u32) -> Self {
        let geometry = Geometry::new(slots, max_message_bytes).unwrap();
        let folder = TempDir::new().unwrap();
        Self {
            server: Server::start(folder.path(), geometry).unwrap(),
            geometry,
            folder,
        }
    }

    fn link(&self) -> Link {
        Link::connect(&self.server.socket()).unwrap()
    }

    fn file(&self) -> OwnedFd {
        let mut access = std::fs::File::options();
        let file = access
            .read(true)
            .write(true)
            .open(self.server.memory_path());
        file.unwrap().into()
    }

    fn memory(&self) -> Memory {
        Memory::map(self.file(), self.geometry.memory_bytes()).unwrap()
    }

    fn open(&self) -> End<Memory> {
        End::open(self.memory(), self.geometry, GUEST)
    }

    fn start_echo(&self) -> Running {
        let mut echo = Command::new(compile("echo", self.folder.path()));
        Running(echo.arg(self.server.memory_path()).spawn().unwrap())
    }
}
