//! PoRep's witness generator: the values that the stock circuit allocates, in its order.
//!
//! The circuit is a header, and then one block for each challenge. Tests compare the result bit for
//! bit with that of [`crate::stock::reference_witness`].

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_pce::{Segment, Witness};

use super::partition::Opening;
use super::statement::Challenge;
use super::{Partition, Statement, labels, shape};
use crate::gadgets::sha256::Word;
use crate::gadgets::{merkle, poseidon, sha256};
use crate::tree::Tree;

pub(super) fn generate(partition: &Partition) -> Witness {
    let statement = &partition.statement;
    let challenges = statement.challenges(partition.index);
    let blocks = (challenges.par_iter().zip(&partition.openings))
        .map(|(challenge, opening)| block(statement, challenge, opening));
    Witness::new(header(partition), blocks.collect::<Vec<_>>())
}

/// The replica id and the commitments, and the hash that ties `comm_r` to the two private roots.
fn header(partition: &Partition) -> Segment {
    let statement = &partition.statement;
    let mut out = Segment::header();
    out.push_wide(statement.replica_id);
    out.push_input(statement.replica_id);
    sha256::unpack(&mut out, statement.replica_id);
    for commitment in [statement.comm_d, statement.comm_r] {
        out.push_wide(commitment);
        out.push_input(commitment);
    }
    out.push_wide(partition.comm_r_last);
    out.push_wide(partition.comm_c);
    poseidon::hash(&mut out, &[partition.comm_c, partition.comm_r_last]);
    out
}

/// One challenge: its data, its parents' columns, its labels, its replica node and its own column.
fn block(statement: &Statement, challenge: &Challenge, opening: &Opening) -> Segment {
    let (size, node) = (statement.sector_size(), challenge.node);
    let mut segment = Segment::default();
    let out = &mut segment;

    out.push_wide(opening.data);
    merkle::inclusion(
        out,
        Tree::Data,
        size,
        node,
        opening.data,
        &opening.data_path,
    );

    for (&node, parent) in challenge.parents.iter().zip(&opening.parents) {
        parent.column.iter().for_each(|&label| out.push_wide(label));
        let leaf = poseidon::hash(out, &parent.column);
        merkle::inclusion(out, Tree::Poseidon, size, node, leaf, &parent.path);
    }

    out.push_bits(node.into(), 64);
    out.push_input(Scalar::from(u64::from(node)));
    let column: Vec<_> = (1..=shape::layers(size))
        .map(|layer| label(out, statement, opening, layer, node))
        .collect();

    let replica = opening.data + column[column.len() - 1];
    out.push_wide(replica);
    merkle::inclusion(
        out,
        Tree::Poseidon,
        size,
        node,
        replica,
        &opening.replica_path,
    );

    let leaf = poseidon::hash(out, &column);
    merkle::inclusion(out, Tree::Poseidon, size, node, leaf, &opening.column_path);
    segment
}

/// Appends the witness of hashing the node's label in `layer`, and returns the label.
fn label(
    out: &mut Segment,
    statement: &Statement,
    opening: &Opening,
    layer: usize,
    node: u32,
) -> Scalar {
    let parents: Vec<_> = labels::sources(layer)
        .map(|(parent, row)| sha256::unpack(out, opening.parents[parent].column[row]))
        .collect();

    let mut message = sha256::words(statement.replica_id).to_vec();
    // The node's index is 64 allocated bits, though its upper half is always zero.
    message.extend([
        Word::constant(layer as u32),
        Word::allocated(0),
        Word::allocated(node),
    ]);
    message.resize(16, Word::constant(0));
    message.extend(
        parents
            .iter()
            .cycle()
            .take(labels::PREIMAGE_PARENTS)
            .flatten(),
    );
    sha256::hash(out, message)
}
