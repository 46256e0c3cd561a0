//! Decoding a file's bytes into JSON text: byte order marks, UTF-16 and base64.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{DecodeError, Engine};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use rayon::prelude::*;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use super::Fault;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How much longer than ASCII the UTF-8 of a UTF-16 input may be. Only a note in it can be anything else.
const NON_ASCII_BYTES: usize = 1 << 20;

/// How many symbols of base64 are decoded at once. It is a multiple of four.
const BASE64_CHUNK: usize = 64 << 10;

/// The UTF-8 of a file that holds JSON, or the base64 of JSON, in any encoding.
pub(crate) fn to_json(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    let text = to_utf8(bytes)?;
    match text.trim_ascii() {
        [] => Err(Fault::Form("the input is empty".to_owned())),
        // Base64 is quoted, or starts with the encoding of `{` or of a byte order mark.
        base64 @ ([b'e', b'w' | b'y', ..]
        | [b'7', b'7', b'u', b'/', ..]
        | [b'/', b'/', b'5', b'7', ..])
        | [b'"', base64 @ .., b'"'] => {
            let mut decoded = from_base64(base64)?;
            let mark = match to_utf8(&decoded)? {
                Cow::Owned(converted) => return Ok(Cow::Owned(converted)),
                Cow::Borrowed(after_mark) => decoded.len() - after_mark.len(),
            };
            decoded.drain(..mark);
            Ok(Cow::Owned(decoded))
        }
        _ => Ok(text),
    }
}

