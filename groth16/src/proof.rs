//! A proof, and the secrets that blind it.

use blstrs::{G1Projective, G2Projective, Scalar};
use ff::Field;
use rand::rngs::OsRng;

/// The length of a proof: A, B and C, compressed.
pub const PROOF_BYTES: usize = 192;

/// The two secrets that make a proof reveal nothing of its witness.
#[derive(Clone, Copy)]
pub struct Blinding {
    /// Blinds A.
    pub r: Scalar,
    /// Blinds B.
    pub s: Scalar,
}

impl Blinding {
    /// Draws both secrets from the operating system's randomness.
    pub fn random() -> Blinding {
        Blinding {
            r: Scalar::random(OsRng),
            s: Scalar::random(OsRng),
        }
    }
}

/// The three points of a proof.
pub(crate) struct Proof {
    pub a: G1Projective,
    pub b: G2Projective,
    pub c: G1Projective,
}

impl Proof {
    pub fn to_bytes(&self) -> [u8; PROOF_BYTES] {
        let mut bytes = [0; PROOF_BYTES];
        bytes[..48].copy_from_slice(&self.a.to_compressed());
        bytes[48..144].copy_from_slice(&self.b.to_compressed());
        bytes[144..].copy_from_slice(&self.c.to_compressed());
        bytes
    }
}
