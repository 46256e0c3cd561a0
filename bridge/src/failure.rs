//! The errors that a bridge returns to its node.

use tenfold_circuit::C1Error;
use tenfold_client::NoProof;

/// A call has ended without a proof, and waiting longer would not bring one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The bridge or the coordinator refused the input.
    #[error("{0}")]
    Refused(String),
    /// The job failed, or someone cancelled it.
    #[error(transparent)]
    Ended(#[from] NoProof),
    /// The cluster cannot prove a PoSt now, and later would be too late.
    #[error("{0}")]
    Unavailable(String),
}

impl From<C1Error> for Failure {
    fn from(error: C1Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// A commitment or a randomness, which has 32 bytes.
pub(crate) fn field(name: &str, bytes: &[u8]) -> Result<[u8; 32], Failure> {
    let wrong = |_| format!("{name} has {} bytes, and should have 32", bytes.len());
    bytes.try_into().map_err(wrong).map_err(Failure::Refused)
}