/// Converts text to UTF-8 without a byte order mark. Windows shells redirect output as UTF-16.
///
/// UTF-8 is neither copied nor validated: the JSON parser validates the strings that it uses.
pub(crate) fn to_utf8(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        // Without a mark, text is UTF-16 only if it starts with two ASCII characters in UTF-16.
        [1..0x80, 0, 1..0x80, 0, ..] => (UTF_16LE, 0),
        [0, 1..0x80, 0, 1..0x80, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let text = &bytes[mark..];
    if encoding == UTF_8 {
        return Ok(Cow::Borrowed(text));
    }
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let room = decoder.max_utf8_buffer_length_without_replacement(text.len());
    let room = room.expect("the text fits in memory");
    let mut utf8 = vec![0; room.min(text.len() / 2 + NON_ASCII_BYTES)];
    // With `last` unset, half a character at the end is dropped. It is an appended line break, or the
    // sign of a file that was cut short, which the JSON parser then reports.
    match decoder.decode_to_utf8_without_replacement(text, &mut utf8, false) {
        (DecoderResult::InputEmpty, _, written) => {
            utf8.truncate(written);
            Ok(Cow::Owned(utf8))
        }
        (DecoderResult::OutputFull, ..) => Err(Fault::Form(
            "the input is UTF-16, and much of it is not ASCII".to_owned(),
        )),
        (_, read, _) => Err(Fault::Form(format!(
            "the input is not valid UTF-16: there is an unpaired surrogate before byte {}",
            mark + read
        ))),
    }
}

/// Decodes base64. It may have line breaks, and may lack its padding.
pub(crate) fn from_base64(text: &[u8]) -> Result<Vec<u8>, Fault> {
    from_plain_base64(text).map_or_else(|| from_wrapped_base64(text), Ok)
}

/// Decodes base64 that has no line breaks, in parallel if it is longer than a chunk.
fn from_plain_base64(text: &[u8]) -> Option<Vec<u8>> {
    const DECODED_CHUNK: usize = BASE64_CHUNK / 4 * 3;
    if text.len() <= BASE64_CHUNK {
        return BASE64.decode(text).ok();
    }
    // Only the last chunk may be short, or end in padding.
    let (full, last) = text.split_at((text.len() - 1) / BASE64_CHUNK * BASE64_CHUNK);
    let mut decoded = vec![0; base64::decoded_len_estimate(text.len())];
    decoded.truncate(full.len() / 4 * 3);
    (full
        .par_chunks(BASE64_CHUNK)
        .zip(decoded.par_chunks_mut(DECODED_CHUNK)))
    .all(|(chunk, room)| BASE64.decode_slice(chunk, room) == Ok(DECODED_CHUNK))
    .then_some(())?;
    BASE64.decode_vec(last, &mut decoded).ok()?;
    Some(decoded)
}

fn from_wrapped_base64(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut symbols = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    let mut decoded = Vec::with_capacity(base64::decoded_len_estimate(text.len()));
    loop {
        let chunk: Vec<u8> = symbols.by_ref().take(BASE64_CHUNK).copied().collect();
        let before = decoded.len() / 3 * 4;
        BASE64.decode_vec(&chunk, &mut decoded).map_err(|error| {
            Fault::Form(match error {
                DecodeError::InvalidByte(at, byte) => {
                    let error = DecodeError::InvalidByte(before + at, byte);
                    format!("the value is not base64: {error}")
                }
                _ => "the base64 ends in the middle of a byte, so it was cut short".to_owned(),
            })
        })?;
        if chunk.len() < BASE64_CHUNK {
            return Ok(decoded);
        }
    }
}

/// A JSON string of base64, decoded.
///
/// The string is read as bytes, because serde_json then allows the unescaped line breaks that
/// `$(base64 FILE)` leaves in it.
pub(crate) struct Base64(pub Result<Vec<u8>, Fault>);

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

/// A JSON object, or a string with the base64 of one, which is how Go writes a field of bytes.
pub(crate) enum MaybeBase64<T> {
    Object(T),
    Encoded(Base64),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for MaybeBase64<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = MaybeBase64<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object, or a string of base64")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(MaybeBase64::Object)
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(MaybeBase64::Encoded(Base64(from_base64(text.as_bytes()))))
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn utf16(text: &str, big_endian: bool) -> Vec<u8> {
        let to_bytes = [u16::to_le_bytes, u16::to_be_bytes][usize::from(big_endian)];
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn an_unpaired_surrogate_is_refused() {
        let error = to_utf8(b"{\0 \0\x00\xdc}\0").unwrap_err().to_string();
        assert!(error.contains("surrogate before byte 6"), "{error}");
    }

    #[test]
    fn base64_of_any_length_around_a_chunks_end_is_decoded_in_chunks() {
        let bytes: Vec<u8> = (0..2 * BASE64_CHUNK).map(|at| (at % 251) as u8).collect();
        for chunks in [1, 2] {
            let end = chunks * BASE64_CHUNK / 4 * 3;
            for bytes in (end - 3..end + 4).map(|length| &bytes[..length]) {
                let text = BASE64.encode(bytes);
                for text in [&text, text.trim_end_matches('=')] {
                    assert!(from_plain_base64(text.as_bytes()).unwrap() == bytes);
                }
            }
        }
        let padded_chunk = BASE64.encode(&bytes[..BASE64_CHUNK / 4 * 3 - 1]);
        assert!(from_plain_base64(padded_chunk.repeat(2).as_bytes()).is_none());
    }

    #[test]
    fn other_bytes_pass_through_unchanged() {
        for bytes in [&b"{\"note\":\"Z\xfcrich\"}"[..], b"{\0", b"\xe9\0{\0", b""] {
            assert!(matches!(to_utf8(bytes), Ok(Cow::Borrowed(same)) if same == bytes));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn text_survives_each_encoding(rest: String, big_endian: bool, stray: Option<u8>) {
            let text = format!("{{\"{rest}");
            let marked = format!("\u{feff}{text}");
            prop_assert_eq!(to_utf8(marked.as_bytes()).unwrap(), text.as_bytes());
            for saved in [&text, &marked] {
                let mut bytes = utf16(saved, big_endian);
                bytes.extend(stray);
                prop_assert_eq!(to_utf8(&bytes).unwrap(), text.as_bytes());
            }
        }
    }
}
