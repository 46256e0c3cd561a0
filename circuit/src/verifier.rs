//! Verifying Groth16 proofs with bellperson, under a key that we loaded ourselves. The stock
//! verifier is no use to a service, since it reads its keys from one folder for the whole process.

use bellperson::groth16::{self, PreparedVerifyingKey, Proof, VerifyingKey};
use blstrs::{Bls12, Scalar};
use ff::Field;

use crate::any::AnyStatement;
use crate::spec::CircuitSpec;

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

/// The verifying key of one circuit. [`crate::KeyDir::load_verifier`] loads it.
pub struct Verifier {
    circuit: CircuitSpec,
    key: PreparedVerifyingKey<Bls12>,
    /// The number of zeros that follow the real inputs.
    padding: usize,
    digest: [u8; 16],
    is_test_key: bool,
}

impl Verifier {
    pub(crate) fn new(
        circuit: CircuitSpec,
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
            circuit,
            key: groth16::prepare_verifying_key(&key),
            padding,
            digest,
            is_test_key,
        }
    }

    /// The circuit whose proofs it verifies.
    pub fn circuit(&self) -> CircuitSpec {
        self.circuit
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
    #[doc(hidden)]
    pub fn verify_partition(
        &self,
        statement: &AnyStatement,
        partition: usize,
        proof: &[u8],
    ) -> Result<(), InvalidProof> {
        expect_length(PROOF_BYTES, proof)?;
        let proof = Proof::read(proof).map_err(|_| InvalidProof::Encoding(partition))?;
        let inputs = self.padded(statement.public_inputs(partition));
        match groth16::verify_proof(&self.key, &proof, &inputs) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => Err(InvalidProof::Rejected(partition)),
        }
    }

    /// Verifies the proofs of all the statement's partitions, joined in order.
    #[doc(hidden)]
    pub fn verify_all(&self, statement: &AnyStatement, proofs: &[u8]) -> Result<(), InvalidProof> {
        expect_length(PROOF_BYTES * statement.partitions(), proofs)?;
        (proofs.chunks(PROOF_BYTES).enumerate())
            .try_for_each(|(partition, proof)| self.verify_partition(statement, partition, proof))
    }

    pub(crate) fn key(&self) -> &PreparedVerifyingKey<Bls12> {
        &self.key
    }

    /// Pads a partition's public inputs to the number that [`Verifier::key`] takes.
    pub(crate) fn padded(&self, mut inputs: Vec<Scalar>) -> Vec<Scalar> {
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
