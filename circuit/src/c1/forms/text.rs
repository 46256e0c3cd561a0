//! The encodings that lie between a file and its JSON.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::de::{Deserialize, Deserializer, Visitor};

use crate::c1::error::Fault;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Gives UTF-8 without a byte order mark. Windows shells redirect output as UTF-16.
pub(super) fn to_utf8(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    let (units, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => return Ok(Cow::Borrowed(rest)),
        [0xff, 0xfe, rest @ ..] => (rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
        [1..0x80, 0, 1..0x80, 0, ..] => (bytes, u16::from_le_bytes),
        [0, 1..0x80, 0, 1..0x80, ..] => (bytes, u16::from_be_bytes),
        _ => return Ok(Cow::Borrowed(bytes)),
    };
    let (pairs, _) = units.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .map(|text| Cow::Owned(text.into_bytes()))
        .map_err(|error| Fault::Form(format!("the input is not valid UTF-16: {error}")))
}

/// Decodes base64 that may be wrapped or unpadded, and holds text.
pub(super) fn from_base64(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let decoded = BASE64.decode(text).or_else(|_| {
        let mut unwrapped = text.to_vec();
        unwrapped.retain(|byte| !byte.is_ascii_whitespace());
        BASE64.decode(unwrapped)
    });
    let decoded = decoded.map_err(|error| {
        Fault::Form(match error {
            base64::DecodeError::InvalidByte(..) => format!("the value is not base64: {error}"),
            _ => "the base64 ends in the middle of a byte, so it was cut short".to_owned(),
        })
    })?;
    Ok(match to_utf8(&decoded)? {
        Cow::Borrowed(same) if same.len() == decoded.len() => decoded,
        other => other.into_owned(),
    })
}

/// A JSON string of base64, decoded.
///
/// It is read as bytes, which lets it hold the bare line breaks that `$(base64 FILE)` leaves.
pub(super) struct Base64(pub Result<Vec<u8>, Fault>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Base64, D::Error> {
        struct Text;

        impl Visitor<'_> for Text {
            type Value = Base64;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string of base64")
            }

            fn visit_bytes<E>(self, text: &[u8]) -> Result<Base64, E> {
                Ok(Base64(from_base64(text)))
            }
        }

        deserializer.deserialize_bytes(Text)
    }
}
