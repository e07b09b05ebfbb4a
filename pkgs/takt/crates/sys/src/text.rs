//! Bytes as text.

use std::borrow::Cow;

use encoding_rs::{Decoder, UTF_8};

/// UTF-8, or what a byte order mark names. A byte that fits neither becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// The same, for a stream.
pub fn decoder() -> Decoder {
    UTF_8.new_decoder()
}
