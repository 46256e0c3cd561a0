//! All that the coordinator knows about proving.

use bytes::Bytes;
use tenfold_common::api::SubmitOptions;
use tenfold_common::ids::CircuitId;

/// The circuits that a coordinator serves. It calls `read`, `verify` and `aggregate` on rayon pools.
pub trait Circuits: Send + Sync + 'static {
    /// The circuits whose verifying keys are loaded.
    fn served(&self) -> Vec<CircuitId>;

    /// Whether a served circuit's key is a test key.
    fn is_test_key(&self, _circuit: &CircuitId) -> bool {
        false
    }

    /// Parses and checks a submitted body. Whatever it accepts must be provable.
    fn read(&self, body: &[u8], options: &SubmitOptions) -> Result<Submission, ReadError>;

    /// Checks one partition's proof against a [`Submission::statement`].
    fn verify(
        &self,
        circuit: &CircuitId,
        statement: &str,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), VerifyError>;

    /// Whether the chain takes an aggregate of this statement's proofs, and not the proofs in a row.
    fn is_aggregated(&self, _statement: &str) -> bool {
        false
    }

    /// Makes that aggregate from all the verified proofs in a row, and verifies it.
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
    /// What the proofs must show. It is kept in the job's record, so it should be small.
    pub statement: String,
    /// What a worker needs for each partition. There is at least one.
    pub inputs: Vec<Bytes>,
}

/// A body was not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// It is wrong. The text names the place.
    #[error("{0}")]
    Invalid(String),
    /// It is for a circuit that is not served here.
    #[error("{0}")]
    Unserved(String),
}

/// A proof was not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// It does not verify, which is the worker's fault.
    #[error("{0}")]
    Invalid(String),
    /// This coordinator cannot tell, which is not.
    #[error("{0}")]
    Unable(String),
}
