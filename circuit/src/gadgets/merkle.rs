//! The witness of the stock gadget that shows a leaf to be in a Merkle tree.

use blstrs::Scalar;
use tenfold_pce::Segment;

use super::{poseidon, sha256};
use crate::sector_size::SectorSize;
use crate::tree::{Level, Tree};

/// Appends the witness of the path from leaf `node` to the root, and the leaf's index as a public
/// input. `path` is the sibling hashes, from the leaves up.
pub(crate) fn inclusion(
    out: &mut Segment,
    tree: Tree,
    size: SectorSize,
    node: u32,
    leaf: Scalar,
    path: &[Scalar],
) {
    let mut own = leaf;
    for level in tree.levels(size, node, path) {
        own = whole_level(out, tree, &level, own);
    }
    out.push_input(Scalar::from(u64::from(node)));
}

/// Appends a level's position and siblings, and then its [`step`].
pub(crate) fn whole_level(out: &mut Segment, tree: Tree, level: &Level<'_>, own: Scalar) -> Scalar {
    out.push_bits(level.position as u64, (level.siblings.len() + 1).ilog2());
    level.siblings.iter().for_each(|&hash| out.push_wide(hash));
    step(out, tree, level, own)
}

/// Appends the witness of going up one level from the node `own`, and returns its parent. The
/// level's position and siblings must have been allocated before.
pub(crate) fn step(out: &mut Segment, tree: Tree, level: &Level<'_>, own: Scalar) -> Scalar {
    let children = level.children(own);
    match level.siblings.try_into() {
        Ok(siblings) => insert_among_seven(out, own, level.position, siblings),
        Err(_) => children.iter().for_each(|&child| out.push_wide(child)),
    }
    hash(out, tree, &children)
}

/// Appends the witness of hashing a node's children, and returns the node.
pub(crate) fn hash(out: &mut Segment, tree: Tree, children: &[Scalar]) -> Scalar {
    match tree {
        Tree::Poseidon => poseidon::hash(out, children),
        Tree::Data => {
            let words = (children.iter()).flat_map(|&child| sha256::unpack(out, child));
            let message = words.collect();
            sha256::hash(out, message)
        }
    }
}

/// Appends the witness of placing the path's own node among its seven siblings.
///
/// The gadget selects each of the eight children by a chain of two-way choices, on the bits of
/// `position` from the lowest. Each value in a chain is what that child would be for another
/// position, whose low bits are the real ones decided so far, and whose high bits are the child's
/// own index. For children 0, 3, 4 and 7, a single choice decides both low bits.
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
