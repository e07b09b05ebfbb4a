//! Every JSON object that takt stores or prints names its format and version.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub trait Versioned {
    const FORMAT: &'static str;
    const VERSION: u64;
    /// The versions since this one have only added fields that have defaults.
    const OLDEST_VERSION: u64 = Self::VERSION;
    /// A value of a few bytes can take 600 in memory. A run's histogram has up to 100,000.
    const MAX_VALUES: usize = 500_000;
}

pub fn to_json<T: Versioned + Serialize>(body: &T) -> Result<String> {
    to_older_json(body, T::VERSION)
}

/// For a body that needs nothing of the later versions.
pub fn to_older_json<T: Versioned + Serialize>(body: &T, version: u64) -> Result<String> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        format: &'static str,
        version: u64,
        #[serde(flatten)]
        body: &'a T,
    }
    let envelope = Envelope {
        format: T::FORMAT,
        version,
        body,
    };
    Ok(serde_json::to_string_pretty(&envelope)? + "\n")
}

pub fn from_json<T: Versioned + DeserializeOwned>(text: &str) -> Result<T> {
    let format = T::FORMAT;
    ensure!(
        count_values(text) <= T::MAX_VALUES,
        "it holds more than {} JSON values, which no {format} file does; is it the right file?",
        T::MAX_VALUES
    );
    let mut object: Map<String, Value> = serde_json::from_str(text)
        .with_context(|| format!("not a whole JSON object, so not a {format} file"))?;
    if object.remove("format").as_ref().and_then(Value::as_str) != Some(format) {
        bail!("not a {format} file: it lacks \"format\": \"{format}\"");
    }
    match object.remove("version").as_ref().and_then(Value::as_u64) {
        Some(version) if (T::OLDEST_VERSION..=T::VERSION).contains(&version) => {}
        Some(version) => bail!(
            "{format} version {version}, but this takt reads version {}; use the takt that wrote it, or a newer one",
            T::VERSION
        ),
        None => bail!("the {format} file states no version"),
    }
    serde_json::from_value(Value::Object(object)).with_context(|| format!("damaged {format} file"))
}

/// Each value but the outermost follows a bracket or a comma.
fn count_values(json: &str) -> usize {
    let (mut bytes, mut is_in_string, mut count) = (json.bytes(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
