//! Stands in for the agent of a guest that has none, through a shell on its console.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use takt_agent::protocol::{GuestDevice, GuestStatus, Reply, Request};
use takt_agent::status::{CORE_CLOCK, CPU_INFO, FILES, INVARIANT_TSC_FLAG, TICK_DEVICE};
use takt_model::plan::Guest;
use takt_sys::paths::{RELEASE_MARK, RUN_FOLDER};
use takt_sys::pci;
use takt_sys::wire::Wire;

use super::console::shell::{Event, Shell};

/// The shell echoes the question a character at a time, which on a busy guest takes long.
pub(super) const STATUS_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_STATUS_BYTES: usize = 64 << 10;
const CORE_STATE: &str = "corectl";

/// The wire carries what an agent would have answered.
pub(super) fn call(guest: &Guest, request: &Request) -> Result<Wire> {
    let mut shell = Shell::open(guest)?;
    let (ours, theirs) = UnixStream::pair()?;
    let (wire, request) = (Wire::new(ours)?, request.clone());
    thread::spawn(move || {
        let outcome = answer(&mut shell, &wire, &request);
        // Before the caller hears of the end, so that its next call finds the console free.
        drop(shell);
        let last_reply = outcome.unwrap_or_else(|error| Reply::Refused {
            reason: format!("{error:#}"),
        });
        // The caller may have gone.
        let _ = wire.send(&last_reply);
    });
    Wire::new(theirs)
}

/// Returns the last reply, which is still to be sent.
fn answer(shell: &mut Shell, wire: &Wire, request: &Request) -> Result<Reply> {
    match (request, request.command_lines()) {
        (Request::Status {}, _) => status(shell, "").map(Reply::Status),
        (Request::Release {}, _) => {
            let release = format!("mkdir -p {RUN_FOLDER}; : > {RELEASE_MARK};");
            status(shell, &release).map(Reply::Status)
        }
        (_, Some(command_lines)) => run_tools(shell, wire, &command_lines).inspect_err(|_| {
            // The error that led here says more than this one would.
            let _ = shell.terminate_jobs();
        }),
        _ => bail!("that needs takt's agent in the guest; the console only audits and measures"),
    }
}

fn status(shell: &mut Shell, first_command: &str) -> Result<GuestStatus> {
    // Each prints lines of "SOURCE:TEXT".
    let commands = [
        format!("grep -sH ^ {}", FILES.join(" ")),
        format!("grep -Ho -m1 -w {INVARIANT_TSC_FLAG} {CPU_INFO}"),
        format!("grep -qsx proxy {TICK_DEVICE} && grep -H gravity {CORE_CLOCK}"),
        format!("test -e {RELEASE_MARK} && echo {RELEASE_MARK}:"),
        format!("echo {CORE_STATE}:$(corectl --status 2>/dev/null)"),
        format!(
            "cd {} && grep -H -e ^DRIVER= -e ^PCI_ID= */uevent",
            pci::DEVICES
        ),
    ];
    shell.start(&format!("{first_command}{}", commands.join("; ")))?;
    let mut texts = BTreeMap::<String, String>::new();
    let (started, mut size_bytes) = (Instant::now(), 0);
    loop {
        ensure!(
            started.elapsed() < STATUS_TIMEOUT,
            "the shell on the guest's console does not answer"
        );
        let line = match shell.poll()? {
            Some((_, Event::Line(line))) => line,
            Some((_, Event::Exited(_))) => return Ok(status_from(&texts)),
            None => continue,
        };
        size_bytes += line.len() + 1;
        ensure!(
            size_bytes <= MAX_STATUS_BYTES,
            "the guest's status does not end"
        );
        // A PCI address has colons of its own.
        let parts = line.split_once("/uevent:").or_else(|| line.split_once(':'));
        if let Some((source, text)) = parts {
            *texts.entry(source.to_owned()).or_default() += &format!("{text}\n");
        }
    }
}

fn status_from(texts: &BTreeMap<String, String>) -> GuestStatus {
    let read = |source: &str| texts.get(source).map(|text| text.trim().to_owned());
    let device = |(address, uevent): (&String, &String)| {
        let value = |key| uevent.lines().find_map(|line| line.strip_prefix(key));
        Some(GuestDevice {
            address: address.clone(),
            id: value("PCI_ID=")?.to_lowercase(),
            driver: value("DRIVER=").map(str::to_owned),
            interrupts: None,
        })
    };
    let status = GuestStatus::from_files(read);
    GuestStatus {
        released: texts.contains_key(RELEASE_MARK),
        cobalt_state: read(CORE_STATE)
            .filter(|it| !it.is_empty())
            .or(status.cobalt_state),
        pci: texts.iter().filter_map(device).collect(),
        ..status
    }
}

fn run_tools(
    shell: &mut Shell,
    wire: &Wire,
    command_lines: &[(u32, Vec<String>)],
) -> Result<Reply> {
    for (_, words) in command_lines {
        shell.start(&format!("exec {}", words.join(" ")))?;
    }
    let (mut running, mut stopped_at) = (command_lines.len(), None);
    loop {
        if wire.peer_hung_up() {
            shell.terminate_jobs()?;
            let waited = stopped_at.get_or_insert_with(Instant::now).elapsed();
            ensure!(waited < STOP_TIMEOUT, "the tools did not stop");
        }
        let Some((job, event)) = shell.poll()? else {
            continue;
        };
        // A summary may take long to arrive. The caller bounds that, by going.
        stopped_at = None;
        let (vcpu, _) = *command_lines.get(job).context("no such job")?;
        match event {
            Event::Line(line) => wire.send(&Reply::Stdout {
                vcpu,
                text: line + "\n",
            })?,
            Event::Exited(status) => {
                // A shell adds 128 to the signal that killed a command.
                let code = Some(status).filter(|status| *status < 128);
                running -= 1;
                if running == 0 {
                    return Ok(Reply::Exited { vcpu, code });
                }
                wire.send(&Reply::Exited { vcpu, code })?;
            }
        }
    }
}
