//! Angles as people write them.

use anyhow::{Context, Result, bail, ensure};

use super::protocol::{Angles, JOINTS};

/// The joints that are to move, and where to.
pub type Targets = [Option<i32>; JOINTS];

pub fn degrees(mdeg: i32) -> f64 {
    f64::from(mdeg) / 1000.0
}

/// With a decimal point or comma, and a word processor's minus. Never NaN or infinite.
pub fn number(text: &str) -> Option<f64> {
    let plain = text.trim().replace(['−', '–'], "-").replace(',', ".");
    plain.parse().ok().filter(|it: &f64| it.is_finite())
}

/// In thousandths of a degree.
pub fn angle(text: &str) -> Result<i32> {
    // Outside UTF-8, a degree sign and a word processor's minus both arrive as U+FFFD.
    let bare = text.trim().trim_end_matches(['°', '\u{fffd}']);
    ensure!(
        !bare.contains('\u{fffd}'),
        "{text:?} has a sign that is not UTF-8; type a plain -, or save the file as CSV UTF-8"
    );
    let degrees = number(bare)
        .with_context(|| format!("{text:?} is no angle; give degrees, such as 30 or -12.5"))?;
    ensure!(
        degrees.abs() <= 90.0,
        "{text} is beyond a servo's range; give degrees from -90 to 90"
    );
    Ok((degrees * 1000.0).round() as i32)
}

pub fn all_six(words: &[impl AsRef<str>]) -> Result<Angles> {
    ensure!(
        words.len() == JOINTS,
        "give {JOINTS} angles, not {}",
        words.len()
    );
    let mut angles = Angles::default();
    for (mdeg, word) in angles.iter_mut().zip(words) {
        *mdeg = angle(word.as_ref())?;
    }
    Ok(angles)
}

/// Six angles, or any number of JOINT=ANGLE.
pub fn targets(words: &[String]) -> Result<Targets> {
    if !words.iter().any(|word| word.contains('=')) {
        let all = all_six(words).context("a move takes six angles, or joints such as 2=30")?;
        return Ok(all.map(Some));
    }
    let mut targets = Targets::default();
    for word in words {
        let named = word.split_once('=');
        let Some((Ok(joint @ 1..=JOINTS), value)) = named.map(|(it, value)| (it.parse(), value))
        else {
            bail!("{word:?} names no joint; write JOINT=ANGLE, with a joint from 1 to {JOINTS}");
        };
        let earlier = targets[joint - 1].replace(angle(value)?);
        ensure!(earlier.is_none(), "joint {joint} is named twice");
    }
    Ok(targets)
}
