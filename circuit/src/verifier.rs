//! Verifying Groth16 proofs under a key that we loaded ourselves. The stock verifier is no use to a
//! service, since it reads its keys from one folder for the whole process.

use bellperson::groth16::{self, PreparedVerifyingKey, Proof, VerifyingKey};
use blstrs::{Bls12, G1Projective, Gt, Scalar, pairing};
use ff::Field;

use crate::any::AnyStatement;
use crate::spec::{CircuitSpec, Kind};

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
    key: Key,
    digest: [u8; 16],
    is_test_key: bool,
}

enum Key {
    Prepared(Box<Prepared>),
    Plain(Box<Plain>),
}

/// bellperson's form of a key, which SnarkPack needs. It has a 24 KB table for each input.
pub(crate) struct Prepared {
    pub key: PreparedVerifyingKey<Bls12>,
    /// The number of zeros that follow the real inputs.
    padding: usize,
}

impl Prepared {
    fn new(mut key: VerifyingKey<Bls12>) -> Prepared {
        let padding = match key.ic.len() - 1 {
            ..=FEW_INPUTS => 0,
            inputs => PADDED_INPUTS.saturating_sub(inputs),
        };
        key.ic.extend(std::iter::repeat_n(key.alpha_g1, padding));
        let key = groth16::prepare_verifying_key(&key);
        Prepared { key, padding }
    }

    /// Pads a partition's public inputs to the number that the key takes.
    pub fn padded(&self, mut inputs: Vec<Scalar>) -> Vec<Scalar> {
        inputs.extend(std::iter::repeat_n(Scalar::ZERO, self.padding));
        inputs
    }

    fn accepts(&self, proof: &Proof<Bls12>, inputs: Vec<Scalar>) -> bool {
        groth16::verify_proof(&self.key, proof, &self.padded(inputs)).unwrap_or(false)
    }
}

/// A key without tables. For WindowPoSt's 25,839 inputs they would take 630 MB.
struct Plain {
    /// Its `ic` has been moved to `input_points`.
    key: VerifyingKey<Bls12>,
    input_points: Vec<G1Projective>,
    alpha_beta: Gt,
}

impl Plain {
    fn new(mut key: VerifyingKey<Bls12>) -> Plain {
        let points = std::mem::take(&mut key.ic).into_iter();
        Plain {
            input_points: points.map(G1Projective::from).collect(),
            alpha_beta: pairing(&key.alpha_g1, &key.beta_g2),
            key,
        }
    }

    /// Groth16's equation, e(A, B) = e(α, β) · e(Σ xᵢ·Iᵢ, γ) · e(C, δ). blstrs writes Gt additively.
    fn accepts(&self, proof: &Proof<Bls12>, inputs: Vec<Scalar>) -> bool {
        let (one, points) = (self.input_points[0], &self.input_points[1..]);
        if points.len() != inputs.len() {
            return false;
        }
        let sum = one + G1Projective::multi_exp(points, &inputs);
        pairing(&proof.a, &proof.b)
            == self.alpha_beta
                + pairing(&sum.into(), &self.key.gamma_g2)
                + pairing(&proof.c, &self.key.delta_g2)
    }
}

impl Verifier {
    pub(crate) fn new(
        circuit: CircuitSpec,
        key: VerifyingKey<Bls12>,
        digest: [u8; 16],
        is_test_key: bool,
    ) -> Verifier {
        let key = match circuit.kind() {
            Kind::PoRep => Key::Prepared(Box::new(Prepared::new(key))),
            _ => Key::Plain(Box::new(Plain::new(key))),
        };
        Verifier {
            circuit,
            key,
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
        let inputs = statement.public_inputs(partition);
        let is_valid = match &self.key {
            Key::Prepared(key) => key.accepts(&proof, inputs),
            Key::Plain(key) => key.accepts(&proof, inputs),
        };
        (is_valid.then_some(())).ok_or(InvalidProof::Rejected(partition))
    }

    /// Verifies the proofs of all the statement's partitions, joined in order.
    #[doc(hidden)]
    pub fn verify_all(&self, statement: &AnyStatement, proofs: &[u8]) -> Result<(), InvalidProof> {
        expect_length(PROOF_BYTES * statement.partitions(), proofs)?;
        (proofs.chunks(PROOF_BYTES).enumerate())
            .try_for_each(|(partition, proof)| self.verify_partition(statement, partition, proof))
    }

    /// The key in the form that SnarkPack takes, if it is PoRep's.
    pub(crate) fn prepared(&self) -> Option<&Prepared> {
        match &self.key {
            Key::Prepared(key) => Some(key),
            Key::Plain(_) => None,
        }
    }
}

pub(crate) fn expect_length(expected: usize, proof: &[u8]) -> Result<(), InvalidProof> {
    let actual = proof.len();
    (actual == expected)
        .then_some(())
        .ok_or(InvalidProof::Length { expected, actual })
}
