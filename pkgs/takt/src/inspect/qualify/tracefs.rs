//! Running one of the kernel's measuring tracers, and leaving nothing of it behind.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use takt_model::cpu_set::CpuSet;
use takt_sys::paths::TRACEFS;
use takt_sys::tracefs::instance::Instance;
use takt_sys::{Machine, text};

const LEAST: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tracer {
    /// Spins with interrupts off, so that every gap is the hardware's or the firmware's.
    Hwlat,
    /// Spins as a thread, so that it sees the kernel's work too.
    Osnoise,
}

impl Tracer {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Hwlat => "hwlat",
            Self::Osnoise => "osnoise",
        }
    }

    /// These are global. The kernel holds a width to its window at every step, so `None`
    /// lowers it to the least first: on the way there, and on the way back.
    fn settings(self, cpus: &CpuSet) -> Vec<(&'static str, Option<String>)> {
        let to = |value: &str| Some(value.to_owned());
        let mut settings = match self {
            Self::Hwlat => vec![
                ("hwlat_detector/mode", to("per-cpu")),
                ("hwlat_detector/width", None),
                ("hwlat_detector/window", to("1000000")),
                ("hwlat_detector/width", to("500000")),
            ],
            Self::Osnoise => vec![
                ("osnoise/cpus", Some(cpus.to_string())),
                ("osnoise/stop_tracing_us", to("0")),
                ("osnoise/stop_tracing_total_us", to("0")),
                ("osnoise/runtime_us", None),
                ("osnoise/period_us", to("250000")),
                ("osnoise/runtime_us", to("250000")),
            ],
        };
        settings.push(("tracing_thresh", to("1")));
        settings
    }
}

/// Fails unless both tracers exist and nobody uses them. Keeps other runs out while it lives.
pub(super) fn claim(machine: &Machine) -> Result<Instance> {
    let instance = Instance::create(machine, "qualify")?;
    let available = machine.read(format!("{TRACEFS}/available_tracers"))?;
    for name in [Tracer::Hwlat, Tracer::Osnoise].map(Tracer::name) {
        ensure!(
            available.split(' ').any(|it| it == name),
            "this kernel has no {name} tracer; boot takt's ISO, whose kernel has"
        );
    }
    let instances = machine.list(format!("{TRACEFS}/instances"))?;
    let folders = instances
        .iter()
        .map(|name| format!("{TRACEFS}/instances/{name}"));
    for folder in folders.chain([TRACEFS.to_owned()]) {
        let tracer = machine.read(format!("{folder}/current_tracer"))?;
        ensure!(
            tracer == "nop",
            "the {tracer} tracer is running in {folder}, and would disturb the measurement; \
             stop it with 'echo nop > {folder}/current_tracer'"
        );
    }
    Ok(instance)
}

/// A tracer outlives a takt that is killed, and hwlat would take half of a later guest's time.
/// So a shell tidies up, when its input ends. It gets the instance, then each file and its value.
/// A line of input says that takt lives, and still needs the instance.
const TIDY_UP: &str = r#"trap "" HUP INT TERM PIPE
read -r lives
tries=0
# The dying reader may still hold the pipe.
until echo nop > "$0/current_tracer" || [ $((tries += 1)) = 100000 ]; do :; done 2> /dev/null
while [ $# -gt 0 ]; do echo "$2" > "$1"; shift 2; done
[ -n "$lives" ] || exec rmdir "$0""#;

/// A running tracer.
pub(super) struct Session {
    cleanup: Child,
    pipe: Option<File>,
    unread: Vec<u8>,
}

impl Session {
    pub(super) fn start(
        machine: &Machine,
        instance: &Instance,
        tracer: Tracer,
        cpus: &CpuSet,
    ) -> Result<Self> {
        let settings = tracer.settings(cpus);
        let mut cleanup = Command::new("/bin/sh");
        cleanup.args(["-c", TIDY_UP]).arg(instance.path(""));
        for (file, value) in &settings {
            let shown = machine.read(format!("{TRACEFS}/{file}"))?;
            // A choice shows as "none [round-robin] per-cpu".
            let original = shown.split(['[', ']']).nth(1).unwrap_or(&shown);
            cleanup.arg(machine.path(format!("{TRACEFS}/{file}")));
            cleanup.arg(if value.is_none() { LEAST } else { original });
        }
        cleanup
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0);
        let mut session = Self {
            cleanup: cleanup.spawn().context("cannot start /bin/sh")?,
            pipe: None,
            unread: Vec::new(),
        };
        for (file, value) in settings {
            machine.write(
                format!("{TRACEFS}/{file}"),
                value.as_deref().unwrap_or(LEAST),
            )?;
        }
        instance.limit_to(cpus)?;
        instance.start()?;
        instance.set("current_tracer", tracer.name())?;
        session.pipe = Some(instance.pipe()?);
        Ok(session)
    }

    /// The whole lines that have come since the last call.
    pub(super) fn drain(&mut self) -> Result<String> {
        if let Some(Err(error)) = self
            .pipe
            .as_mut()
            .map(|it| it.read_to_end(&mut self.unread))
            && error.kind() != ErrorKind::WouldBlock
        {
            return Err(error).context("cannot read the tracer's pipe");
        }
        let whole = memchr::memrchr(b'\n', &self.unread).map_or(0, |end| end + 1);
        Ok(text::decode(self.unread.drain(..whole).as_slice()).into_owned())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // An open pipe keeps the tracer and the instance in place.
        self.pipe = None;
        if let Some(input) = &mut self.cleanup.stdin {
            let _ = input.write_all(b"yes\n");
        }
        // This closes its input first. It reports its own errors.
        let _ = self.cleanup.wait();
    }
}
