//! The channel as lines of text: one message a line, in both directions.

use std::io::{BufRead, ErrorKind, Read, Write};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use takt_model::text::printable;

use crate::{Error, Link};

/// Holds the longest message of any channel, in hex with spaces.
const MAX_LINE_BYTES: u64 = 256 << 10;
const LINES_AHEAD: usize = 256;
const IDLE_WAIT: Duration = Duration::from_millis(10);
const BUSY_WAIT: Duration = Duration::from_micros(300);

#[derive(Clone, Copy)]
pub struct Settings {
    pub is_hex: bool,
    /// How long the guest gets to open the channel, to make room, or to take the last message.
    pub patience: Duration,
    /// How long it listens once the guest has taken all the input. `None` is for ever.
    pub linger: Option<Duration>,
}

fn from_hex(line: &[u8]) -> Result<Vec<u8>> {
    let mut digits = line.to_vec();
    digits.retain(|it| !it.is_ascii_whitespace());
    hex::decode(digits)
        .ok()
        .context("--hex takes pairs of hexadecimal digits")
}

fn to_line(message: &[u8], is_hex: bool) -> String {
    match is_hex {
        true => hex::encode(message),
        // A message is bytes, so no mark at its start may choose another encoding.
        false => printable(&String::from_utf8_lossy(message)),
    }
}

fn read_message(input: &mut impl BufRead, is_first: bool, is_hex: bool) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    ensure!(
        (length as u64) < MAX_LINE_BYTES,
        "it is longer than any message"
    );
    let mut text = line.strip_suffix(b"\n").unwrap_or(&line);
    text = text.strip_suffix(b"\r").unwrap_or(text);
    if is_first {
        text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    }
    match (length, is_hex) {
        (0, _) => Ok(None),
        (_, true) => from_hex(text).map(Some),
        (_, false) => Ok(Some(text.to_vec())),
    }
}

/// On a thread, so that a silent input does not hold up the guest's messages.
fn read_ahead(mut input: impl BufRead + Send + 'static, is_hex: bool) -> Receiver<Result<Vec<u8>>> {
    let (sender, messages) = mpsc::sync_channel(LINES_AHEAD);
    std::thread::spawn(move || {
        (0..)
            .map_while(|index| read_message(&mut input, index == 0, is_hex).transpose())
            .try_for_each(|message| sender.send(message))
    });
    messages
}

struct Pipe<'a> {
    link: &'a mut Link,
    settings: Settings,
    input: Receiver<Result<Vec<u8>>>,
    held: Option<Vec<u8>>,
    sent: u64,
    has_read_all: bool,
    /// Whether the guest's present program has been sent anything.
    has_sent_to_peer: bool,
    /// The ring was empty at the last look. A restart empties it too, and shows a moment later.
    seemed_read: bool,
}

impl Pipe<'_> {
    /// Sends what the input has ready. Returns what keeps it from going on, or from ending.
    fn send_ready(&mut self, warn: &mut impl FnMut(&str)) -> Result<Option<String>> {
        // Asked first: a peer that opened before our first message has lost none.
        let has_peer = self.link.has_peer();
        if self.link.peer_restarted() && std::mem::take(&mut self.has_sent_to_peer) {
            let sent = self.sent;
            warn(&format!(
                "the guest's program has restarted, and may not have read all up to line {sent}"
            ));
        }
        for _ in 0..LINES_AHEAD {
            let line = self.sent + 1;
            let message = match self
                .held
                .take()
                .map_or_else(|| self.input.try_recv(), |it| Ok(Ok(it)))
            {
                Ok(message) => message.with_context(|| format!("cannot send line {line}"))?,
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => {
                    self.has_read_all = true;
                    return Ok(self.unread());
                }
            };
            let obstacle = match has_peer.then(|| self.link.send(&message)) {
                Some(Ok(())) => {
                    (self.sent, self.has_sent_to_peer) = (line, true);
                    continue;
                }
                Some(Err(error @ Error::TooLong { .. })) => {
                    return Err(error).with_context(|| format!("cannot send line {line}"));
                }
                Some(Err(error)) => error.to_string(),
                None if self.link.waiting() == Err(Error::Down) => Error::Down.to_string(),
                None => "no program in the guest has opened the channel".to_owned(),
            };
            self.held = Some(message);
            return Ok(Some(format!("line {line} was not sent: {obstacle}")));
        }
        Ok(None)
    }

    fn unread(&mut self) -> Option<String> {
        match self.has_sent_to_peer.then(|| self.link.waiting())? {
            Ok(0) if !self.link.has_peer() || !std::mem::replace(&mut self.seemed_read, true) => {
                Some("the last lines may be unread".to_owned())
            }
            Ok(0) => {
                self.has_sent_to_peer = false;
                None
            }
            Ok(count) => Some(format!(
                "the guest's program has not read the last {count} of {} lines",
                self.sent
            )),
            Err(error) => Some(format!("the last lines may be unread: {error}")),
        }
    }

    /// A bounded number, so that a flood does not hold up the input.
    fn print_ready(
        &mut self,
        mut patience: Duration,
        output: &mut impl Write,
        warn: &mut impl FnMut(&str),
    ) -> std::io::Result<()> {
        for _ in 0..LINES_AHEAD {
            match self.link.receive_within(std::mem::take(&mut patience)) {
                Ok(Some(message)) => {
                    writeln!(output, "{}", to_line(message, self.settings.is_hex))?;
                }
                Ok(None) => break,
                Err(error) => {
                    warn(&error.to_string());
                    std::thread::sleep(IDLE_WAIT);
                    break;
                }
            }
        }
        output.flush()
    }
}

/// Returns whether it ended with nothing to warn of.
pub fn run(
    link: &mut Link,
    settings: Settings,
    input: impl BufRead + Send + 'static,
    mut output: impl Write,
    mut on_warning: impl FnMut(&str),
) -> Result<bool> {
    let mut last_warning = None;
    let mut warn = |text: &str| {
        if last_warning.replace(text.to_owned()).as_deref() != Some(text) {
            on_warning(text);
        }
    };
    let mut pipe = Pipe {
        link,
        settings,
        input: read_ahead(input, settings.is_hex),
        held: None,
        sent: 0,
        has_read_all: false,
        has_sent_to_peer: false,
        seemed_read: false,
    };
    let mut state = (None, false);
    let mut since = Instant::now();
    loop {
        let sent_before = pipe.sent;
        let now = (pipe.send_ready(&mut warn)?, pipe.has_read_all);
        if now != state {
            (state, since) = (now, Instant::now());
        }
        let wait = match (pipe.sent > sent_before, &state.0) {
            (true, _) => Duration::ZERO,
            (false, Some(_)) if since.elapsed() < IDLE_WAIT => BUSY_WAIT,
            (false, _) => IDLE_WAIT,
        };
        match pipe.print_ready(wait, &mut output, &mut warn) {
            // A reader that leaves early, as `head` does, ends it.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            outcome => outcome.context("cannot write to standard output")?,
        }
        match &state {
            (Some(obstacle), _) if since.elapsed() >= settings.patience => {
                warn(obstacle);
                break;
            }
            (None, true) if settings.linger.is_some_and(|it| since.elapsed() >= it) => break,
            _ => {}
        }
    }
    Ok(last_warning.is_none())
}
