//! Turning a guest's bytes into text that cannot steer the host's terminal.

use takt_model::text::printable;
use vte::{Params, Parser, Perform};

/// Moving the cursor, erasing, scrolling and colours. None makes a terminal answer,
/// or touches its title, clipboard or modes.
const DRAWING_ACTIONS: &str = "@ABCDEFGHJKLMPXdfm";

pub(super) struct Filter {
    parser: Parser,
    sink: Sink,
}

struct Sink {
    text: String,
    keeps_drawing: bool,
}

impl Filter {
    /// Keeps only printable text, tabs and line feeds.
    pub(crate) fn for_text() -> Self {
        Self::new(false)
    }

    /// Also keeps what a shell or an editor needs to draw.
    pub(crate) fn for_terminal() -> Self {
        Self::new(true)
    }

    fn new(keeps_drawing: bool) -> Self {
        Self {
            parser: Parser::new(),
            sink: Sink {
                text: String::new(),
                keeps_drawing,
            },
        }
    }

    pub(super) fn pass(&mut self, bytes: &[u8]) -> String {
        self.parser.advance(&mut self.sink, bytes);
        std::mem::take(&mut self.sink.text)
    }
}

impl Perform for Sink {
    fn print(&mut self, character: char) {
        match character {
            ' '..='~' => self.text.push(character),
            _ => self.text += &printable(character.encode_utf8(&mut [0; 4])),
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\n' | b'\t') || (self.keeps_drawing && matches!(byte, b'\r' | 0x08)) {
            self.text.push(byte.into());
        }
    }

    fn csi_dispatch(&mut self, params: &Params, prefix: &[u8], is_cut: bool, action: char) {
        if self.keeps_drawing && !is_cut && prefix.is_empty() && DRAWING_ACTIONS.contains(action) {
            let numbers: Vec<_> = params.iter().flatten().map(u16::to_string).collect();
            self.text += &format!("\x1b[{}{action}", numbers.join(";"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &[u8] =
        b"\x1b]52;c;cm0gLXJm\x07a\x1b[6n\x1b[1;31mb\x1bc\x1b[?1049h\xe2\x80\xaec\x07\r\n";

    #[test]
    fn only_text_and_drawing_get_through_however_the_bytes_are_cut() {
        for cut in 0..HOSTILE.len() {
            let pass = |mut it: Filter| it.pass(&HOSTILE[..cut]) + &it.pass(&HOSTILE[cut..]);
            assert_eq!(pass(Filter::for_text()), "ab\\u{202e}c\n");
            assert_eq!(pass(Filter::for_terminal()), "a\x1b[1;31mb\\u{202e}c\r\n");
        }
    }
}
