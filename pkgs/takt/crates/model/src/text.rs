//! Text that takt prints.

/// Stands in every result of a virtual machine.
pub const EMULATED: &str =
    "EMULATED: this is a virtual machine, so its times are not latency results.";

/// Escapes control characters, so that foreign text cannot steer a terminal or forge a line.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders_text {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("5 µs\x1b[2J\nPASS"), "5 µs\\u{1b}[2J\\nPASS");
    }
}
