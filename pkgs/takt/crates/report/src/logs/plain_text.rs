//! From a file as it was saved to the lines as the tool printed them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::scan::regex;

pub const ESCAPE_SEQUENCE: &str =
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()].|c)";

/// Serial consoles add NULs, and so does UTF-16 without a byte order mark.
pub(crate) fn without_nuls(text: Cow<'_, str>) -> Cow<'_, str> {
    replace(text, "\0", "")
}

/// A no-break space that was not saved as UTF-8 arrives as U+FFFD, and so does noise on a serial
/// line. Padding comes in numbers. A stray one may have been a digit, and must spoil its figure.
fn with_plain_spaces(text: Cow<'_, str>) -> Cow<'_, str> {
    const MOST_STRAYS: usize = 3;
    static AT_DIGIT: LazyLock<Regex> = LazyLock::new(|| regex(r"\u{fffd}[0-9]|[0-9]\u{fffd}"));
    let is_noise = text.matches('\u{fffd}').nth(MOST_STRAYS).is_none() && AT_DIGIT.is_match(&text);
    let text = if is_noise {
        text
    } else {
        replace(text, "\u{fffd}", " ")
    };
    replace(text, "\u{a0}", " ")
}

/// Removes what terminals, editors and web pages add to a tool's output.
pub(crate) fn plain_text(text: &str) -> Cow<'_, str> {
    static CODES: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!(r"{ESCAPE_SEQUENCE}|\^C|\u{{feff}}")));
    static BREAKS: LazyLock<Regex> = LazyLock::new(|| regex(r"\r\n?"));
    let text = without_nuls(without_markup(text));
    let text = with_plain_spaces(replace_all(text, &BREAKS, "\n"));
    replace_all(text, &CODES, "")
}

/// The text of a saved web page.
fn without_markup(text: &str) -> Cow<'_, str> {
    static PAGE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i-u)</(?:pre|code|body|html)>|<br ?/?>"));
    static BREAK: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i-u)</?(?:br|code|div|li|p|pre|tr)(?:[ /][ -;=?-~]*)?>"));
    static TAG: LazyLock<Regex> = LazyLock::new(|| regex(r"</?[a-zA-Z][^<>\n]*>"));
    if !PAGE.is_match(text) {
        return text.into();
    }
    let text = replace_all(replace_all(text.into(), &BREAK, "\n"), &TAG, "");
    let entities = [
        ("&nbsp;", " "),
        ("&#160;", " "),
        ("&#124;", "|"),
        ("&quot;", "\""),
        ("&#34;", "\""),
        ("&gt;", ">"),
    ];
    (entities.into_iter()).fold(text, |text, (from, to)| replace(text, from, to))
}

/// Copies the text only if it changes, as most logs are long and clean.
fn replace<'a>(text: Cow<'a, str>, from: &str, to: &str) -> Cow<'a, str> {
    match memchr::memmem::find(text.as_bytes(), from.as_bytes()) {
        Some(_) => text.replace(from, to).into(),
        None => text,
    }
}

fn replace_all<'a>(text: Cow<'a, str>, pattern: &Regex, to: &str) -> Cow<'a, str> {
    match pattern.replace_all(&text, regex::NoExpand(to)) {
        Cow::Owned(changed) => changed.into(),
        Cow::Borrowed(_) => text,
    }
}
