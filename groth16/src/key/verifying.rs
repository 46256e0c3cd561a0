//! The verifying key, which starts a `.params` file and is the whole of a `.vk` file.

use blstrs::{G1Affine, G2Affine};
use group::UncompressedEncoding;

use crate::error::KeyFault;

/// The fields are in the file's order.
#[derive(Clone)]
pub(crate) struct VerifyingKey {
    pub alpha_g1: G1Affine,
    pub beta_g1: G1Affine,
    pub beta_g2: G2Affine,
    pub gamma_g2: G2Affine,
    pub delta_g1: G1Affine,
    pub delta_g2: G2Affine,
    /// A point for each public input.
    pub ic: Vec<G1Affine>,
}

impl VerifyingKey {
    /// The offset of the count of `ic`.
    pub const IC_COUNT: usize = 3 * 96 + 3 * 192;

    pub fn bytes(inputs: usize) -> usize {
        Self::IC_COUNT + 4 + 96 * inputs
    }

    /// Reads a key whose length has been checked.
    pub fn from_bytes(bytes: &[u8]) -> Result<VerifyingKey, KeyFault> {
        let ic = bytes[Self::bytes(0)..].chunks(96).enumerate();
        Ok(VerifyingKey {
            alpha_g1: read_point(&bytes[..96], "alpha_g1", 0)?,
            beta_g1: read_point(&bytes[96..192], "beta_g1", 0)?,
            beta_g2: read_point(&bytes[192..384], "beta_g2", 0)?,
            gamma_g2: read_point(&bytes[384..576], "gamma_g2", 0)?,
            delta_g1: read_point(&bytes[576..672], "delta_g1", 0)?,
            delta_g2: read_point(&bytes[672..864], "delta_g2", 0)?,
            ic: ic
                .map(|(index, bytes)| read_point(bytes, "ic", index))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.extend(self.alpha_g1.to_uncompressed());
        bytes.extend(self.beta_g1.to_uncompressed());
        bytes.extend(self.beta_g2.to_uncompressed());
        bytes.extend(self.gamma_g2.to_uncompressed());
        bytes.extend(self.delta_g1.to_uncompressed());
        bytes.extend(self.delta_g2.to_uncompressed());
        bytes.extend((self.ic.len() as u32).to_be_bytes());
        bytes.extend(self.ic.iter().flat_map(G1Affine::to_uncompressed));
        bytes
    }
}

/// Reads an uncompressed point that is on the curve. The identity is refused: in place of delta it
/// would leave proofs unblinded, and no sound key has it elsewhere.
///
/// Membership of the subgroup is not checked. That would take hours for a whole key, and comparing
/// the file's digest with the published one is a stronger check.
pub(crate) fn read_point<G: UncompressedEncoding>(
    bytes: &[u8],
    array: &'static str,
    index: usize,
) -> Result<G, KeyFault> {
    const FLAGS: u8 = 0xe0;
    let mut encoding = G::Uncompressed::default();
    encoding.as_mut().copy_from_slice(bytes);
    let point = G::from_uncompressed_unchecked(&encoding).into_option();
    point
        .filter(|_| bytes[0] & FLAGS == 0)
        .ok_or(KeyFault::BadPoint { array, index })
}
