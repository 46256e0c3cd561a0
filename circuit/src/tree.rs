//! The Merkle trees over a sector, and the levels of a path through one.

use blstrs::Scalar;

use crate::hash;
use crate::sector_size::SectorSize;

/// The two types of Merkle tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tree {
    /// The binary SHA-256 tree over the sector's data, which Filecoin calls tree D.
    Data,
    /// An eight-way Poseidon tree: tree C over the columns of labels, or tree R over the replica.
    Poseidon,
}

impl Tree {
    /// The arity of each level, from the leaves up.
    pub fn arities(self, size: SectorSize) -> Vec<usize> {
        match self {
            Tree::Data => vec![2; size.height()],
            Tree::Poseidon => size.arities().collect(),
        }
    }

    /// The node above these children.
    pub fn hash(self, children: &[Scalar]) -> Scalar {
        match self {
            Tree::Data => hash::sha256(children),
            Tree::Poseidon => hash::poseidon(children),
        }
    }

    /// Splits the sibling hashes on the path of leaf `node` into levels, from the leaves up. The path
    /// may end below the root.
    pub fn levels(
        self,
        size: SectorSize,
        node: u32,
        mut siblings: &[Scalar],
    ) -> impl Iterator<Item = Level<'_>> {
        let mut index = node as usize;
        self.arities(size).into_iter().map_while(move |arity| {
            let (here, above) = siblings.split_at_checked(arity - 1)?;
            let position = index % arity;
            (siblings, index) = (above, index / arity);
            Some(Level {
                position,
                siblings: here,
            })
        })
    }
}

/// One level of a Merkle path: the children of one node.
pub(crate) struct Level<'a> {
    /// Which of the children lies on the path.
    pub position: usize,
    /// The other children, in order.
    pub siblings: &'a [Scalar],
}

impl Level<'_> {
    /// All the children, given the one on the path.
    pub fn children(&self, own: Scalar) -> Vec<Scalar> {
        let (before, after) = self.siblings.split_at(self.position);
        [before, &[own], after].concat()
    }
}
