//! Proving keys: the files' layout, reading them, and making test keys.

mod direct;
mod file;
mod generate;
mod header;
pub(crate) mod layout;
mod proving;
mod trapdoor;
mod verifying;

use std::path::Path;

pub(crate) use self::direct::DirectFile;
pub use self::file::Download;
pub(crate) use self::file::{KeyFile, read_at};
pub use self::generate::{write_derived_test_key, write_test_key};
pub(crate) use self::layout::write_frame;
pub(crate) use self::proving::Origin;
pub use self::proving::ProvingKey;
pub(crate) use self::trapdoor::{Logarithms, Trapdoor};
pub(crate) use self::verifying::{VerifyingKey, read_point};

/// Where a prover's key comes from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum KeySource<'a> {
    /// A `.params` file.
    File(&'a Path),
    /// A derived key's file. It gives the same proofs as the `.params` file that it came from, sooner.
    Derived(&'a Path),
    /// The test key of this seed, made in the device's own memory. Anyone can forge its proofs.
    TestSeed(u64),
}
