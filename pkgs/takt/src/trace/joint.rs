//! Recording host and guest together, through trace-cmd's own agent.
//!
//! Its files are on trace-cmd's clock, so their times are not those that takt prints.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_sys::Machine;
use takt_sys::tracefs::instance::Instance;
use takt_sys::tracefs::trace_cmd::{self, TraceCmd};

/// For each CPU, trace-cmd keeps only the newest events, and at most so much of them.
const MAX_KIB: &str = "65536";
const HOST_EVENTS: &[&str] = &["kvm:kvm_entry", "kvm:kvm_exit"];
const SHARED_EVENTS: &[&str] = &[
    "sched:sched_switch",
    "sched:sched_waking",
    "irq",
    "irq_vectors",
];
const GUEST_EVENTS: &[&str] = &["cobalt_core"];
const STARTED: &str = "recording";
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

/// On the host. The program comes first, because it must end before its instance can go.
pub(super) struct Recorder {
    program: TraceCmd,
    _instance: Instance,
}

impl Recorder {
    /// Writes `joint.dat` and `joint-GUEST.dat` in `folder`. Returns once both record.
    pub(super) fn start(
        machine: &Machine,
        (name, vsock_cid): (&str, u32),
        folder: &Path,
        mut keep_going: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let instance = Instance::create(machine, &format!("joint-{name}"))?;
        let events =
            |own: &'static [&str]| own.iter().chain(SHARED_EVENTS).flat_map(|it| ["-e", it]);
        let mut program = TraceCmd::start(|command| {
            command.args(["record", "--notimeout", "-m", MAX_KIB, "-o"]);
            command.arg(folder.join("joint.dat"));
            command
                .args(["-B", instance.name()])
                .args(events(HOST_EVENTS));
            command.args(["-A", &format!("@{vsock_cid}"), "--name", name]);
            command
                .args(["--notimeout", "-i"])
                .args(events(GUEST_EVENTS));
            // It records while `cat` runs: from the echo of a line until takt closes the pipe or dies.
            command
                .arg("cat")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
        })?;
        let (stdin, stdout) = (program.child.stdin.as_mut(), program.child.stdout.take());
        let (stdin, stdout) = stdin.zip(stdout).context("trace-cmd has no pipes")?;
        writeln!(stdin, "{STARTED}")?;
        let (sender, echo) = mpsc::channel();
        thread::spawn(move || {
            let lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
            (lines.filter(|line| line == STARTED.as_bytes())).for_each(|_| _ = sender.send(()));
        });
        let mut recorder = Self {
            program,
            _instance: instance,
        };
        let deadline = Instant::now() + trace_cmd::TIMEOUT;
        while echo.try_recv().is_err() {
            keep_going()?;
            ensure!(
                !recorder.program.has_ended()? && Instant::now() < deadline,
                "trace-cmd did not start to record"
            );
            thread::sleep(POLL);
        }
        Ok(recorder)
    }

    pub(super) fn stop(&mut self) {
        drop(self.program.child.stdin.take());
    }

    pub(super) fn finish(mut self, keep_going: impl FnMut() -> Result<()>) -> Result<()> {
        self.stop();
        self.program.finish(keep_going)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // trace-cmd has buffers of its own to clear away, so it gets a moment before it is killed.
        self.stop();
        let deadline = Instant::now() + STOP_TIMEOUT;
        let _ = self.program.finish(|| {
            ensure!(Instant::now() < deadline);
            Ok(())
        });
    }
}
