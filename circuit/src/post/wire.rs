//! A sector's vanilla proof, in the layout that the stock crates serialise.

use serde::{Deserialize, Serialize};

use crate::intake::Bytes;
use crate::intake::lists::list;
use crate::intake::merkle::MerkleProof;

/// The stock `FallbackPoStSectorProof`.
#[derive(Serialize, Deserialize)]
pub(super) struct VanillaProof {
    pub sector_number: u64,
    pub comm_r: Bytes,
    /// Always one.
    #[serde(deserialize_with = "list")]
    pub sectors: Vec<SectorProof>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SectorProof {
    #[serde(deserialize_with = "list")]
    pub inclusion_proofs: Vec<MerkleProof>,
    pub comm_c: Bytes,
    pub comm_r_last: Bytes,
}
