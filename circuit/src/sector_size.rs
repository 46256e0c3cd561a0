//! The five sector sizes, and the shape of the Merkle trees over a sector of each.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::parse_error::ParseError;

/// The size of a sector. The main network has only the two largest, and the rest are for tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum SectorSize {
    #[serde(rename = "2KiB")]
    KiB2,
    #[serde(rename = "8MiB")]
    MiB8,
    #[serde(rename = "512MiB")]
    MiB512,
    #[serde(rename = "32GiB")]
    GiB32,
    #[serde(rename = "64GiB")]
    GiB64,
}

impl SectorSize {
    /// All five, from the smallest. The chain numbers its proof types in this order too.
    pub const ALL: [SectorSize; 5] = [
        SectorSize::KiB2,
        SectorSize::MiB8,
        SectorSize::MiB512,
        SectorSize::GiB32,
        SectorSize::GiB64,
    ];

    /// The size in bytes.
    pub fn bytes(self) -> u64 {
        32 << self.height()
    }

    /// The height of the binary tree over the sector's 32-byte nodes.
    pub(crate) fn height(self) -> usize {
        [6, 18, 24, 30, 31][self as usize]
    }

    /// The arity of each level of a Poseidon tree over the sector, from the leaves up.
    pub(crate) fn arities(self) -> impl Iterator<Item = usize> + Clone {
        let top = std::iter::repeat_n(2, self.height() % 3);
        std::iter::repeat_n(8, self.height() / 3).chain(top)
    }

    /// The number of sibling hashes in a path through that tree.
    pub(crate) fn siblings(self) -> usize {
        self.arities().map(|arity| arity - 1).sum()
    }
}

impl fmt::Display for SectorSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["2KiB", "8MiB", "512MiB", "32GiB", "64GiB"][*self as usize])
    }
}

impl FromStr for SectorSize {
    type Err = ParseError;

    /// Takes any spelling of one of the five sizes, such as `32GiB`, `32 gib` or a number of bytes.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let typed = text.replace(' ', "").parse::<ByteSize>().ok();
        let is_typed = |size: &SectorSize| typed == Some(ByteSize(size.bytes()));
        let expected = "a sector size: use 2KiB, 8MiB, 512MiB, 32GiB or 64GiB";
        (SectorSize::ALL.into_iter().find(is_typed)).ok_or_else(|| ParseError::new(text, expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_parses_in_any_spelling_but_is_never_rounded() {
        for size in SectorSize::ALL {
            let name = size.to_string();
            for text in [name.to_uppercase(), name, size.bytes().to_string()] {
                assert_eq!(text.parse::<SectorSize>().unwrap(), size);
            }
        }
        for text in ["32 gib", "32Gi", "32768MiB"] {
            assert_eq!(text.parse::<SectorSize>().unwrap(), SectorSize::GiB32);
        }
        for text in ["32GB", "32G", "32", "16GiB", ""] {
            assert!(text.parse::<SectorSize>().is_err(), "{text}");
        }
    }
}
