//! What the samples of every kind are made from, in place of a sealed sector.

use std::collections::{BTreeMap, BTreeSet};

use blstrs::Scalar;
use rayon::prelude::*;

use crate::hash;
use crate::sector_size::SectorSize;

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
        let (mut path, mut own) = (Vec::new(), leaf);
        for (level, arity) in self.size.arities().map(|arity| arity as u32).enumerate() {
            let first = own - own % arity;
            let siblings = (first..first + arity).filter(|&index| index != own);
            path.extend(siblings.map(|index| self.node(level, index)));
            own /= arity;
        }
        path
    }
}
