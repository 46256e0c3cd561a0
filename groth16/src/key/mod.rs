//! Proving keys: the `.params` file's layout, reading it, and making test keys.

mod file;
mod generate;
mod layout;
mod proving;
mod trapdoor;
mod verifying;

use std::path::Path;

pub(crate) use self::file::KeyFile;
#[cfg(test)]
pub(crate) use self::generate::write_key;
pub use self::generate::write_test_key;
pub use self::proving::ProvingKey;
pub(crate) use self::trapdoor::{Logarithms, Trapdoor};
pub(crate) use self::verifying::{VerifyingKey, read_point};

/// Where a prover's key comes from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum KeySource<'a> {
    /// A `.params` file.
    File(&'a Path),
    /// The test key of this seed, made in the device's own memory. Anyone can forge its proofs.
    TestSeed(u64),
}
