//! Parsing JSON, with errors that name the place.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_path_to_error::Segment;

use super::strangers;
use crate::c1::error::{C1Error, Fault};

/// Parses quickly, and only on failure parses again to learn the cause and the place.
pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, C1Error> {
    serde_json::from_slice(text).map_err(|error| {
        if let Some(stranger) = strangers::identify(text) {
            return stranger.into();
        }
        let error = C1Error::from(fault(&error));
        let mut reader = serde_json::Deserializer::from_slice(text);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Ok(_) => error,
            Err(traced) => locate(error, &traced.path().iter().collect::<Vec<_>>()),
        }
    })
}

/// Shows an object's keys to `find` until it finds something, and reads no further.
pub(super) fn find_key<T>(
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
    // Stopping early makes the reader complain, which matters only if nothing was found.
    match found {
        Some(found) => Ok(Some(found)),
        None => scanned.map(|()| None),
    }
}

fn locate(mut error: C1Error, mut path: &[&Segment]) -> C1Error {
    // The first enum is the sector size, inside whatever wraps the C1.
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

pub(super) fn fault(error: &serde_json::Error) -> Fault {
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
