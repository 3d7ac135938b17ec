//! Walks over the members of a JSON object without building it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::Cause;

const MAX_DEPTH: usize = 128;

/// Refuses what the parser should not be given.
#[inline]
pub(super) fn readable(record: &[u8]) -> Result<&str, Cause> {
    if record.len() > MAX_DEPTH
        && memchr::memchr2_iter(b'{', b'[', record).nth(MAX_DEPTH).is_some()
        && is_too_deep(record)
    {
        return Err(format!("it is nested over {MAX_DEPTH} levels deep"));
    }
    if !record.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".into());
    }
    str::from_utf8(record.trim_ascii_end()).map_err(|_| {
        "it is not UTF-8; name the encoding, such as --encoding windows-1252".to_owned()
    })
}

fn is_too_deep(record: &[u8]) -> bool {
    let (mut bytes, mut depth, mut in_string) = (record.iter(), 0_usize, false);
    while let Some(byte) = bytes.next().filter(|_| depth <= MAX_DEPTH) {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

/// Calls `visit` with each key and its value, which is a part of `object`.
#[inline]
pub(super) fn for_each_member<'a>(
    object: &'a str,
    visit: impl FnMut(&str, &'a str) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let (mut parser, mut refusal) = (serde_json::Deserializer::from_str(object), None);
    let outcome = parser.deserialize_map(Members { visit, refusal: &mut refusal });
    outcome
        .and_then(|()| parser.end())
        .map_err(|error| refusal.unwrap_or_else(|| invalid(object, &error)))
}

/// Appends the text of a JSON string. Half a surrogate pair becomes bytes that are not UTF-8, and
/// so is a fault only where the text is used.
pub(super) fn unescape(string: &str, out: &mut Vec<u8>) -> Result<(), Cause> {
    let mut parser = serde_json::Deserializer::from_str(string);
    parser.deserialize_bytes(Append(out)).map_err(|error| invalid(string, &error))
}

#[cold]
fn invalid(json: &str, error: &serde_json::Error) -> Cause {
    // The parser's line and column would be taken for the file's.
    let message = error.to_string().replace(" at line 1 column ", " at byte ");
    let rest = json.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let is_float = rest.starts_with("NaN") || rest.starts_with("Infinity");
    let hint = if is_float { " (JSON has no NaN or Infinity; write null)" } else { "" };
    format!("it is not valid JSON: {message}{hint}")
}

struct Members<'r, F> {
    visit: F,
    refusal: &'r mut Option<Cause>,
}

impl<'a, F: FnMut(&str, &'a str) -> Result<(), Cause>> Visitor<'a> for Members<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<(), M::Error> {
        while let Some((Key(key), value)) = members.next_entry::<Key<'a>, &'a RawValue>()? {
            if let Err(cause) = (self.visit)(&key, value.get()) {
                *self.refusal = Some(cause);
                return Err(de::Error::custom("refused"));
            }
        }
        Ok(())
    }
}

/// It is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Append<'a>(&'a mut Vec<u8>);

impl Visitor<'_> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}
