//! The interface to the proof system: all that the coordinator knows about circuits.

use bytes::Bytes;
use tenfold_common::api::SubmitOptions;
use tenfold_common::ids::{CircuitId, MinerId, ProofKind};

/// The circuits that a coordinator serves. It calls `read`, `verify` and `aggregate` on rayon pools.
pub trait Circuits: Send + Sync + 'static {
    /// The circuits whose verifying keys are loaded.
    fn served(&self) -> Vec<CircuitId>;

    /// Whether a served circuit's key is a test key.
    fn is_test_key(&self, _circuit: &CircuitId) -> bool {
        false
    }

    /// The kind that a body says it is in its first few KiB, or PoRep if it does not say. This only
    /// chooses the line in which the body waits for [`Circuits::read`]. It must not block.
    fn kind_of(&self, _start: &[u8]) -> ProofKind {
        ProofKind::PoRep
    }

    /// Parses and checks a submitted body. Whatever it accepts must be provable.
    fn read(&self, body: &[u8], options: &SubmitOptions) -> Result<Submission, ReadError>;

    /// Like [`read`](Self::read), and says whose sector it is. By default only the options tell.
    fn read_with_origin(
        &self,
        body: &[u8],
        options: &SubmitOptions,
    ) -> Result<(Submission, Origin), ReadError> {
        Ok((self.read(body, options)?, Origin::given_in(options)))
    }

    /// Checks one partition's proof against a [`Submission::statement`].
    fn verify(
        &self,
        circuit: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError>;

    /// Whether a stored copy of one of [`Submission::inputs`] has changed since it was made.
    fn is_damaged(&self, _circuit: &CircuitId, _input: &[u8]) -> bool {
        false
    }

    /// Whether the chain takes an aggregate of this statement's proofs, and not their concatenation.
    fn is_aggregated(&self, _statement: &str) -> bool {
        false
    }

    /// Makes that aggregate from the concatenated, verified proofs, and verifies it.
    fn aggregate(
        &self,
        circuit: &CircuitId,
        _statement: &str,
        _proofs: &[u8],
    ) -> Result<Vec<u8>, VerifyError> {
        Err(VerifyError::Unable(format!("{circuit} has no aggregate")))
    }
}

/// A checked input, split into partitions.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The circuit that proves it.
    pub circuit: CircuitId,
    /// Whether that circuit's key is a test key.
    pub test_key: bool,
    /// The proof type, for display.
    pub kind: String,
    /// A hash of the parsed content, the same for every way of writing it.
    pub digest: [u8; 32],
    /// What the proofs must show. It is kept in the job's record, so it should be small, unless the
    /// circuit is a WindowPoSt's.
    pub statement: String,
    /// What a worker needs for each partition. There is at least one.
    pub inputs: Vec<Bytes>,
}

/// Whose sector an input is for, as far as it or its submitter says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Origin {
    /// The storage provider.
    pub miner: Option<MinerId>,
    /// The sector's number.
    pub sector: Option<u64>,
}

impl Origin {
    /// This miner's sector.
    pub fn new(miner: Option<MinerId>, sector: Option<u64>) -> Self {
        Self { miner, sector }
    }

    pub(crate) fn given_in(options: &SubmitOptions) -> Self {
        let miner = options.miner.as_ref().and_then(|miner| miner.parse().ok());
        Self::new(miner, options.sector)
    }
}

/// A body was not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The input is wrong. The text says where.
    #[error("{0}")]
    Invalid(String),
    /// The input is for a circuit that is not served here.
    #[error("{0}")]
    Unserved(String),
}

/// A proof was not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The proof does not verify, which is the worker's fault.
    #[error("{0}")]
    Invalid(String),
    /// This coordinator cannot verify the proof now, which is not the worker's fault.
    #[error("{0}")]
    Unable(String),
}
