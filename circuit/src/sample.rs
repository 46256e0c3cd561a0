//! What the samples of every kind are made from, in place of a sealed sector.

use std::collections::{BTreeMap, BTreeSet};

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::hash;
use crate::sector_size::SectorSize;
use crate::tree::Tree;

/// The data in a sample's sector, which for SnapDeals is the new data. A PoSt opens no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleData {
    /// A short pattern over and over. It is the quickest to make, but its paths repeat their hashes.
    Repeating,
    /// As in a sector full of deals: the paths share no node with an empty sector's.
    Random,
    /// All zeros, as in a committed-capacity sector.
    Empty,
}

impl SampleData {
    /// Every sort of data, with the name that a user types for it.
    pub const NAMED: [(&str, SampleData); 3] = [
        ("random", SampleData::Random),
        ("empty", SampleData::Empty),
        ("repeating", SampleData::Repeating),
    ];

    /// Tree D over this data, with 2 to the power `range_bits` ranges.
    pub(crate) fn tree(
        self,
        size: SectorSize,
        range_bits: usize,
        noise: Noise,
        purpose: &str,
    ) -> PatternTree {
        PatternTree::new(Tree::Data, size, range_bits, |node| match self {
            SampleData::Empty => Scalar::ZERO,
            SampleData::Repeating | SampleData::Random => noise.value(purpose, 0, node),
        })
    }
}

/// Seeded pseudo-random values, addressed by purpose and position.
#[derive(Clone, Copy)]
pub(crate) struct Noise(pub u64);

impl Noise {
    pub fn value(self, purpose: &str, level: usize, index: u32) -> Scalar {
        let address = format!("tenfold sample {} {purpose} {level} {index}", self.0);
        hash::trim(blake3::hash(address.as_bytes()).into())
    }
}

/// A Poseidon tree in which only the ancestors of the given leaves are real hashes. The rest is noise.
pub(crate) struct SparseTree {
    size: SectorSize,
    name: &'static str,
    noise: Noise,
    levels: Vec<BTreeMap<u32, Scalar>>,
}

impl SparseTree {
    pub fn new(
        size: SectorSize,
        name: &'static str,
        noise: Noise,
        leaves: BTreeMap<u32, Scalar>,
    ) -> SparseTree {
        let mut tree = SparseTree {
            size,
            name,
            noise,
            levels: vec![leaves],
        };
        for (level, arity) in size.arities().map(|arity| arity as u32).enumerate() {
            let parents: BTreeSet<_> = tree.levels[level].keys().map(|i| i / arity).collect();
            let above = parents.into_par_iter().map(|parent| {
                let children = (0..arity).map(|child| tree.node(level, parent * arity + child));
                (parent, hash::poseidon(&children.collect::<Vec<_>>()))
            });
            tree.levels.push(above.collect());
        }
        tree
    }

    pub fn node(&self, level: usize, index: u32) -> Scalar {
        let known = self.levels[level].get(&index).copied();
        known.unwrap_or_else(|| self.noise.value(self.name, level, index))
    }

    pub fn root(&self) -> Scalar {
        self.node(self.levels.len() - 1, 0)
    }

    pub fn path(&self, leaf: u32) -> Vec<Scalar> {
        path(Tree::Poseidon, self.size, leaf, |level, index| {
            self.node(level, index)
        })
    }
}

/// A whole Merkle tree that is cheap to compute, because few of its nodes are distinct.
///
/// The leaves are split into equal ranges. Within a range, each level has only two distinct nodes,
/// and the parity of an index's bits picks one. Neighbours still differ, so a path with a wrong
/// position fails.
pub(crate) struct PatternTree {
    /// From the leaves up to the root.
    rows: Vec<Row>,
    tree: Tree,
    size: SectorSize,
}

/// The distinct nodes at one level of a [`PatternTree`].
struct Row {
    /// How many of an index's bits lie within its range. Without any, all nodes are distinct.
    inner_bits: usize,
    nodes: Vec<Scalar>,
}

impl Row {
    /// A row of 2 to the power `bits` nodes. `node` is asked only for the first two of each range.
    fn new(bits: usize, range_bits: usize, node: impl Fn(u32) -> Scalar + Sync) -> Row {
        let inner_bits = bits.saturating_sub(range_bits);
        let (ranges, distinct) = (1 << (bits - inner_bits), 1 << inner_bits.min(1));
        let index = |place: u32| ((place / distinct) << inner_bits) + place % distinct;
        let places = (0..ranges * distinct).into_par_iter();
        let nodes = places.map(|place| node(index(place))).collect();
        Row { inner_bits, nodes }
    }

    fn node(&self, index: u32) -> Scalar {
        let (range, inner) = (index >> self.inner_bits, index % (1 << self.inner_bits));
        self.nodes[((range << self.inner_bits.min(1)) + inner.count_ones() % 2) as usize]
    }
}

impl PatternTree {
    /// A tree with 2 to the power `range_bits` ranges, whose first two leaves `leaf` gives.
    pub fn new(
        tree: Tree,
        size: SectorSize,
        range_bits: usize,
        leaf: impl Fn(u32) -> Scalar + Sync,
    ) -> PatternTree {
        let mut bits = size.height();
        let mut rows = vec![Row::new(bits, range_bits, leaf)];
        for (level, arity) in tree
            .arities(size)
            .into_iter()
            .map(|arity| arity as u32)
            .enumerate()
        {
            bits -= arity.ilog2() as usize;
            rows.push(Row::new(bits, range_bits, |parent| {
                let children = (0..arity).map(|child| rows[level].node(parent * arity + child));
                tree.hash(&children.collect::<Vec<_>>())
            }));
        }
        PatternTree { rows, tree, size }
    }

    pub fn node(&self, level: usize, index: u32) -> Scalar {
        self.rows[level].node(index)
    }

    pub fn root(&self) -> Scalar {
        self.node(self.rows.len() - 1, 0)
    }

    pub fn path(&self, leaf: u32) -> Vec<Scalar> {
        path(self.tree, self.size, leaf, |level, index| {
            self.node(level, index)
        })
    }
}

/// The sibling hashes on a leaf's path, in a tree whose nodes `node` gives by level and index.
fn path(
    tree: Tree,
    size: SectorSize,
    leaf: u32,
    node: impl Fn(usize, u32) -> Scalar,
) -> Vec<Scalar> {
    let (mut path, mut own) = (Vec::new(), leaf);
    for (level, arity) in tree
        .arities(size)
        .into_iter()
        .map(|arity| arity as u32)
        .enumerate()
    {
        let first = own - own % arity;
        let siblings = (first..first + arity).filter(|&index| index != own);
        path.extend(siblings.map(|index| node(level, index)));
        own /= arity;
    }
    path
}
