//! Key files: finding them, checking them against Filecoin's published digests, and keeping test
//! keys apart from them.
//!
//! The chain accepts proofs only under the keys from Filecoin's trusted setup, "the ceremony". Any
//! other key is a test key.

mod content;
mod error;
mod folder;
mod pin;
mod proving;
mod published;
mod srs;

pub use error::KeyError;
pub use folder::KeyDir;
pub use pin::Pin;
pub use proving::ProvingFile;
pub use published::Published;
pub use srs::{SRS_FILE_NAME, Srs, SrsError, write_test_srs};
