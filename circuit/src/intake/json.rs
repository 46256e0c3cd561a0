//! Parsing JSON, with errors that name the place.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_path_to_error::Segment;

use super::{C1Error, Fault, wrong_type};

/// Parses `text`. Tracking the place is slow, so that is done in a second pass, after a failure.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, C1Error> {
    serde_json::from_slice(text).map_err(|error| {
        if let Some(fault) = wrong_type::identify(text) {
            return fault.into();
        }
        let error = C1Error::from(fault(&error));
        let mut reader = serde_json::Deserializer::from_slice(text);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Ok(_) => error,
            Err(traced) => locate(error, &traced.path().iter().collect::<Vec<_>>()),
        }
    })
}

/// Calls `find` with each key of a JSON object until it returns a value, and reads no further.
pub(crate) fn find_key<T>(
    text: &[u8],
    find: impl FnMut(&str) -> Option<T>,
) -> serde_json::Result<Option<T>> {
    struct Keys<'a, T, F>(&'a mut Option<T>, F);

    impl<'de, T, F: FnMut(&str) -> Option<T>> Visitor<'de> for Keys<'_, T, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a JSON object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                *self.0 = self.1(&key);
                if self.0.is_some() {
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut found = None;
    let mut reader = serde_json::Deserializer::from_slice(text);
    let scanned = reader.deserialize_map(Keys(&mut found, find));
    // serde_json reports an error when a visitor stops early, so ignore it if a key was found.
    match found {
        Some(found) => Ok(Some(found)),
        None => scanned.map(|()| None),
    }
}

/// Adds serde's path to an error, as a partition, a challenge and the fields inside them.
fn locate(mut error: C1Error, mut path: &[&Segment]) -> C1Error {
    // The first enum on the path is `vanilla_proofs`. Its two indices are the partition and challenge.
    let size = path.iter().position(|s| matches!(s, Segment::Enum { .. }));
    if let Some([_, Segment::Seq { index }, rest @ ..]) = size.map(|size| &path[size..]) {
        (error, path) = (error.in_partition(*index), rest);
        if let [Segment::Seq { index }, rest @ ..] = path {
            (error, path) = (error.in_challenge(*index), rest);
        }
    }
    let names: String = (path.iter())
        .map(|segment| match segment {
            Segment::Seq { .. } => segment.to_string(),
            Segment::Unknown => String::new(),
            _ => format!(".{segment}"),
        })
        .collect();
    match names.trim_start_matches('.') {
        "" => error,
        names => error.inside(excerpt(names)),
    }
}

pub(crate) fn fault(error: &serde_json::Error) -> Fault {
    Fault::Form(match error.is_eof() {
        true => "the JSON ends too soon, so the file or the upload was cut short".to_owned(),
        false => format!("the input is not a C1: {}", excerpt(&error.to_string())),
    })
}

/// Makes text that quotes the input safe to log: short, and free of control characters.
fn excerpt(text: &str) -> String {
    const LIMIT: usize = 200;
    let printable = |c: char| if c.is_control() { '\u{fffd}' } else { c };
    let mut short: String = text.chars().take(LIMIT).map(printable).collect();
    if text.chars().nth(LIMIT).is_some() {
        short.push('…');
    }
    short
}
