//! The hashes of PoRep, outside the circuit: labels, and the nodes of its two kinds of tree.

use blstrs::Scalar;
use sha2::{Digest, Sha256};

use crate::proof_type::SectorSize;
use crate::statement::{DRG_PARENTS, PARENTS};
use crate::trace::poseidon::Poseidon;

/// A label hashes this many parent labels, going round the distinct ones.
pub(crate) const LABEL_PARENTS: usize = 37;

/// Drops a digest's top two bits, which makes it a field element.
pub(crate) fn trim(mut digest: [u8; 32]) -> Scalar {
    digest[31] &= 0x3f;
    Scalar::from_bytes_le(&digest).expect("254 bits are less than the modulus")
}

/// A node of the data tree.
pub(crate) fn sha256(children: &[Scalar]) -> Scalar {
    let mut hasher = Sha256::new();
    for child in children {
        hasher.update(child.to_bytes_le());
    }
    trim(hasher.finalize().into())
}

/// A node of the column tree or the replica tree, or the hash of a column.
pub(crate) fn poseidon(preimage: &[Scalar]) -> Scalar {
    Poseidon::of_arity(preimage.len()).hash(preimage, |_| {})
}

/// The distinct parent labels of a label in `layer`, counted from 1, as a parent and its row.
/// The first layer has no expander parents.
pub(crate) fn label_sources(layer: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let parents = if layer == 1 { DRG_PARENTS } else { PARENTS };
    (0..parents).map(move |parent| (parent, layer - 1 - usize::from(parent >= DRG_PARENTS)))
}

/// The parent labels of a label as they are hashed, given the label of a parent in a row.
pub(crate) fn label_parents(layer: usize, label: impl Fn(usize, usize) -> Scalar) -> Vec<Scalar> {
    let sources = label_sources(layer).cycle().take(LABEL_PARENTS);
    sources.map(|(parent, row)| label(parent, row)).collect()
}

/// The label of `node` in `layer`.
pub(crate) fn label(replica_id: Scalar, layer: usize, node: u32, parents: &[Scalar]) -> Scalar {
    let mut hasher = Sha256::new()
        .chain_update(replica_id.to_bytes_le())
        .chain_update((layer as u32).to_be_bytes())
        .chain_update(u64::from(node).to_be_bytes())
        .chain_update([0; 20]);
    for parent in parents {
        hasher.update(parent.to_bytes_le());
    }
    trim(hasher.finalize().into())
}

/// One level of a Merkle path.
pub(crate) struct Level<'a> {
    /// The place of the path's own node among the children.
    pub position: usize,
    /// The other children, in order.
    pub siblings: &'a [Scalar],
}

impl Level<'_> {
    /// All the children, with `own` in its place.
    pub fn children(&self, own: Scalar) -> Vec<Scalar> {
        let (before, after) = self.siblings.split_at(self.position);
        [before, &[own], after].concat()
    }
}

/// Splits the hashes on the path of leaf `node` into levels, from the leaves up.
pub(crate) fn levels(
    arities: Vec<usize>,
    node: u32,
    mut siblings: &[Scalar],
) -> impl Iterator<Item = Level<'_>> {
    let mut index = node as usize;
    arities.into_iter().map(move |arity| {
        let (here, above) = siblings.split_at(arity - 1);
        let position = index % arity;
        (siblings, index) = (above, index / arity);
        Level {
            position,
            siblings: here,
        }
    })
}

/// The two kinds of tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tree {
    /// The binary SHA-256 tree over the data.
    Data,
    /// An eight-way Poseidon tree, over the columns or over the replica.
    Poseidon,
}

impl Tree {
    pub fn arities(self, size: SectorSize) -> Vec<usize> {
        match self {
            Tree::Data => vec![2; size.height()],
            Tree::Poseidon => size.arities().collect(),
        }
    }

    pub fn hash(self, children: &[Scalar]) -> Scalar {
        match self {
            Tree::Data => sha256(children),
            Tree::Poseidon => poseidon(children),
        }
    }
}
