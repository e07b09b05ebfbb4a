//! Sets of CPUs, in the kernel's list and mask syntax.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// The size of the C library's affinity mask.
pub const MAX_CPUS: u32 = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CpuSet(BTreeSet<u32>);

/// The kernel parts a list's spans and a mask's words with any run of these.
fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split([',', ' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    words.filter(|word| !word.is_empty())
}

/// `4`, `2-5`, `all`, or `0-7:1/2`, which takes the first 1 of every 2.
fn parse_span(span: &str, last_cpu: Option<u32>) -> Option<impl Iterator<Item = u32>> {
    let number = |text: &str| match text {
        "N" => last_cpu,
        _ if text.starts_with('+') => None,
        _ => text.parse().ok(),
    };
    let (range, pattern) = match span.split_once(':') {
        Some((range, pattern)) => (range, Some(pattern.split_once('/')?)),
        None => (span, None),
    };
    let (first, last) = match range.split_once('-') {
        Some(ends) => ends,
        None if range.eq_ignore_ascii_case("all") => ("0", "N"),
        None if pattern.is_none() => (range, range),
        None => return None,
    };
    let (used, group) = pattern.unwrap_or(("1", "1"));
    let (first, last, used, group) = (number(first)?, number(last)?, number(used)?, number(group)?);
    (first <= last && last < MAX_CPUS && 0 < group && used <= group)
        .then(|| (first..=last).filter(move |cpu| (cpu - first) % group < used))
}

impl CpuSet {
    /// Reads a list as the kernel prints it, such as `0-3,5`.
    pub fn from_list(text: &str) -> Result<Self> {
        // An unset nohz_full mask prints as "(null)".
        if text.trim() == "(null)" {
            return Ok(Self::default());
        }
        Self::parse(text, None)
    }

    /// Reads a list in the kernel's whole syntax (lib/bitmap-str.c), as modules/lib/cpus.nix does.
    /// `last_cpu` is what `N` stands for, and where `all` ends; `None` forbids both.
    /// Unlike the kernel, it reads on after a line break, and wants a separator after a pattern.
    pub fn parse(text: &str, last_cpu: Option<u32>) -> Result<Self> {
        let mut cpus = BTreeSet::new();
        for span in words(text) {
            cpus.extend(parse_span(span, last_cpu).with_context(|| {
                format!("{span:?} is not a CPU list; write CPUs below {MAX_CPUS}, as in 2-3,5")
            })?);
        }
        Ok(Self(cpus))
    }

    /// Reads a hexadecimal mask, such as `00ffffff,80808000`.
    pub fn from_mask(text: &str) -> Result<Self> {
        let mut cpus = BTreeSet::new();
        for (word_index, word) in (0..).zip(words(text).rev()) {
            let is_plain = word.len() <= 8 && !word.starts_with('+');
            let bits = u32::from_str_radix(word, 16).ok().filter(|_| is_plain);
            let bits = bits.with_context(|| format!("{word:?} is no part of a CPU mask"))?;
            ensure!(
                bits == 0 || word_index < MAX_CPUS / 32,
                "a CPU mask names a CPU above {}",
                MAX_CPUS - 1
            );
            let set_bits = (0..32).filter(|bit| bits >> bit & 1 == 1);
            cpus.extend(set_bits.map(|bit| word_index * 32 + bit));
        }
        Ok(Self(cpus))
    }

    pub fn to_mask(&self) -> String {
        let mut words = vec![0u32; self.0.last().map_or(0, |last| *last as usize / 32) + 1];
        for cpu in self.iter() {
            words[cpu as usize / 32] |= 1 << (cpu % 32);
        }
        let words: Vec<_> = words
            .iter()
            .rev()
            .map(|word| format!("{word:08x}"))
            .collect();
        words.join(",")
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn within(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn with(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().copied()
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().copied()
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<u32> = self.iter().collect();
        let spans: Vec<String> = cpus
            .chunk_by(|cpu, next| *cpu == next - 1)
            .map(|span| match span {
                [first, .., last] => format!("{first}-{last}"),
                _ => span[0].to_string(),
            })
            .collect();
        out.write_str(&spans.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn reads_what_the_kernel_prints() {
        assert_eq!(CpuSet::from_mask("2f\n").unwrap().to_string(), "0-3,5");
        assert_eq!(
            CpuSet::from_mask("00ffffff,80808000\n")
                .unwrap()
                .to_string(),
            "15,23,31-55"
        );
        assert!(CpuSet::from_list("   (null)\n").unwrap().is_empty());
    }

    #[test]
    fn reads_the_whole_list_syntax() {
        for (text, cpus) in [
            ("0-1023:2/256", "0-1,256-257,512-513,768-769"),
            ("4-N", "4-15"),
            ("N", "15"),
            ("aLl", "0-15"),
            ("all:1/8", "0,8"),
            ("0-N:1/N", "0,15"),
            ("0-7:0/2", ""),
            (" 3,,1\t0002 ,", "1-3"),
        ] {
            assert_eq!(CpuSet::parse(text, Some(15)).unwrap().to_string(), cpus);
        }
    }

    #[test]
    fn refuses_what_the_kernel_refuses() {
        let lists =
            "5-4 1024 0-4294967296 a n +1 -1 1- 1-2-3 0x1 4:1/2 0-7:3/2 0-7:0/0 0-7:1 all-3";
        for text in lists.split(' ') {
            assert!(CpuSet::parse(text, Some(15)).is_err(), "{text}");
        }
        assert!(CpuSet::from_list("4-N").is_err() && CpuSet::from_list("all").is_err());
        let too_high = format!("1{}", ",0".repeat(32));
        for text in ["0x1", "+1", "000000001", "g", &too_high] {
            assert!(CpuSet::from_mask(text).is_err(), "{text}");
        }
    }

    fn sets() -> impl Strategy<Value = CpuSet> {
        let spans = prop::collection::vec((0..MAX_CPUS, 0..70u32), 0..20);
        spans.prop_map(|spans| {
            let spans = spans.into_iter();
            spans
                .flat_map(|(last, length)| last.saturating_sub(length)..=last)
                .collect()
        })
    }

    proptest! {
        #[test]
        fn lists_and_masks_round_trip(set in sets()) {
            prop_assert_eq!(&CpuSet::from_list(&set.to_string()).unwrap(), &set);
            prop_assert_eq!(&CpuSet::from_mask(&set.to_mask()).unwrap(), &set);
        }

        /// The kernel pads a mask to the CPUs that it was built for, which can be 8192.
        #[test]
        fn a_mask_has_one_bit_for_each_cpu(set in sets(), width_words in 32..=256u32) {
            let word = |index: u32| (0..32).map(|bit| u32::from(set.contains(index * 32 + bit)) << bit).sum();
            let words: Vec<u32> = (0..width_words).rev().map(word).collect();
            let text: Vec<_> = words.iter().map(|word| format!("{word:08x}")).collect();
            let text = text.join(",");
            prop_assert!(text.ends_with(&set.to_mask()));
            prop_assert_eq!(CpuSet::from_mask(&text).unwrap(), set);
        }

        #[test]
        fn a_pattern_takes_the_start_of_each_group(
            first in 0..MAX_CPUS, last in 0..MAX_CPUS + 8, used in 0..40u32, group in 0..40u32,
        ) {
            let is_valid = first <= last && last < MAX_CPUS && group != 0 && used <= group;
            let expected = is_valid.then(|| {
                let starts = (first..=last).step_by(group as usize);
                starts.flat_map(|start| start..(start + used).min(last + 1)).collect::<CpuSet>()
            });
            let spelled_out = CpuSet::parse(&format!("{first}-{last}:{used}/{group}"), None);
            prop_assert_eq!(&spelled_out.ok(), &expected);
            let with_n = CpuSet::parse(&format!("{first}-N:{used}/{group}"), Some(last));
            prop_assert_eq!(&with_n.ok(), &expected);
        }
    }
}
