//! Parsing JSON, with errors that name the place.

use std::borrow::Cow;
use std::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor,
};
use serde_path_to_error::Segment;

use super::outline::Outline;
use super::{C1Error, Fault, wrong_type};

/// What a text should be, which decides how a failure is explained.
#[derive(Clone, Copy)]
enum Expected {
    C1,
    Request,
}

impl Expected {
    fn fault(self, cause: &str) -> Fault {
        Fault::Form(match self {
            Expected::C1 => format!("the input is not a C1: {cause}"),
            Expected::Request => format!("the request is malformed: {cause}"),
        })
    }

    fn parser_fault(self, error: &serde_json::Error) -> Fault {
        let cut = "the JSON ends too soon, so the file or the upload was cut short";
        match error.is_eof() {
            true => Fault::Form(cut.to_owned()),
            false => self.fault(&excerpt(&error.to_string())),
        }
    }

    /// Says what the text is instead. A request's keys have already shown what it is meant to be.
    fn wrong_type(self, text: &[u8]) -> Option<Fault> {
        match self {
            Expected::C1 => wrong_type::identify(text),
            Expected::Request => None,
        }
    }
}

/// Parses a C1 or its wrapper, in memory that is in proportion to its size.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, C1Error> {
    parse_as(Expected::C1, text)
}

/// Like [`parse`], for the input of any other kind of proof.
pub(crate) fn parse_request<T: DeserializeOwned>(text: &[u8]) -> Result<T, C1Error> {
    parse_as(Expected::Request, text)
}

/// Parses the value that a piece of a text starts with, and returns it with the rest of the piece.
/// It gives up on a piece that is faulty or would be expensive. [`parse`] can then judge the whole.
pub(crate) fn parse_piece<T: DeserializeOwned>(piece: &[u8]) -> Option<(T, &[u8])> {
    Outline::of(piece).is_plain().then_some(())?;
    let mut values = serde_json::Deserializer::from_slice(piece).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &piece[values.byte_offset()..]))
}

fn parse_as<T: DeserializeOwned>(expected: Expected, text: &[u8]) -> Result<T, C1Error> {
    let outline = Outline::of(text);
    if outline.is_too_dense() {
        let dense = || expected.fault("it has too many lists and objects for its size");
        return Err(expected.wrong_type(text).unwrap_or_else(dense).into());
    }
    match outline.abridged() {
        Cow::Borrowed(text) => return parse_abridged(expected, text, text),
        Cow::Owned(abridged) => drop(parse_abridged::<T>(expected, &abridged, text)?),
    }
    // Each long string is base64 or is ignored, so no error will quote one.
    serde_json::from_slice(text).map_err(|error| expected.parser_fault(&error).into())
}

/// Tracking the place of a fault is slow, so that is done in a second pass, after a failure.
fn parse_abridged<T: DeserializeOwned>(
    expected: Expected,
    text: &[u8],
    whole: &[u8],
) -> Result<T, C1Error> {
    serde_json::from_slice(text).map_err(|mut error| {
        if let Some(fault) = expected.wrong_type(text) {
            return fault.into();
        }
        // A fault of syntax is found by its column, which abridging has moved.
        if !error.is_data()
            && text.len() != whole.len()
            && let Err(unmoved) = serde_json::from_slice::<IgnoredAny>(whole)
        {
            error = unmoved;
        }
        let error = C1Error::from(expected.parser_fault(&error));
        let mut reader = serde_json::Deserializer::from_slice(text);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Ok(_) => error,
            Err(traced) => locate(error, &traced.path().iter().collect::<Vec<_>>()),
        }
    })
}

/// Calls `find` with each key of a JSON object until it returns a value, and reads no further. Its
/// second argument is the rest of the text, from the start of the key's value.
pub(crate) fn find_key<T>(
    text: &[u8],
    mut find: impl FnMut(&str, &[u8]) -> Option<T>,
) -> serde_json::Result<Option<T>> {
    struct Keys<'a, T, F>(&'a mut Option<T>, F);

    impl<'de, T, F: FnMut(&str) -> Option<T>> Visitor<'de> for Keys<'_, T, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a JSON object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some(found) = map.next_key_seed(Key(&mut self.1))? {
                *self.0 = found;
                if self.0.is_some() {
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    // serde's own error would quote a string of any length.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(Error::custom("expected a JSON object"));
    }
    let mut found = None;
    let mut reader = serde_json::Deserializer::from_slice(text);
    let find = |key: &str| find(key, value_after(text, key));
    let scanned = reader.deserialize_map(Keys(&mut found, find));
    // serde_json reports an error when a visitor stops early, so ignore it if a key was found.
    match found {
        Some(found) => Ok(Some(found)),
        None => scanned.map(|()| None),
    }
}

/// The text from the start of a key's value. It is empty for a key with an escape in it, since the
/// parser lends a copy of such a key, and not a piece of `text`.
fn value_after<'a>(text: &'a [u8], key: &str) -> &'a [u8] {
    let start = key.as_ptr().addr().checked_sub(text.as_ptr().addr());
    let after_quote = start.and_then(|start| text.get(start + key.len() + 1..));
    let after_colon = after_quote.and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
    after_colon.unwrap_or_default().trim_ascii_start()
}

/// Passes an object's key to a function without copying it, since a key may be of any length.
struct Key<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for Key<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Key<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<T, E> {
        Ok(self.0(key))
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

/// The fault of a C1 that the JSON parser refused.
pub(crate) fn fault(error: &serde_json::Error) -> Fault {
    Expected::C1.parser_fault(error)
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
