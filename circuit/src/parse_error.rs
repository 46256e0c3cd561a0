//! The error for a typed name or number that means nothing.

/// Text is not a valid kind, sector size, proof type or miner.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> ParseError {
        ParseError {
            text: text.chars().take(80).collect(),
            expected,
        }
    }
}
