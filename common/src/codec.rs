//! The encoding of all stored records and queue messages: JSON, `{"v": VERSION, "body": …}`.
//!
//! Adding a field that has a default keeps the version. Any other change needs a new version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    v: u32,
    body: T,
}

#[derive(Deserialize)]
struct Version {
    v: u32,
}

/// A record or a message could not be decoded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// A release with another format version wrote it.
    #[error("it has format version {0}, and this program reads version {VERSION}")]
    Version(u32),
    /// It is not valid JSON of the expected shape.
    #[error("it is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}

/// Encodes `body` under the current version.
pub fn encode<T: Serialize>(body: &T) -> Vec<u8> {
    serde_json::to_vec(&Envelope { v: VERSION, body }).expect("records are plain data")
}

/// Decodes what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match serde_json::from_slice(bytes) {
        Ok(Envelope { v: VERSION, body }) => Ok(body),
        Ok(Envelope { v, .. }) => Err(DecodeError::Version(v)),
        Err(error) => match serde_json::from_slice(bytes) {
            Ok(Version { v }) if v != VERSION => Err(DecodeError::Version(v)),
            _ => Err(error.into()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_and_damage_are_different_errors() {
        assert_eq!(encode(&7), br#"{"v":1,"body":7}"#);
        assert_eq!(decode::<u8>(&encode(&7)).unwrap(), 7);
        for newer in [r#"{"v":2,"body":7}"#, r#"{"v":2,"other":[]}"#] {
            let error = decode::<u8>(newer.as_bytes()).unwrap_err();
            assert!(matches!(error, DecodeError::Version(2)));
        }
        let error = decode::<u8>(br#"{"v":1,"bo"#).unwrap_err();
        assert!(matches!(error, DecodeError::Damaged(_)));
    }
}
