//! Why a key cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use crate::sector_size::SectorSize;

/// Why a key cannot be used. An operator must fix it: a retry will not help.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// A circuit's key file is not there.
    #[error("the {size} key is missing: there is no {}; `tenfold keys fetch` downloads it", path.display())]
    Missing {
        /// The sector size of the circuit whose key was wanted.
        size: SectorSize,
        /// Where it should be.
        path: PathBuf,
    },
    /// A file that belongs to no one circuit, such as the aggregation SRS, is not there.
    #[error("there is no {}: `tenfold keys fetch` downloads it", .0.display())]
    Absent(PathBuf),
    /// The file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The file is not the key that its name says.
    #[error("{} is not a usable key: {reason}", path.display())]
    Unusable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The key is not the ceremony's, and test keys were not asked for.
    #[error(
        "{} is not the ceremony's key, so the chain would reject its proofs; if it is a test key, \
         pass --test-keys",
        .0.display()
    )]
    NotCeremony(PathBuf),
    /// A test key was about to be written where a Filecoin node could find it.
    #[error("test keys do not go in {}: {reason}; choose another folder", folder.display())]
    Protected {
        /// The folder that was refused.
        folder: PathBuf,
        /// Why Filecoin's software might read that folder.
        reason: &'static str,
    },
}

impl KeyError {
    /// Whether the file is not there at all, rather than unreadable or wrong.
    pub fn is_missing(&self) -> bool {
        matches!(self, KeyError::Missing { .. } | KeyError::Absent(_))
    }
}

pub(super) fn unusable(path: &Path, reason: impl ToString) -> KeyError {
    KeyError::Unusable {
        path: path.to_owned(),
        reason: reason.to_string(),
    }
}
