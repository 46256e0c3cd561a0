//! SnapDeals' witness generator: the values that the stock circuit allocates, in its order.
//!
//! The circuit is a header, and then one block for each challenge. Tests compare the result bit for
//! bit with what the stock gadgets allocate.

use blstrs::Scalar;
use ff::{Field, PrimeField};
use rayon::prelude::*;
use tenfold_pce::{Segment, Witness};

use super::partition::Opening;
use super::{Partition, Shape};
use crate::gadgets::{merkle, poseidon, sha256};
use crate::tree::Tree;

pub(super) fn generate(partition: &Partition) -> Witness {
    let mut header = Segment::header();
    let phi = public_inputs(&mut header, partition);
    let nodes = partition.statement.challenges(partition.index);
    let blocks = (nodes.par_iter().zip(&partition.openings))
        .map(|(&node, opening)| block(partition, phi, node, opening));
    let rest_of_header = || {
        commitments(&mut header, partition);
        challenge_digests(&mut header, partition);
    };
    let ((), blocks) = rayon::join(rest_of_header, || blocks.collect::<Vec<_>>());
    Witness::new(header, blocks)
}

/// The header's start: the public inputs, and their hash phi, which it returns.
fn public_inputs(out: &mut Segment, partition: &Partition) -> Scalar {
    let (statement, shape) = (&partition.statement, partition.statement.shape());
    let publish = |out: &mut Segment, value| {
        out.push_wide(value);
        out.push_input(value);
    };
    let selector = shape.selector(partition.index);
    let selector_bits = shape.partition_bits() + shape.supported_h().len();
    publish(out, Scalar::from(selector));
    out.push_bits(selector, selector_bits as u32);
    out.push_wide(Scalar::from(partition.index as u64));
    publish(out, statement.comm_r_old);
    publish(out, statement.comm_d_new);
    publish(out, statement.comm_r_new);
    poseidon::randomness(out, [statement.comm_d_new, statement.comm_r_old])
}

/// The header's middle: the replicas' roots and the apex leaves, and the hashes that tie them to the
/// public commitments.
fn commitments(out: &mut Segment, partition: &Partition) {
    let roots = [partition.root_r_old, partition.root_r_new];
    let path = partition.apex_path();
    for values in [
        &[partition.comm_c][..],
        &roots,
        &partition.apex_leaves,
        path,
    ] {
        values.iter().for_each(|&value| out.push_wide(value));
    }
    for root in roots {
        poseidon::hash(out, &[partition.comm_c, root]);
    }

    let mut row = partition.apex_leaves.clone();
    while row.len() > 1 {
        row = (row
            .chunks(2)
            .map(|pair| merkle::hash(out, Tree::Data, pair)))
        .collect();
    }
    let size = partition.statement.sector_size;
    let levels = Tree::Data.levels(size, partition.index as u32, path);
    levels.fold(row[0], |own, level| {
        merkle::step(out, Tree::Data, &level, own)
    });
}

/// The header's end: the hashes whose bits are the challenges.
fn challenge_digests(out: &mut Segment, partition: &Partition) {
    let statement = &partition.statement;
    let count = statement.shape().digests();
    for number in partition.index * count..(partition.index + 1) * count {
        let number = Scalar::from(number as u64);
        out.push_wide(number);
        let digest = poseidon::randomness(out, [statement.comm_r_new, number]);
        sha256::unpack(out, digest);
    }
}

/// How far a challenge's bits lie after the first challenge's, among the variables that
/// [`challenge_digests`] appends.
pub(super) fn challenge_shift(shape: Shape, challenge: usize) -> u32 {
    /// A digest's number, the gadget that hashes it, and its bits.
    const DIGEST_VARIABLES: usize = 1 + 311 + Scalar::NUM_BITS as usize;
    let per_digest = shape.challenges_per_digest();
    let (digest, place) = (challenge / per_digest, challenge % per_digest);
    (digest * DIGEST_VARIABLES + place * shape.random_bits()) as u32
}

/// One challenge: its rho, its encoding, its paths in the two replicas, and its data's path as far
/// as an apex leaf.
fn block(partition: &Partition, phi: Scalar, node: u32, opening: &Opening) -> Segment {
    let shape = partition.statement.shape();
    let mut segment = Segment::default();
    let out = &mut segment;

    // The circuit takes the node's high bits for every h, and zeroes all but the selected ones.
    for (place, h) in shape.supported_h().into_iter().enumerate() {
        let (high, is_selected) = (shape.high_bits(node, h), shape.h_select() == 1 << place);
        out.push_wide(high);
        out.push_wide(if is_selected { high } else { Scalar::ZERO });
    }
    let high = shape.high_bits(node, shape.h());
    out.push_wide(high);
    let rho = poseidon::randomness(out, [phi, high]);

    let product = opening.data * rho;
    let new = opening.old + product;
    for value in [opening.old, opening.data, product, new] {
        out.push_wide(value);
    }

    let climb = |out: &mut Segment, tree: Tree, leaf, path: &[Scalar]| {
        path.iter().for_each(|&sibling| out.push_wide(sibling));
        let levels = tree.levels(partition.statement.sector_size, node, path);
        levels.fold(leaf, |own, level| merkle::step(out, tree, &level, own));
    };
    climb(out, Tree::Poseidon, opening.old, &opening.old_path);
    climb(out, Tree::Poseidon, new, &opening.new_path);
    let height = shape.apex_height();
    select(out, &partition.apex_leaves, node as usize >> height);
    climb(out, Tree::Data, opening.data, &opening.data_path[..height]);
    segment
}

/// Appends the witness of choosing a value by the low bits of `index`. Each bit, from the highest,
/// keeps one half of the values that are left.
fn select(out: &mut Segment, mut values: &[Scalar], index: usize) {
    while values.len() > 1 {
        let half = values.len() / 2;
        values = &values[index & half..][..half];
        values.iter().for_each(|&value| out.push_wide(value));
    }
}
