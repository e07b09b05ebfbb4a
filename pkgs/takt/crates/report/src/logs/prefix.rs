//! What a logger repeats before each line. It is learnt from the lines whose start is known, and
//! taken off those that follow, such as the bare numbers of a histogram.

/// What is longer is no prefix, and would be slow to compare.
const MAX_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// Anything with a digit in it, such as `08`, `0.25s` or `4000f3`.
    Number,
    Word,
    Sign(char),
}

#[derive(Default)]
pub(super) struct Prefix<'a> {
    last: Pattern<'a>,
    /// What the last ones all began with. A prompt or another program's words may have followed it.
    outer: Pattern<'a>,
}

impl<'a> Prefix<'a> {
    pub(super) fn learn(&mut self, text: &'a str) {
        let text = if text.len() > MAX_BYTES {
            ""
        } else {
            text.trim()
        };
        if self.outer.text.is_empty() || self.outer.strip(text).is_none() {
            self.outer = Pattern::of(text);
        }
        self.last = Pattern::of(text);
    }

    /// Leaves a line alone that does not have the prefix.
    pub(super) fn strip<'b>(&mut self, line: &'b str) -> &'b str {
        let stripped = self.last.strip(line).or_else(|| self.outer.strip(line));
        stripped.unwrap_or(line)
    }
}

#[derive(Default)]
struct Pattern<'a> {
    text: &'a str,
    /// Filled once a line needs it. Most logs have a known start on nearly every line.
    shape: Vec<Token>,
}

impl<'a> Pattern<'a> {
    fn of(text: &'a str) -> Self {
        let shape = Vec::new();
        Self { text, shape }
    }

    fn strip<'b>(&mut self, line: &'b str) -> Option<&'b str> {
        if self.shape.is_empty() {
            let mut rest = self.text;
            self.shape
                .extend(std::iter::from_fn(|| take_token(&mut rest)));
        }
        // A prefix with a number may count or tell the time, so only its shape stays the same.
        if !self.shape.contains(&Token::Number) {
            return line.strip_prefix(self.text);
        }
        let mut rest = line;
        let has_shape = (self.shape.iter()).all(|&token| take_token(&mut rest) == Some(token));
        // `7,` is the tail of a figure, and not a line's number before a comma.
        let is_parted = self.shape.last() != Some(&Token::Number)
            || rest.chars().next().is_none_or(char::is_whitespace);
        (has_shape && is_parted).then_some(rest)
    }
}

/// Skips spaces, as loggers pad their numbers.
fn take_token(text: &mut &str) -> Option<Token> {
    let rest = text.trim_start();
    let first = rest.chars().next()?;
    if !first.is_alphanumeric() {
        *text = &rest[first.len_utf8()..];
        return Some(Token::Sign(first));
    }
    let is_digit = |it: char| it.is_ascii_digit();
    *text = rest.trim_start_matches(char::is_alphanumeric);
    if !rest[..rest.len() - text.len()].contains(is_digit) {
        return Some(Token::Word);
    }
    // Some loggers leave out a fraction that is zero.
    if let Some(fraction) = text.strip_prefix('.').filter(|it| it.starts_with(is_digit)) {
        *text = fraction.trim_start_matches(char::is_alphanumeric);
    }
    Some(Token::Number)
}
