//! Valid SnapDeals inputs of any size, made without a sector.
//!
//! The challenges depend on the new replica's root, so all three trees must be whole before any
//! challenge is known. A [`PatternTree`] is whole and yet cheap.

use blstrs::Scalar;
use ff::Field;

use super::partition::Opening;
use super::{Input, Partition, Shape, Statement};
use crate::hash;
use crate::sample::{Noise, PatternTree, SampleData};
use crate::sector_size::SectorSize;
use crate::tree::Tree;

/// The new replica and the data have 2 to this power ranges. No range spans two values of rho.
const RANGE_BITS: usize = 10;

/// With random data they have more, so that only about 7 of a partition's 86 challenges share a range.
/// Each further bit halves that, and doubles the time.
const RANDOM_RANGE_BITS: usize = 14;

/// The old replica has fewer, which nearly halves the time. Its smallest size still has no pattern.
const OLD_RANGE_BITS: usize = 6;

/// A valid input, whose new data is `content`. The same arguments always give the same one.
pub(crate) fn sample(size: SectorSize, seed: u64, content: SampleData) -> Input {
    let (shape, noise) = (Shape(size), Noise(seed));
    let range_bits = match content {
        SampleData::Random => RANDOM_RANGE_BITS,
        SampleData::Repeating | SampleData::Empty => RANGE_BITS,
    };
    let old_leaf = |node| noise.value("old replica", 0, node);
    let old = PatternTree::new(Tree::Poseidon, size, OLD_RANGE_BITS, old_leaf);
    let data = content.tree(size, range_bits, noise, "new data");
    let comm_c = noise.value("comm_c", 0, 0);
    let mut statement = Statement {
        sector_size: size,
        comm_r_old: hash::poseidon(&[comm_c, old.root()]),
        comm_d_new: data.root(),
        // Not known yet, and not needed for the encoding.
        comm_r_new: Scalar::ZERO,
    };
    let encoding = statement.encoding();
    let encode = |node| encoding.encode(node, old.node(0, node), data.node(0, node));
    let new = PatternTree::new(Tree::Poseidon, size, range_bits, encode);
    statement.comm_r_new = hash::poseidon(&[comm_c, new.root()]);

    let opening = |node| Opening {
        old: old.node(0, node),
        data: data.node(0, node),
        old_path: old.path(node),
        data_path: data.path(node),
        new_path: new.path(node),
    };
    let apex_leaf = |index| data.node(shape.apex_height(), index as u32);
    let leaves = shape.apex_leaves();
    let partition = |index| Partition {
        statement: statement.clone(),
        index,
        comm_c,
        root_r_old: old.root(),
        root_r_new: new.root(),
        apex_leaves: (index * leaves..).take(leaves).map(apex_leaf).collect(),
        openings: (statement.challenges(index).into_iter().map(opening)).collect(),
    };
    Input {
        partitions: (0..shape.partitions()).map(partition).collect(),
    }
}
