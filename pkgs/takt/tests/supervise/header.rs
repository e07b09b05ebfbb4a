//! takt_health.h against the host's reader.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use assert_cmd::Command;
use takt::channel::health::{self, Reading, cycles_before};
use takt::channel::ring::Words;
use takt::channel::server::Server;
use takt::model::health::CycleTimes;

/// Built against the one file that `takt channel --health-header` prints.
fn compiled(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("health");
    let mut takt = Command::new(env!("CARGO_BIN_EXE_takt"));
    let header = takt.args(["channel", "--health-header"]).output().unwrap();
    takt_sys::files::write_atomically(&folder.join("takt_health.h"), &header.stdout).unwrap();
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    compiler
        .args(["-O2", &format!("tests/supervise/{name}.c"), "-I"])
        .arg(&folder);
    compiler.arg("-o").arg(folder.join(name)).assert().success();
    folder.join(name)
}

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compiled("report"));

fn report(memory: &Path, lines: &str) -> Option<i32> {
    let mut program = Command::new(&*PROGRAM);
    program
        .arg(memory)
        .write_stdin(lines)
        .output()
        .unwrap()
        .status
        .code()
}

#[test]
fn the_memory_is_as_version_1_has_it() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::for_health(folder.path()).unwrap();
    let memory = health::connect(folder.path()).unwrap();
    let lines = "-5 7 0\n1000 7 0\n1001 9000 0\n2000 7 0\n2001 7 3\n9999999999 7 0\n";
    assert_eq!(report(&server.memory_path(), lines), Some(0));

    let words = (0..health::MEMORY_BYTES / 4).map(|at| (at, memory.load(at, Relaxed)));
    let used = words.filter(|&(at, word)| word != 0 && at != health::PID_AT);
    let dump: String = used.map(|(at, word)| format!("{at} {word}\n")).collect();
    assert_eq!(dump, include_str!("../fixtures/health-v1.txt"));

    let reading = Reading::of(&memory, 0);
    assert_eq!((reading.cycles, reading.overruns), (6, 3));
    assert_eq!((reading.max_late_ns, reading.max_run_ns), (u32::MAX, 9000));
    assert_eq!(
        (&reading.buckets[..4], reading.buckets[23]),
        (&[2, 2, 1, 0][..], 1)
    );
    let miss = CycleTimes {
        number: 4,
        late_ns: 2001,
        run_ns: 7,
    };
    assert_eq!(
        (reading.last_miss, cycles_before(&memory, 5, 100)[4]),
        (miss, miss)
    );
}

#[test]
fn counts_go_on_across_programs_and_only_a_pause_ends_a_cycle() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::for_health(folder.path()).unwrap();
    let memory = health::connect(folder.path()).unwrap();
    for (lines, cycles, is_cycling) in [
        ("1 1 0\n", 1, true),
        ("1 1 0\npause\npause\n", 2, false),
        ("pause\n1 1 0\n", 3, true),
        ("", 5003, true),
    ] {
        assert_eq!(report(&server.memory_path(), lines), Some(0), "{lines}");
        let reading = Reading::of(&memory, 0);
        assert_eq!((reading.cycles, reading.is_cycling), (cycles, is_cycling));
    }
    assert_eq!(
        cycles_before(&memory, 5003, 2).last().unwrap().late_ns,
        4999
    );
    assert_eq!(
        cycles_before(&memory, 2960, 100).len(),
        4,
        "the others are overwritten"
    );
}

#[test]
fn a_program_without_health_memory_runs_all_the_same() {
    assert_eq!(
        report(Path::new("/no/such/file"), "1 1 1\npause\n"),
        Some(libc::ENOENT)
    );
}

#[test]
fn the_wait_sleeps_unless_the_guest_is_declared_to_poll() {
    let mut program = Command::new(compiled("wait"));
    program.env_remove("TAKT_POLLING").assert().code(11);
    program.env("TAKT_POLLING", "1").assert().code(10);
}
