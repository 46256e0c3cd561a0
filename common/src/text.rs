//! Text from users and workers: reading it as they saved it, and keeping it harmless in logs and
//! terminals.

use std::error::Error;
use std::path::Path;
use std::{fs, io};

/// Decodes text as editors and shells save it: UTF-8, or whatever its byte order mark says. Every
/// line of the result ends in `\n` alone. A byte that is not valid becomes U+FFFD.
#[doc(hidden)]
pub fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads a text file that a person may have saved. See [`decode`].
#[doc(hidden)]
pub fn read_file(path: &Path) -> io::Result<String> {
    Ok(decode(&fs::read(path)?))
}

/// Implements the conversions by which serde keeps a type as its `Display` and `FromStr` text.
macro_rules! stored_as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

/// Describes such a type in the API as a string that matches a pattern.
macro_rules! text_schema {
    ($name:ty, $pattern:expr, $description:expr) => {
        impl utoipa::ToSchema for $name {}

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String);
                text.pattern(Some($pattern))
                    .description(Some($description))
                    .into()
            }
        }
    };
}

pub(crate) use {stored_as_text, text_schema};

/// Whether `c` prints as itself: it is not a control code, a line break or a bidirectional override.
pub(crate) fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as one printable line of at most `max` characters, and an ellipsis if it was longer.
pub fn plain(text: &str, max: usize) -> String {
    let mut chars = text.chars().map(|c| if is_printable(c) { c } else { ' ' });
    let mut line: String = chars.by_ref().take(max).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// An error and its causes on one line, leaving out causes that the line already quotes.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    plain(&line, 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_utf16_and_line_endings_give_the_same_text() {
        let marked = "\u{feff}é\r\n\rb\n";
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let saved: [Vec<u8>; 3] = [
            marked.into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes), "é\n\nb\n");
        }
        assert_eq!(decode(b"# Z\xfcrich"), "# Z\u{fffd}rich");
    }

    #[test]
    fn control_codes_become_spaces_and_long_text_is_cut() {
        assert_eq!(plain("a\n\u{1b}[2J\u{202e}é", 20), "a  [2J é");
        assert_eq!(plain("ééé", 2), "éé…");
        assert_eq!(plain("éé", 2), "éé");
    }
}
