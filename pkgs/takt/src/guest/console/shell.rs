//! Running commands through a POSIX shell on the console of a guest that has no agent.
//!
//! The console also carries prompts, echoes and the kernel's messages. So each line of a
//! command's output is numbered and wrapped in a tag, and one that is lost or broken is an error.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use takt_model::guest::Login;
use takt_model::plan::Guest;

use super::filter::Filter;
use super::{Role, connect};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);
/// A prompt is the last thing that the console says for a while.
const QUIET: Duration = Duration::from_millis(250);
const KNOCK_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// Ctrl-U first, so that Enter does not run what somebody left half typed.
const KNOCK: &str = "\x15";
/// BusyBox edits no longer line.
const MAX_TYPED_BYTES: usize = 1000;
const MAX_LINE_BYTES: usize = 8192;

/// Takes a tag and a command. The first line is the command's process id, the last its status.
const JOB_FUNCTION: &str = r#" takt_job() { n=0; { PATH=$PATH:/usr/xenomai/bin:/usr/xenomai/sbin sh -c 'echo $$; '"$2" 2>&1 </dev/null; echo "$1-exit $?"; } | while IFS= read -r l; do n=$((n+1)); printf '%s:%s:%s:%s\n' "$1" $n "$l" "$1"; done; }"#;

pub(crate) enum Event {
    Line(String),
    Exited(i32),
}

struct Job {
    tag: String,
    lines_seen: u64,
    pid: Option<u32>,
}

pub(crate) struct Shell {
    console: UnixStream,
    filter: Filter,
    unread: String,
    jobs: Vec<Job>,
    /// An exit that came on one line with the last of the output.
    held_back: Option<(usize, Event)>,
}

impl Shell {
    pub(crate) fn open(guest: &Guest) -> Result<Self> {
        let login = (guest.console_login.as_ref()).context("the guest has no console login")?;
        let mut shell = Self {
            console: connect(guest, Role::Typist)?,
            filter: Filter::for_text(),
            unread: String::new(),
            jobs: Vec::new(),
            held_back: None,
        };
        shell.console.set_read_timeout(Some(QUIET))?;
        shell.log_in(login)?;
        Ok(shell)
    }

    pub(crate) fn type_line(&mut self, line: &str) -> Result<()> {
        ensure!(
            line.len() <= MAX_TYPED_BYTES,
            "a command is too long for the console"
        );
        (self.console.write_all(format!("{line}\r").as_bytes()))
            .context("cannot type on the console")
    }

    /// Returns whether anything came within `QUIET`.
    fn receive(&mut self) -> Result<bool> {
        let mut chunk = [0; 4096];
        match self.console.read(&mut chunk) {
            Ok(0) => bail!("the console was closed"),
            Ok(count) => {
                self.unread += &self.filter.pass(&chunk[..count]);
                Ok(true)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(false)
            }
            Err(error) => Err(error).context("the console broke"),
        }
    }

    fn take_line(&mut self) -> Option<String> {
        let end = self.unread.find('\n').map(|index| index + 1);
        let end = end.or((self.unread.len() > MAX_LINE_BYTES).then_some(self.unread.len()))?;
        Some(self.unread.drain(..end).collect())
    }

    fn log_in(&mut self, login: &Login) -> Result<()> {
        let started = Instant::now();
        let (mut knocked_at, mut has_given_name) = (started, false);
        self.type_line(KNOCK)?;
        while started.elapsed() < LOGIN_TIMEOUT {
            let is_quiet = !self.receive()?;
            while self.take_line().is_some() {}
            let prompt = self.unread.trim_end().to_lowercase();
            if is_quiet && prompt.ends_with(['#', '$']) {
                return Ok(());
            } else if is_quiet && prompt.ends_with("login:") {
                ensure!(
                    !has_given_name,
                    "the guest refused the login of {}; correct its image.login",
                    login.user
                );
                has_given_name = true;
                self.unread.clear();
                self.type_line(&login.user)?;
            } else if is_quiet && has_given_name && prompt.ends_with("password:") {
                self.unread.clear();
                self.type_line(&password(login)?)?;
            } else if !has_given_name && knocked_at.elapsed() > KNOCK_AGAIN_AFTER {
                knocked_at = Instant::now();
                self.type_line(KNOCK)?;
            }
        }
        bail!(
            "the guest's console shows no login and no prompt that ends in # or $; \
             the guest may still be booting, so look with 'takt console --log'"
        )
    }

