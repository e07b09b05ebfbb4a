//! Running the benchmark tools, in a guest or on the host, and relaying what they print.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::ioctl_fionread;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use takt_model::run::Tool;
use takt_sys::threads::field;
use takt_sys::wire::Wire;
use takt_sys::{Machine, text};

use crate::job::Job;
use crate::protocol::Reply;

/// Small enough that a message fits the wire's limit, however much of it JSON escapes.
const MAX_CHUNK_BYTES: usize = 16 << 10;
/// Seldom, because each look wakes the guest that is being measured.
const POLL: Duration = Duration::from_secs(1);
/// cyclictest prints a report in four writes, and each message interrupts the guest once.
const STDERR_GATHERING: Duration = Duration::from_millis(200);
/// How long a tool gets for its summary once it is told to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);
/// Where the kernel keeps the worst case of `rtla timerlat hist`, in µs.
const TIMERLAT_MAX: &str = "/sys/kernel/tracing/instances/timerlat_hist/tracing_max_latency";

struct Running {
    tool: Tool,
    vcpu: u32,
    child: Child,
    was_told_to_stop: bool,
}

/// Runs the job until all its tools end. If the peer hangs up or goes, they end early.
pub fn run(machine: &Machine, wire: &mut Wire, job: &Job) -> Result<()> {
    let (sender, output) = mpsc::channel();
    let start =
        |(vcpu, words): (u32, Vec<String>)| Running::start(job.method.tool, vcpu, &words, &sender);
    let mut tools = (job.command_lines().into_iter().map(start)).collect::<Result<Vec<_>>>()?;
    drop(sender);

    let report_every = Duration::from_secs(job.method.report_every_s().into());
    // More often at first, so that there soon is a figure to show and to store.
    let mut has_answered = false;
    // `latency` reports every second, unasked.
    let holds_rows = job.method.tool == Tool::Latency && job.method.output.is_some();
    let mut held_rows = BTreeMap::<u32, String>::new();
    let pause_after = |elapsed: Duration, has_answered: bool| match job.method.output {
        Some(_) if has_answered => report_every,
        _ => report_every.min(elapsed / 4),
    };
    let started = Instant::now();
    let (mut polled, mut reported) = (started, started);
    let mut stopping_since = None;
    // A tool that is killed outright leaves its tracer running, so a lost peer stops it gently.
    let mut sent = Ok(());
    loop {
        match output.recv_timeout(POLL.saturating_sub(polled.elapsed())) {
            Ok(Reply::Stdout { vcpu, text }) if holds_rows && has_answered => {
                let rows = held_rows.entry(vcpu).or_default();
                *rows += &text;
                if rows.len() >= MAX_CHUNK_BYTES {
                    sent = sent.and_then(|()| send_rows(wire, &mut held_rows));
                }
            }
            Ok(reply) => {
                has_answered |= match &reply {
                    Reply::Stdout { text, .. } => text.contains("RTD|"),
                    _ => reported > started && !holds_rows,
                };
                sent = sent.and_then(|()| wire.send(&reply));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if polled.elapsed() < POLL {
            continue;
        }
        polled = Instant::now();
        if sent.is_err() || wire.peer_hung_up() {
            let since = *stopping_since.get_or_insert(polled);
            tools.iter_mut().for_each(|tool| tool.stop(since));
        } else if polled - reported >= pause_after(reported - started, has_answered) {
            reported = polled;
            let mut replies = tools.iter().filter_map(|tool| tool.ask_progress(machine));
            sent = (replies.try_for_each(|reply| wire.send(&reply)))
                .and_then(|()| send_rows(wire, &mut held_rows));
        }
    }
    sent?;
    send_rows(wire, &mut held_rows)?;
    for Running { vcpu, child, .. } in &mut tools {
        let (vcpu, code) = (*vcpu, child.wait()?.code());
        wire.send(&Reply::Exited { vcpu, code })?;
    }
    Ok(())
}

fn send_rows(wire: &Wire, rows: &mut BTreeMap<u32, String>) -> Result<()> {
    let mut replies = std::mem::take(rows).into_iter();
    replies.try_for_each(|(vcpu, text)| wire.send(&Reply::Stdout { vcpu, text }))
}

impl Running {
    fn start(tool: Tool, vcpu: u32, words: &[String], sender: &Sender<Reply>) -> Result<Self> {
        let mut child = Command::new(&words[0])
            .args(&words[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Out of the reach of a terminal's Ctrl-C, which would come twice.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}; is it installed there?", words[0]))?;
        let stdout = move |text| Reply::Stdout { vcpu, text };
        let stderr = move |text| Reply::Stderr { vcpu, text };
        relay(child.stdout.take(), None, sender.clone(), stdout);
        relay(
            child.stderr.take(),
            Some(STDERR_GATHERING),
            sender.clone(),
            stderr,
        );
        Ok(Self {
            tool,
            vcpu,
            child,
            was_told_to_stop: false,
        })
    }

    fn status_field(&self, key: &str) -> Option<String> {
        let status = Machine::live().read(format!("/proc/{}/status", self.child.id()));
        Some(field(&status.ok()?, key)?.to_owned())
    }

    fn catches(&self, signal: Signal) -> bool {
        let mask = self.status_field("SigCgt");
        let mask = mask.and_then(|hex| u64::from_str_radix(&hex, 16).ok());
        mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
    }

    fn signal(&self, signal: Signal) {
        // It has not been waited for, so the id is its own even if it has ended.
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    #[allow(unsafe_code)]
    fn signal_main_thread(&self, signal: Signal) {
        let pid = Pid::from_child(&self.child).as_raw_nonzero().get();
        // SAFETY: the call takes only numbers. rustix has no wrapper for it.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, signal.as_raw()) };
    }

    /// Neither of the two prints anything until its end, unless asked.
    fn ask_progress(&self, machine: &Machine) -> Option<Reply> {
        match self.tool {
            // Its handler reads the measuring thread's figures, whether or not they exist.
            Tool::Cyclictest
                if self.catches(Signal::USR1) && self.status_field("Threads")? != "1" =>
            {
                // A signal to the process can reach the measuring thread, which then ends and
                // leaves the main thread waiting for ever.
                self.signal_main_thread(Signal::USR1);
                None
            }
            // Until rtla has set up, the file may be that of an earlier run.
            Tool::Timerlat if self.catches(Signal::INT) => {
                let (vcpu, max_us) = (self.vcpu, machine.read(TIMERLAT_MAX).ok()?.parse().ok()?);
                // It is 0 before the first sample.
                (max_us > 0).then_some(Reply::Worst { vcpu, max_us })
            }
            _ => None,
        }
    }

    /// Asks for the summary. To be repeated until the tool ends.
    fn stop(&mut self, since: Instant) {
        if since.elapsed() > STOP_TIMEOUT {
            self.kill();
        } else if self.tool != Tool::Timerlat {
            // The first one may only end oslat's warm-up.
            self.signal(Signal::TERM);
        } else if !self.was_told_to_stop && self.catches(Signal::INT) {
            // rtla cleans up on SIGINT alone, and a second one makes it drop samples.
            self.signal(Signal::INT);
            self.was_told_to_stop = true;
        }
    }

    /// With its children: timerlat's measuring threads are processes.
    fn kill(&self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.child.try_wait() {
            self.kill();
            let _ = self.child.wait();
        }
    }
}

/// With `gathering`, what comes within that time of a first byte goes in one message.
fn relay(
    pipe: Option<impl Read + AsFd + Send + 'static>,
    gathering: Option<Duration>,
    sender: Sender<Reply>,
    wrap: impl Fn(String) -> Reply + Send + 'static,
) {
    let Some(mut pipe) = pipe else { return };
    thread::spawn(move || {
        let mut chunk = [0; MAX_CHUNK_BYTES];
        loop {
            if let Some(gathering) = gathering {
                gather(&pipe, gathering);
            }
            let Ok(length @ 1..) = pipe.read(&mut chunk) else {
                break;
            };
            let text = text::decode(&chunk[..length]).into_owned();
            if sender.send(wrap(text)).is_err() {
                break;
            }
        }
    });
}

/// Waits for a byte, and then for more, unless the pipe is closed or has a full message.
fn gather(pipe: &impl AsFd, gathering: Duration) {
    let mut watched = [PollFd::new(pipe, PollFlags::IN)];
    let is_open = poll(&mut watched, None).is_ok() && watched[0].revents() == PollFlags::IN;
    if is_open && ioctl_fionread(pipe).is_ok_and(|bytes| bytes < MAX_CHUNK_BYTES as u64) {
        thread::sleep(gathering);
    }
}
