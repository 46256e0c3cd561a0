//! Why a prover cannot start, or cannot prove.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use tenfold_pce::ShapeError;

/// The result of loading or proving.
pub type Result<T> = std::result::Result<T, Error>;

/// A fault of this machine or its files. Another machine may well succeed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key file cannot be read, written or used.
    #[error("key file {}: {fault}{}", path.display(), fault.remedy())]
    Key {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        fault: KeyFault,
    },
    /// There is too little memory for a key.
    #[error(
        "the {device} has {} of memory to spare, and this key needs {}",
        ByteSize(*available as u64),
        ByteSize(*needed as u64)
    )]
    TooSmall {
        /// The card, the CPU or the host.
        device: String,
        /// The bytes that the key needs at least.
        needed: usize,
        /// The bytes that are available.
        available: usize,
    },
    /// A blinding with `r ≠ 0` needs B in G1, which a derived key does not have.
    #[error("a derived key can prove with a given blinding only if its r is zero")]
    BlindingNeedsStockKey,
    /// A key that is being derived has a point that is off the curve, or fails its check.
    #[error(
        "the derived key does not match its source: the partial file was damaged, or a device or \
         the host's memory is faulty; that file has been deleted, so another run starts afresh"
    )]
    WrongDerivation,
    /// The witness belongs to another circuit.
    #[error(transparent)]
    Witness(#[from] ShapeError),
    /// The card, its driver or its compiler failed.
    #[error(transparent)]
    Gpu(#[from] tenfold_kernels::Error),
}

/// What is wrong with a key file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyFault {
    /// The system could not read or write it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its disk has no room for it.
    #[error(
        "it needs {} more of the disk, which has {} free",
        ByteSize(*needed),
        ByteSize(*free)
    )]
    NoRoom {
        /// The bytes that it has yet to take.
        needed: u64,
        /// The bytes that are free.
        free: u64,
    },
    /// Another process is writing it.
    #[error("another process is deriving this key")]
    InUse,
    /// The file is too short.
    #[error("it is cut short: it has {actual} bytes, and this circuit's key has {expected}")]
    Truncated {
        /// The length of a key for the circuit.
        expected: u64,
        /// The file's length.
        actual: u64,
    },
    /// A derived key's file is too long, and so has another digest than the key.
    #[error("it is damaged: it has {actual} bytes, and this circuit's key has only {expected}")]
    TooLong {
        /// The length of a key for the circuit.
        expected: u64,
        /// The file's length.
        actual: u64,
    },
    /// One of its arrays has another length than the circuit needs.
    #[error("it is for another circuit: {array} has {actual} points, and should have {expected}")]
    OtherCircuit {
        /// The array's name.
        array: &'static str,
        /// The length that the circuit needs.
        expected: usize,
        /// The length that the file gives.
        actual: usize,
    },
    /// Some bytes are not a point of the curve.
    #[error("it is damaged: point {index} of {array} is not on the curve")]
    BadPoint {
        /// The array's name.
        array: &'static str,
        /// The point's index in the array.
        index: usize,
    },
    /// It was opened as a derived key, and has no such header.
    #[error("it is not a derived key of this circuit")]
    NotDerived,
    /// A derived key is in a format that this release does not know.
    #[error("it has format version {found}, and this release reads version {known}")]
    Version {
        /// The file's version.
        found: u32,
        /// The version that this release reads.
        known: u32,
    },
    /// A derived key records the digest of another circuit.
    #[error("it was derived for another circuit of the same size, or its header is damaged")]
    OtherConstraints,
    /// A derived key's reference witness does not have its digest.
    #[error("it is damaged: its reference witness does not match its checksum")]
    BadReference,
}

impl KeyFault {
    /// What follows the fault in an error, if only another copy of the file can mend it.
    fn remedy(&self) -> &'static str {
        match self {
            KeyFault::Truncated { .. }
            | KeyFault::TooLong { .. }
            | KeyFault::BadPoint { .. }
            | KeyFault::BadReference => "; move it away, and fetch or make it again",
            _ => "",
        }
    }
}

/// Adds the key file's path to an error.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<KeyFault>> InFile<T> for std::result::Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|fault| Error::Key {
            path: path.to_owned(),
            fault: fault.into(),
        })
    }
}
