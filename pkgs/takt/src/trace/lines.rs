//! Reading text of any length line by line, in constant memory.

use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;

use regex::Regex;
use takt_report::logs::ESCAPE_SEQUENCE;
use takt_sys::text;

const CHUNK_BYTES: usize = 64 << 10;
/// The kernel prints at most 8 KiB for an event.
const MAX_LINE_BYTES: usize = 64 << 10;
/// What a web page or a mail program makes of the spaces between columns.
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Colours, and the NULs of serial consoles.
static ADDED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{ESCAPE_SEQUENCE}|\x00")).expect("a constant"));

/// Skips lines that are longer than any event.
pub(crate) fn for_each(mut source: impl Read, mut visit: impl FnMut(&str)) -> io::Result<()> {
    let mut decoder = text::decoder();
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut text = String::new();
    let mut is_in_long_line = false;
    loop {
        let length = match source.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            length => length?,
        };
        let (is_last, old_length) = (length == 0, text.len());
        text.reserve(decoder.max_utf8_buffer_length(length).unwrap_or_default());
        let _ = decoder.decode_to_string(&chunk[..length], &mut text, is_last);

        let last_end = memchr::memrchr2(b'\n', b'\r', &text.as_bytes()[old_length..]);
        let end = last_end.map(|at| old_length + at + 1);
        if let Some(end) = if is_last { Some(text.len()) } else { end } {
            let skipped = usize::from(std::mem::take(&mut is_in_long_line));
            let mut plain = ADDED.replace_all(&text[..end], "");
            if plain.contains(NO_BREAK_SPACE) {
                plain = plain.replace(NO_BREAK_SPACE, " ").into();
            }
            let lines = plain.split('\n').flat_map(|it| it.split('\r'));
            lines.skip(skipped).for_each(&mut visit);
            text.drain(..end);
        } else if text.len() > MAX_LINE_BYTES {
            is_in_long_line = true;
            text.clear();
        }
        if is_last {
            return Ok(());
        }
    }
}
