//! Spelling a checked C1 out again, with all that the checked form leaves implicit.

use blstrs::Scalar;
use rayon::prelude::*;

use super::C1;
use super::wire::{self, Bytes, MerkleData};
use crate::hash::{self, Tree};
use crate::partition::{Opening, Partition};
use crate::statement::{Challenge, DRG_PARENTS};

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
    let merkle_proof = |tree: Tree, root: Scalar, node, leaf: Scalar, path: &[Scalar]| {
        let size = statement.sector_size();
        let levels = hash::levels(tree.arities(size), node, path);
        let upper = wire::MerkleProof::upper_tiers(tree, size);
        tiers(root.to_bytes_le(), leaf.to_bytes_le(), levels, upper)
    };
    let column_proof = |node, rows: &[Scalar], path: &[Scalar]| wire::ColumnProof {
        column: wire::Column {
            index: node,
            rows: bytes(rows),
            marker: (),
        },
        inclusion_proof: {
            let leaf = hash::poseidon(rows);
            merkle_proof(Tree::Poseidon, partition.comm_c, node, leaf, path)
        },
    };
    let mut parents = (challenge.parents.iter().zip(&opening.parents))
        .map(|(&node, parent)| column_proof(node, &parent.column, &parent.path));

    wire::Proof {
        comm_d_proofs: {
            let path = &opening.data_path;
            merkle_proof(Tree::Data, statement.comm_d, node, opening.data, path)
        },
        comm_r_last_proof: {
            let path = &opening.replica_path;
            merkle_proof(Tree::Poseidon, partition.comm_r_last, node, replica, path)
        },
        replica_column_proofs: wire::ColumnProofs {
            c_x: column_proof(node, &column, &opening.column_path),
            drg_parents: parents.by_ref().take(DRG_PARENTS).collect(),
            exp_parents: parents.collect(),
        },
        labeling_proofs: (1..=column.len()).map(label_proof).collect(),
        encoding_proof: label_proof(column.len()),
    }
}

fn tiers<'a>(
    root: Bytes,
    leaf: Bytes,
    levels: impl Iterator<Item = hash::Level<'a>>,
    upper: usize,
) -> wire::MerkleProof {
    let element = |level: hash::Level<'_>| wire::PathElement {
        hashes: bytes(level.siblings),
        index: level.position as u64,
    };
    let mut path: Vec<_> = levels.map(element).collect();
    let mut highest = || wire::Path {
        path: path.split_off(path.len() - 1),
    };
    let data = match upper {
        0 => MerkleData::Single {
            root,
            leaf,
            path: wire::Path { path },
        },
        1 => MerkleData::Sub {
            sub_proof: highest(),
            base_proof: wire::Path { path },
            root,
            leaf,
        },
        _ => MerkleData::Top {
            top_proof: highest(),
            sub_proof: highest(),
            base_proof: wire::Path { path },
            root,
            leaf,
        },
    };
    wire::MerkleProof { data }
}

fn bytes(values: &[Scalar]) -> Vec<Bytes> {
    values.iter().map(Scalar::to_bytes_le).collect()
}
