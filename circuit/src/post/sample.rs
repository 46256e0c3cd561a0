//! Valid PoSts of any size, made without sealing a sector.
//!
//! The challenges do not depend on the tree, so every subtree that holds none is a pseudo-random value.

use rayon::prelude::*;

use super::ProofType;
use super::input::{Input, Opening, PrivateSector};
use super::statement::{PublicSector, Seed, Statement};
use crate::hash;
use crate::sample::{Noise, SparseTree};

/// A valid PoSt of `sectors` sectors, numbered from 1. The same arguments always give the same one.
pub(crate) fn sample(proof_type: ProofType, seed: u64, sectors: usize) -> Input {
    assert!((1..=proof_type.max_sectors()).contains(&sectors));
    let noise = Noise(seed);
    let seed = Seed {
        proof_type,
        randomness: noise.value("randomness", 0, 0),
        first_position: 0,
    };
    let made = (0..sectors).into_par_iter();
    let (public, private) = made.map(|index| sector(seed, index, noise)).unzip();
    Input {
        statement: Statement {
            seed,
            sectors: public,
        },
        sectors: private,
    }
}

fn sector(seed: Seed, index: usize, noise: Noise) -> (PublicSector, PrivateSector) {
    let (size, number) = (seed.proof_type.sector_size(), index as u64 + 1);
    let noise = Noise(noise.0.rotate_left(32) ^ number);
    let leaves = seed.leaves(index, number);
    let values = leaves.iter().map(|&i| (i, noise.value("replica", 0, i)));
    let tree = SparseTree::new(size, "replica", noise, values.collect());
    let opening = |&leaf: &u32| {
        let mut node = leaf;
        let ancestors = size.arities().enumerate().map(|(level, arity)| {
            node /= arity as u32;
            tree.node(level + 1, node)
        });
        Opening {
            leaf: tree.node(0, leaf),
            siblings: tree.path(leaf),
            ancestors: ancestors.collect(),
        }
    };
    let private = PrivateSector {
        comm_c: noise.value("comm_c", 0, 0),
        comm_r_last: tree.root(),
        openings: leaves.iter().map(opening).collect(),
    };
    let comm_r = hash::poseidon(&[private.comm_c, private.comm_r_last]);
    (PublicSector { number, comm_r }, private)
}