    /// Jobs are numbered from 0, in the order in which they start.
    pub(crate) fn start(&mut self, command: &str) -> Result<()> {
        ensure!(
            !command.contains(|it: char| it == '\'' || it.is_control()),
            "{command:?} cannot be typed on a console"
        );
        if self.jobs.is_empty() {
            self.type_line(JOB_FUNCTION)?;
        }
        // Unlike that of a job which an earlier call left running.
        let nonce = UNIX_EPOCH.elapsed()?.as_micros() & 0xff_ffff;
        let tag = format!("T{nonce:06x}j{}", self.jobs.len());
        self.type_line(&format!(" takt_job {tag} '{command}' &"))?;
        self.jobs.push(Job {
            tag,
            lines_seen: 0,
            pid: None,
        });
        Ok(())
    }

    /// Sends SIGTERM to each job that has said its process id and still runs.
    pub(crate) fn terminate_jobs(&mut self) -> Result<()> {
        let pids = self.jobs.iter_mut().filter_map(|job| job.pid.take());
        let pids: Vec<_> = pids.map(|pid| pid.to_string()).collect();
        if pids.is_empty() {
            return Ok(());
        }
        self.type_line(&format!(" kill {}", pids.join(" ")))
    }

    /// The next thing that a job did, with the job's number. Waits no longer than `QUIET`,
    /// and gives `None` also for what no job said, so that a flood cannot hold the caller.
    pub(crate) fn poll(&mut self) -> Result<Option<(usize, Event)>> {
        if let Some(event) = self.held_back.take() {
            return Ok(Some(event));
        }
        while let Some(line) = self.take_line() {
            if let Some(event) = self.decode(&line)? {
                return Ok(Some(event));
            }
        }
        self.receive().map(|_| None)
    }

    fn decode(&mut self, line: &str) -> Result<Option<(usize, Event)>> {
        let mut jobs = self.jobs.iter_mut().enumerate();
        let found = jobs.find_map(|(index, job)| {
            let (_, rest) = line.split_once(&format!("{}:", job.tag))?;
            Some((index, job, rest))
        });
        let Some((index, job, rest)) = found else {
            return Ok(None);
        };
        job.lines_seen += 1;
        let text = (rest.strip_prefix(&format!("{}:", job.lines_seen)))
            .and_then(|rest| rest.rsplit_once(&format!(":{}", job.tag)))
            .map(|(text, _)| text)
            .context(
                "a line was lost or broken on the console; keep the guest's kernel and programs \
                 from writing there, for example with loglevel=1, or use the agent",
            )?;
        if job.lines_seen == 1 {
            job.pid = text.parse().ok();
            return Ok(None);
        }
        let Some((last_words, status)) = text.rsplit_once(&format!("{}-exit ", job.tag)) else {
            return Ok(Some((index, Event::Line(text.to_owned()))));
        };
        job.pid = None;
        let exit = (
            index,
            Event::Exited(status.parse().context("no exit status")?),
        );
        if last_words.is_empty() {
            return Ok(Some(exit));
        }
        self.held_back = Some(exit);
        Ok(Some((index, Event::Line(last_words.to_owned()))))
    }
}

fn password(login: &Login) -> Result<String> {
    let file = (login.password_file.as_ref())
        .context("the guest asks for a password; name a file in its image.login.passwordFile")?;
    crate::guest::password_in(file)
}
