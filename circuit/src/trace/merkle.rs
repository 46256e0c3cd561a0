//! The trace of the stock inclusion gadget.

use blstrs::Scalar;
use tenfold_pce::Segment;

use super::{poseidon, sha256};
use crate::hash::{self, Tree};
use crate::proof_type::SectorSize;

/// Traces the path from leaf `node` to the root, and publishes the leaf's index.
pub(super) fn inclusion(
    out: &mut Segment,
    tree: Tree,
    size: SectorSize,
    node: u32,
    leaf: Scalar,
    path: &[Scalar],
) {
    let mut own = leaf;
    for level in hash::levels(tree.arities(size), node, path) {
        let children = level.children(own);
        out.push_bits(level.position as u64, children.len().ilog2());
        level.siblings.iter().for_each(|&hash| out.push_wide(hash));
        match level.siblings.try_into() {
            Ok(siblings) => insert_among_seven(out, own, level.position, siblings),
            Err(_) => children.iter().for_each(|&child| out.push_wide(child)),
        }
        own = match tree {
            Tree::Poseidon => poseidon::hash(out, &children),
            Tree::Data => {
                let words = children
                    .iter()
                    .flat_map(|&child| sha256::unpack(out, child));
                let message = words.collect();
                sha256::hash(out, message)
            }
        };
    }
    out.push_input(Scalar::from(u64::from(node)));
}

/// The gadget finds each of the eight children by a chain of two-way choices.
///
/// A chain starts with the choice on the position's low bits, made as if the high bits put the
/// node in this child's own pair or half. Each later choice lets one more real bit decide. So every
/// value in a chain is this child for some other position: the real low bits under the child's own
/// high bits. The outer children of each half settle both low bits in one choice.
fn insert_among_seven(out: &mut Segment, own: Scalar, position: usize, siblings: &[Scalar; 7]) {
    out.push_bits(u64::from(position & 3 == 0), 1);
    out.push_bits(u64::from(position & 3 == 3), 1);
    for child in 0..8 {
        let outer = matches!(child % 4, 0 | 3);
        let real_bits: &[usize] = if outer { &[3, 7] } else { &[1, 3, 7] };
        for mask in real_bits {
            let supposed = position & mask | child & !mask;
            out.push_wide(match child.cmp(&supposed) {
                std::cmp::Ordering::Less => siblings[child],
                std::cmp::Ordering::Equal => own,
                std::cmp::Ordering::Greater => siblings[child - 1],
            });
        }
    }
}
