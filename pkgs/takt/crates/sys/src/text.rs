//! Bytes as text.

use std::borrow::Cow;

use anyhow::{Result, bail};
use encoding_rs::{Decoder, UTF_8};

/// UTF-8, or what a byte order mark names. A byte that fits neither becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// The same, for a stream.
pub fn decoder() -> Decoder {
    UTF_8.new_decoder()
}

/// How much of a file's start `ensure_unpacked` needs.
pub const MAGIC_BYTES: usize = 6;

/// Names the cause, where a reader of text would only find nothing.
pub fn ensure_unpacked(bytes: &[u8]) -> Result<()> {
    let unpacker = match bytes {
        [0x1f, 0x8b, ..] => "gzip -dc",
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz -dc",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd -dc",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..] => "bzip2 -dc",
        [b'P', b'K', 3, 4, ..] => "unzip -p",
        _ => return Ok(()),
    };
    bail!("it is compressed; unpack it first, with '{unpacker} FILE'")
}
