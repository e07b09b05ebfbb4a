//! The guest's journal, as a ring of text. The writer never waits, so a slow reader loses the
//! oldest part, and is told.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::layout::WORD_BYTES;
use crate::ring::Words;

const WRITTEN_WORDS_AT: usize = 1027;
const RING_AT: usize = 65536;
const RING_WORDS: u32 = 65536;
/// The writer is at most this far beyond its count.
const CHUNK_WORDS: u32 = 1024;
const GAP: &[u8] = b"\ntakt: the guest's journal came too fast; some is left out\n";

fn place_of(count: u32) -> usize {
    RING_AT + (count % RING_WORDS) as usize
}

pub fn written_words(words: &impl Words) -> u32 {
    words.load(WRITTEN_WORDS_AT, Acquire)
}

/// The first write to a page is an exit, so that is done before any program runs.
pub fn touch(words: &impl Words) {
    for at in (0..RING_WORDS).step_by(1024).map(place_of) {
        words.store(at, words.load(at, Acquire), Release);
    }
}

/// The last word is filled up with zeros.
pub fn append(words: &impl Words, text: &[u8]) {
    let mut count = written_words(words);
    for chunk in text.chunks(CHUNK_WORDS as usize * WORD_BYTES) {
        for part in chunk.chunks(WORD_BYTES) {
            let mut bytes = [0; WORD_BYTES];
            bytes[..part.len()].copy_from_slice(part);
            words.store(place_of(count), u32::from_le_bytes(bytes), Release);
            count = count.wrapping_add(1);
        }
        words.store(WRITTEN_WORDS_AT, count, Release);
    }
}

/// What has come since `taken_words`, which it moves on.
pub fn take(words: &impl Words, taken_words: &mut u32) -> Vec<u8> {
    const SAFE_WORDS: u32 = RING_WORDS - CHUNK_WORDS;
    let end = written_words(words);
    let waiting = end.wrapping_sub(std::mem::replace(taken_words, end));
    let word_at = |age| words.load(place_of(end.wrapping_sub(age)), Acquire);
    let copied: Vec<u32> = (1..=waiting.min(SAFE_WORDS)).rev().map(word_at).collect();
    let whole = SAFE_WORDS.saturating_sub(written_words(words).wrapping_sub(end));
    let kept = &copied[copied.len().saturating_sub(whole as usize)..];
    let gap = GAP.iter().copied().filter(|_| waiting > whole);
    let text = kept.iter().flat_map(|word| word.to_le_bytes());
    gap.chain(text.filter(|byte| *byte != 0)).collect()
}
