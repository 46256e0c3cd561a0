//! Verifying partition proofs with bellperson, under a key that we loaded ourselves. The stock
//! `verify_seal` cannot serve, for it reads one folder that is fixed for the whole process.

use bellperson::groth16::{self, PreparedVerifyingKey, Proof, VerifyingKey};
use blstrs::{Bls12, Scalar};
use ff::Field;

use crate::proof_type::SectorSize;
use crate::statement::Statement;

/// The length of one partition's proof.
pub const PROOF_BYTES: usize = 192;

/// bellperson sums the inputs in chunks of 16, with 256 doublings for each, but in chunks of 256
/// once there are this many. For the large circuits those doublings are a third of verifying, so
/// their inputs are padded with zeros, which add nothing to the sum.
const PADDED_INPUTS: usize = 1025;
/// Up to this many inputs, padding would save nothing.
const FEW_INPUTS: usize = 80;

/// Why a proof is not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidProof {
    /// It has the wrong number of bytes.
    #[error("the proof has {actual} bytes, and should have {expected}")]
    Length {
        /// The length that the proof type needs.
        expected: usize,
        /// The length that was given.
        actual: usize,
    },
    /// Its bytes are not three points of the right groups.
    #[error("the proof of partition {0} is not three valid curve points")]
    Encoding(usize),
    /// It does not prove this partition of this statement under this key.
    #[error("the proof of partition {0} does not verify")]
    Rejected(usize),
    /// It is not an aggregate of proofs of this statement, under this key and this SRS.
    #[error("the aggregate does not verify")]
    Aggregate,
}

/// The verifying key of one sector size.
pub struct Verifier {
    size: SectorSize,
    key: PreparedVerifyingKey<Bls12>,
    /// The zeros that follow the real inputs.
    padding: usize,
    digest: [u8; 16],
    is_test_key: bool,
}

impl Verifier {
    pub(crate) fn new(
        size: SectorSize,
        mut key: VerifyingKey<Bls12>,
        digest: [u8; 16],
        is_test_key: bool,
    ) -> Verifier {
        let padding = match key.ic.len() - 1 {
            ..=FEW_INPUTS => 0,
            inputs => PADDED_INPUTS.saturating_sub(inputs),
        };
        key.ic.extend(std::iter::repeat_n(key.alpha_g1, padding));
        Verifier {
            size,
            key: groth16::prepare_verifying_key(&key),
            padding,
            digest,
            is_test_key,
        }
    }

    /// The size whose proofs it verifies.
    pub fn sector_size(&self) -> SectorSize {
        self.size
    }

    /// The digest of the `.vk` file, as Filecoin's list of parameters gives it.
    pub fn digest(&self) -> [u8; 16] {
        self.digest
    }

    /// Whether the key is not the ceremony's, so that the chain would reject its proofs.
    pub fn is_test_key(&self) -> bool {
        self.is_test_key
    }

    /// Verifies one partition's proof against public inputs derived from the statement.
    pub fn verify(
        &self,
        statement: &Statement,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), InvalidProof> {
        expect_length(PROOF_BYTES, proof)?;
        let proof = Proof::read(proof).map_err(|_| InvalidProof::Encoding(partition))?;
        match groth16::verify_proof(&self.key, &proof, &self.inputs(statement, partition)) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => Err(InvalidProof::Rejected(partition)),
        }
    }

    /// Verifies a sector's proof: all its partitions' proofs, in order.
    pub fn verify_sector(&self, statement: &Statement, proof: &[u8]) -> Result<(), InvalidProof> {
        expect_length(PROOF_BYTES * statement.partitions(), proof)?;
        (proof.chunks(PROOF_BYTES).enumerate())
            .try_for_each(|(partition, proof)| self.verify(statement, partition, proof))
    }

    pub(crate) fn key(&self) -> &PreparedVerifyingKey<Bls12> {
        &self.key
    }

    /// A partition's public inputs, as many as [`Verifier::key`] takes.
    pub(crate) fn inputs(&self, statement: &Statement, partition: usize) -> Vec<Scalar> {
        let mut inputs = statement.public_inputs(partition);
        inputs.extend(std::iter::repeat_n(Scalar::ZERO, self.padding));
        inputs
    }
}

pub(crate) fn expect_length(expected: usize, proof: &[u8]) -> Result<(), InvalidProof> {
    let actual = proof.len();
    (actual == expected)
        .then_some(())
        .ok_or(InvalidProof::Length { expected, actual })
}
