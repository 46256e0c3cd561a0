//! A quick pass over JSON text, which finds the two shapes that would make parsing it expensive.
//!
//! serde quotes the whole of a string that is in the wrong place, at up to six bytes for each of its
//! own. And an empty list is two bytes of text, but 24 of memory.

use std::borrow::Cow;
use std::ops::Range;

/// Every string of a C1 is far shorter than this, except for base64.
const LONG_STRING: usize = 1024;

/// How much of a long string's start is kept, for an error to quote.
const KEPT: usize = 32;

/// A C1 has more than 40 bytes of text for each list or object.
const BYTES_PER_CONTAINER: usize = 32;

/// Any text may have this many lists and objects, so that a small fault gets a more exact error.
const FREE_CONTAINERS: usize = 16 << 10;

pub(super) struct Outline<'a> {
    text: &'a [u8],
    /// The places of the long strings, without their quotation marks.
    long_strings: Vec<Range<usize>>,
    /// The number of lists and objects.
    containers: usize,
}

impl<'a> Outline<'a> {
    /// The text need not be valid. Up to its first fault, this sees the same strings as a parser.
    pub fn of(text: &'a [u8]) -> Self {
        let (mut long_strings, mut containers, mut at) = (Vec::new(), 0, 0);
        while at < text.len() {
            let between = &text[at..];
            let between = &between[..memchr::memchr(b'"', between).unwrap_or(between.len())];
            containers += memchr::memchr2_iter(b'[', b'{', between).count();
            let start = at + between.len() + 1;
            let end = string_end(text, start);
            if end > start + LONG_STRING {
                long_strings.push(start..end);
            }
            at = end + 1;
        }
        Self {
            text,
            long_strings,
            containers,
        }
    }

    /// Whether the parsed lists could take more memory than the text does.
    pub fn is_too_dense(&self) -> bool {
        self.containers > FREE_CONTAINERS + self.text.len() / BYTES_PER_CONTAINER
    }

    /// Whether it has neither shape, even as one of many pieces that get no free containers.
    pub fn is_plain(&self) -> bool {
        self.long_strings.is_empty() && self.containers <= self.text.len() / BYTES_PER_CONTAINER
    }

    /// The text with each long string cut short. It is borrowed if there is none.
    pub fn abridged(&self) -> Cow<'a, [u8]> {
        if self.long_strings.is_empty() {
            return Cow::Borrowed(self.text);
        }
        let (mut pieces, mut from) = (Vec::new(), 0);
        for string in &self.long_strings {
            // Stop before an escape or a character of several bytes, which a cut could split.
            let is_plain = |byte: &&u8| byte.is_ascii_graphic() && **byte != b'\\';
            let start = &self.text[string.start..][..KEPT];
            let kept = start.iter().take_while(is_plain).count();
            pieces.extend([&self.text[from..string.start + kept], "…".as_bytes()]);
            from = string.end;
        }
        pieces.push(&self.text[from..]);
        Cow::Owned(pieces.concat())
    }
}

/// The place of the quotation mark that ends the string at `at`, or else the text's length.
fn string_end(text: &[u8], mut at: usize) -> usize {
    while let Some(found) = (text.get(at..)).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    text.len()
}

/// JSON text with each long string cut short, so that no error from parsing it can be large.
pub fn abridged(text: &[u8]) -> Cow<'_, [u8]> {
    Outline::of(text).abridged()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_long_strings_change(short in r#"[a"\\\[{é\n]{0,20}"#, unit in r#"[a"\\\[{é\n]{1,9}"#) {
            let long = unit.repeat(LONG_STRING + 1);
            let text = json!([{&short: long}, short, [long]]).to_string();
            let outline = Outline::of(text.as_bytes());
            prop_assert_eq!(outline.containers, 3);
            let parsed: Value = serde_json::from_slice(&outline.abridged()).unwrap();
            let cut = parsed[2][0].as_str().unwrap();
            prop_assert!(cut.len() < 40 && long.starts_with(cut.strip_suffix('…').unwrap()));
            prop_assert_eq!(&parsed, &json!([{&short: cut}, short, [cut]]));
        }

        #[test]
        fn text_that_ends_anywhere_has_an_outline(start in r#"[a"\\\[]{0,8}"#, length in 0..2 * LONG_STRING) {
            let text = format!("{start}{}{start}", "x".repeat(length));
            prop_assert!(abridged(text.as_bytes()).len() <= text.len());
        }
    }
}
