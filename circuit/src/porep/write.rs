//! Converting a checked C1 back to the wire types. The checked form drops the indices, labels and
//! roots that can be derived, so they are computed again here.

use blstrs::Scalar;
use rayon::prelude::*;

use super::partition::{Opening, Trees};
use super::shape::DRG_PARENTS;
use super::statement::Challenge;
use super::{C1, Partition, wire};
use crate::hash;
use crate::intake::Bytes;

pub(super) fn output(c1: &C1) -> wire::Output {
    let statement = c1.statement();
    let partitions = c1.partitions.par_iter().map(proofs).collect();
    wire::Output {
        registered_proof: statement.proof_type.stock(),
        vanilla_proofs: wire::VanillaProofs::new(statement.sector_size(), partitions),
        comm_r: statement.comm_r(),
        comm_d: statement.comm_d(),
        replica_id: statement.replica_id.to_bytes_le(),
        seed: statement.seed,
        ticket: c1.ticket,
    }
}

/// A partition's vanilla proofs, one for each challenge.
pub(crate) fn proofs(partition: &Partition) -> Vec<wire::Proof> {
    let challenges = partition.statement.challenges(partition.index);
    let pairs = challenges.iter().zip(&partition.openings);
    pairs
        .map(|(challenge, opening)| proof(partition, challenge, opening))
        .collect()
}

fn proof(partition: &Partition, challenge: &Challenge, opening: &Opening) -> wire::Proof {
    let (statement, node) = (&partition.statement, challenge.node);
    let column = opening.column(statement, node);
    let replica = opening.data + column[column.len() - 1];
    let label_proof = |layer| wire::LabelProof {
        parents: bytes(&opening.label_parents(layer)),
        layer_index: layer as u32,
        node: node.into(),
    };
    let trees = Trees::new(statement, partition.comm_c, partition.comm_r_last);
    let column_proof = |node, rows: &[Scalar], path: &[Scalar]| wire::ColumnProof {
        column: wire::Column {
            index: node,
            rows: bytes(rows),
            marker: (),
        },
        inclusion_proof: trees.columns.proof(node, hash::poseidon(rows), path),
    };
    let mut parents = (challenge.parents.iter().zip(&opening.parents))
        .map(|(&node, parent)| column_proof(node, &parent.column, &parent.path));

    wire::Proof {
        comm_d_proofs: trees.data.proof(node, opening.data, &opening.data_path),
        comm_r_last_proof: trees.replica.proof(node, replica, &opening.replica_path),
        replica_column_proofs: wire::ColumnProofs {
            c_x: column_proof(node, &column, &opening.column_path),
            drg_parents: parents.by_ref().take(DRG_PARENTS).collect(),
            exp_parents: parents.collect(),
        },
        labeling_proofs: (1..=column.len()).map(label_proof).collect(),
        encoding_proof: label_proof(column.len()),
    }
}

fn bytes(values: &[Scalar]) -> Vec<Bytes> {
    values.iter().map(Scalar::to_bytes_le).collect()
}
