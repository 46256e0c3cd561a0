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
    /// Divides A by a fresh secret, and multiplies B by it, which leaves their pairing as it is.
    ///
    /// That blinds A as `r` would. So a proof with `r = 0` and a random `s` becomes uniform among
    /// the valid proofs, exactly as one with both secrets is.
    pub fn rescaled(self) -> Proof {
        loop {
            let factor = Scalar::random(OsRng);
            if let Some(inverse) = factor.invert().into_option() {
                let (a, b) = (self.a * inverse, self.b * factor);
                return Proof { a, b, ..self };
            }
        }
    }

    pub fn to_bytes(&self) -> [u8; PROOF_BYTES] {
        let mut bytes = [0; PROOF_BYTES];
        bytes[..48].copy_from_slice(&self.a.to_compressed());
        bytes[48..144].copy_from_slice(&self.b.to_compressed());
        bytes[144..].copy_from_slice(&self.c.to_compressed());
        bytes
    }
}
