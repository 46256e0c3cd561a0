//! A partition's vanilla proof as the stock crates serialise it, with their names for its fields.

use blstrs::Scalar;
use serde::{Deserialize, Serialize};

use super::Partition;
use super::partition::{Opening, Trees};
use crate::intake::Bytes;
use crate::intake::lists::list;
use crate::intake::merkle::MerkleProof;

#[derive(Serialize, Deserialize)]
pub(super) struct PartitionProof {
    pub comm_c: Bytes,
    #[serde(deserialize_with = "list")]
    pub apex_leafs: Vec<Bytes>,
    #[serde(deserialize_with = "list")]
    pub challenge_proofs: Vec<ChallengeProof>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChallengeProof {
    pub proof_r_old: MerkleProof,
    pub proof_d_new: MerkleProof,
    pub proof_r_new: MerkleProof,
}

/// The bincode that the stock crates would have written for this partition.
pub(super) fn write(partition: &Partition) -> Vec<u8> {
    let statement = &partition.statement;
    let trees = Trees::new(statement, partition.root_r_old, partition.root_r_new);
    let encoding = statement.encoding();
    let challenge_proof = |(node, opening): (u32, &Opening)| {
        let new = encoding.encode(node, opening.old, opening.data);
        ChallengeProof {
            proof_r_old: trees.old.proof(node, opening.old, &opening.old_path),
            proof_d_new: trees.data.proof(node, opening.data, &opening.data_path),
            proof_r_new: trees.new.proof(node, new, &opening.new_path),
        }
    };
    let challenges = statement.challenges(partition.index).into_iter();
    let proof = PartitionProof {
        comm_c: partition.comm_c.to_bytes_le(),
        apex_leafs: (partition.apex_leaves.iter().map(Scalar::to_bytes_le)).collect(),
        challenge_proofs: (challenges.zip(&partition.openings).map(challenge_proof)).collect(),
    };
    bincode::serialize(&proof).expect("every list has a known length")
}
