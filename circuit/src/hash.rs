//! Filecoin's two hashes of field elements, computed outside a circuit.

use blstrs::Scalar;
use sha2::{Digest, Sha256};

use crate::gadgets;

/// Drops a digest's top two bits, which makes it a field element.
pub(crate) fn trim(mut digest: [u8; 32]) -> Scalar {
    digest[31] &= 0x3f;
    Scalar::from_bytes_le(&digest).expect("254 bits are less than the modulus")
}

/// SHA-256, trimmed to a field element. It makes the nodes of the data tree.
pub(crate) fn sha256(children: &[Scalar]) -> Scalar {
    let mut hasher = Sha256::new();
    for child in children {
        hasher.update(child.to_bytes_le());
    }
    trim(hasher.finalize().into())
}

/// Poseidon, with the preimage's length as its arity. It makes the nodes of the other trees.
pub(crate) fn poseidon(preimage: &[Scalar]) -> Scalar {
    gadgets::poseidon::of_arity(preimage.len()).hash(preimage, |_| {})
}
