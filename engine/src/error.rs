//! Why the engine cannot start, or cannot prove on this machine.

use std::io;
use std::path::PathBuf;

use tenfold_circuit::{CircuitSpec, InvalidProof, KeyError, Kind, SrsError};
use tenfold_groth16::{Device, Error as ProverError};
use tenfold_pce::RecordError;

/// The result of setting up the engine, or of proving with it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const NEEDS_SRS: &str = "a non-interactive sector's aggregate needs SnarkPack's SRS";

/// A fault of this machine or its files, and never of a submitter's input. An operator must fix it:
/// a retry will not help.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key is missing, wrong or not allowed.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// A circuit that is to be proved has no verifying key among those that were loaded.
    #[error("the {0} verifying key is not loaded")]
    NoVerifier(CircuitSpec),
    /// A derived key was asked for, for a kind of proof that has none.
    #[error("{} has no derived key: its witness is full-width, so one would save no additions", .0.title())]
    NoDerivedKey(Kind),
    /// The aggregation SRS is missing, or is a test file that is not allowed.
    #[error("{NEEDS_SRS}")]
    NoSrs(#[source] KeyError),
    /// The aggregation SRS cannot be read.
    #[error("{NEEDS_SRS}")]
    BadSrs(#[source] SrsError),
    /// A circuit cannot be recorded.
    #[error(transparent)]
    Record(#[from] RecordError),
    /// The prover failed.
    #[error(transparent)]
    Prover(#[from] ProverError),
    /// The NVIDIA driver is installed, but does not work.
    #[error("cannot count the GPUs")]
    Driver(#[source] ProverError),
    /// A GPU was asked for that the machine does not have.
    #[error("there is no GPU {gpu}: this machine has {count}")]
    NoSuchGpu {
        /// The GPU's number.
        gpu: usize,
        /// How many GPUs the driver sees.
        count: usize,
    },
    /// A device cannot be opened, or there are no kernels for it.
    #[error("cannot use {0}")]
    Unusable(Device, #[source] ProverError),
    /// A device has too little memory for one of the keys.
    #[error("{0} is too small")]
    DeviceTooSmall(Device, #[source] ProverError),
    /// The host has too little memory even for the buffers through which a key streams.
    #[error("the {0} key does not fit on a card, and needs more host memory to stream")]
    HostTooSmall(CircuitSpec, #[source] ProverError),
    /// A key cannot be loaded onto a device.
    #[error("cannot load the {circuit} key on {device}")]
    Load {
        /// The key's circuit.
        circuit: CircuitSpec,
        /// The device's name.
        device: String,
        /// What went wrong.
        source: Box<ProverError>,
    },
    /// A GPU cannot prove a sample.
    #[error("{device} fails its self-test; leave it out with --gpus")]
    SelfTest {
        /// The device's name.
        device: String,
        /// What went wrong.
        source: Box<Error>,
    },
    /// A proof of a checked input does not verify.
    #[error("the device or the proving key is faulty")]
    WrongProof(#[source] InvalidProof),
    /// A file cannot be written.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    /// The system refuses to start more threads.
    #[error("cannot start the threads that make witnesses and verify proofs")]
    Threads(#[source] rayon::ThreadPoolBuildError),
}
