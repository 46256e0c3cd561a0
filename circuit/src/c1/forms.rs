//! Recognising the form that a C1 came in, and parsing it.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde_path_to_error::Segment;

use super::error::{C1Error, Fault, Place};
use super::wire::Output;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// lotus-bench's `c1.json`. Its `SectorNum` is too often wrong to refuse a file for.
#[derive(Deserialize)]
struct LotusBench<'a> {
    #[serde(rename = "Phase1Out", borrow)]
    bare: Cow<'a, str>,
    #[serde(rename = "SectorSize")]
    sector_size: Option<u64>,
}

#[derive(Clone, Copy)]
enum Form {
    Bare,
    LotusBench,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Output, C1Error> {
    let text = decode_text(bytes)?;
    match recognise(&text)? {
        Form::Bare => json(&text),
        Form::LotusBench => {
            let wrapper: LotusBench = json(&text)?;
            let output: Output = json(&unwrap_base64(&wrapper.bare).at("Phase1Out")?)?;
            let (size, _) = output.vanilla_proofs.parts();
            match wrapper.sector_size {
                Some(bytes) if bytes != size.bytes() => Err(Fault::Mismatch(format!(
                    "SectorSize is {bytes}, but Phase1Out is for a {size} sector"
                ))
                .into()),
                _ => Ok(output),
            }
        }
    }
}

/// Gives UTF-8 without a byte order mark. Windows shells redirect output as UTF-16.
fn decode_text(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Fault> {
    let (units, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => return Ok(Cow::Borrowed(rest)),
        [0xff, 0xfe, rest @ ..] => (rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
        [b'{', 0, ..] => (bytes, u16::from_le_bytes),
        [0, b'{', ..] => (bytes, u16::from_be_bytes),
        _ => return Ok(Cow::Borrowed(bytes)),
    };
    let (pairs, _) = units.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .map(|text| Cow::Owned(text.into_bytes()))
        .map_err(|error| Fault::Form(format!("the input is not valid UTF-16: {error}")))
}

fn unwrap_base64(text: &str) -> Result<Vec<u8>, Fault> {
    let unwrapped = || text.split_ascii_whitespace().collect::<String>();
    (BASE64.decode(text).or_else(|_| BASE64.decode(unwrapped())))
        .map_err(|error| Fault::Form(format!("the value is not base64: {error}")))
}

/// Reads an object's keys only as far as the first that tells the form.
fn recognise(text: &[u8]) -> Result<Form, Fault> {
    struct FirstKey<'a>(&'a mut Option<Form>);

    impl<'de> Visitor<'de> for FirstKey<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a JSON object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                *self.0 = match key.as_str() {
                    "vanilla_proofs" => Some(Form::Bare),
                    "Phase1Out" => Some(Form::LotusBench),
                    _ => map.next_value::<IgnoredAny>().map(|_| None)?,
                };
                if self.0.is_some() {
                    break;
                }
            }
            Ok(())
        }
    }

    if text.trim_ascii().is_empty() {
        return Err(Fault::Form("the input is empty".to_owned()));
    }
    let mut form = None;
    let mut reader = serde_json::Deserializer::from_slice(text);
    // Stopping early makes the reader complain, which matters only if no form was found.
    let scanned = de::Deserializer::deserialize_map(&mut reader, FirstKey(&mut form));
    form.ok_or_else(|| match scanned {
        Ok(()) => Fault::Form(
            "the JSON is not a commit phase 1 output: it has neither `vanilla_proofs` nor \
             `Phase1Out`"
                .to_owned(),
        ),
        Err(error) => syntax_fault(&error),
    })
}

/// Parses quickly, and only on failure parses again to learn the place.
fn json<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, C1Error> {
    serde_json::from_slice(text).map_err(|error| {
        let error = C1Error::from(syntax_fault(&error));
        let mut reader = serde_json::Deserializer::from_slice(text);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Ok(_) => error,
            Err(traced) => locate(error, &traced.path().iter().collect::<Vec<_>>()),
        }
    })
}

fn locate(mut error: C1Error, mut path: &[&Segment]) -> C1Error {
    if let [_, Segment::Enum { .. }, Segment::Seq { index }, rest @ ..] = path {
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

fn syntax_fault(error: &serde_json::Error) -> Fault {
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
