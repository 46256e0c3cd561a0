//! The last step of a proof: blinding the five sums into three points.

use blstrs::{G1Projective, G2Projective, Scalar};
use ff::Field;
use rand::rngs::OsRng;

use crate::key::VerifyingKey;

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
    /// From the operating system's randomness.
    pub fn random() -> Blinding {
        Blinding {
            r: Scalar::random(OsRng),
            s: Scalar::random(OsRng),
        }
    }
}

/// The results of the five MSMs, named for their queries.
pub(crate) struct Sums {
    pub h: G1Projective,
    pub l: G1Projective,
    pub a: G1Projective,
    pub b_g1: G1Projective,
    pub b_g2: G2Projective,
}

impl Sums {
    pub fn into_proof(self, key: &VerifyingKey, Blinding { r, s }: Blinding) -> [u8; PROOF_BYTES] {
        let a = self.a + key.alpha_g1 + key.delta_g1 * r;
        let b = self.b_g2 + key.beta_g2 + key.delta_g2 * s;
        // The paper's s·A + r·B − r·s·δ, with the last term cancelled against B's blinding.
        let c = self.h + self.l + a * s + (self.b_g1 + key.beta_g1) * r;

        let mut proof = [0; PROOF_BYTES];
        proof[..48].copy_from_slice(&a.to_compressed());
        proof[48..144].copy_from_slice(&b.to_compressed());
        proof[144..].copy_from_slice(&c.to_compressed());
        proof
    }
}
