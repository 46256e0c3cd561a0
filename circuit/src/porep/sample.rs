//! Valid C1s of any size, made without sealing a sector.
//!
//! Interactive challenges depend only on the replica id and the seed, and only a challenged node
//! has its labels checked. So those nodes are labelled properly, and every other label and every
//! untouched subtree is a pseudo-random value. The data tree alone must be whole, since the replica id
//! depends on its root.

use std::collections::{BTreeMap, BTreeSet};

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use super::partition::{Opening, Parent};
use super::statement::Challenge;
use super::{C1, Miner, Partition, Statement, labels, shape};
use crate::hash;
use crate::sample::{Noise, SampleData, SparseTree};
use crate::sector_size::SectorSize;

/// The miner that every sample belongs to. A sample's sector number is its seed.
pub const SAMPLE_MINER: Miner = Miner(1000);

/// Random data has 2 to this power ranges. About one seed in seven puts each of a large sector's 180
/// challenges in a range of its own.
const RANDOM_RANGE_BITS: usize = 13;

/// A valid `V1_1` C1. The same size and seed always give the same one.
pub fn sample(size: SectorSize, seed: u64) -> C1 {
    sample_with(size, seed, SampleData::Repeating)
}

/// Like [`sample`], for a sector that holds this `content`.
pub(crate) fn sample_with(size: SectorSize, seed: u64, content: SampleData) -> C1 {
    let (noise, is_random) = (Noise(seed), content == SampleData::Random);
    let range_bits = if is_random { RANDOM_RANGE_BITS } else { 0 };
    let data = content.tree(size, range_bits, noise, "data");
    let (proof_type, ticket) = (size.proof_type(), noise.value("ticket", 0, 0).to_bytes_le());
    let mut statement = Statement {
        proof_type,
        replica_id: SAMPLE_MINER.replica_id(seed, &ticket, data.root(), proof_type),
        comm_d: data.root(),
        // Not known yet, and not needed to draw the challenges.
        comm_r: Scalar::ZERO,
        seed: [0; 32],
    };
    // Two paths through one range would repeat hashes that a real sector's would not.
    let are_apart = |challenges: &[Vec<Challenge>]| {
        let (mut ranges, shift) = (BTreeSet::new(), size.height().saturating_sub(range_bits));
        (challenges.iter().flatten()).all(|challenge| ranges.insert(challenge.node >> shift))
    };
    let challenges = (0..).find_map(|draw| {
        statement.seed = noise.value("seed", 0, draw).to_bytes_le();
        let challenges: Vec<_> = (0..statement.partitions())
            .map(|partition| statement.challenges(partition))
            .collect();
        (!is_random || are_apart(&challenges)).then_some(challenges)
    });
    let challenges = challenges.expect("the draws do not end");

    let columns = columns(&statement, &challenges.concat(), noise);
    let hashes = columns
        .par_iter()
        .map(|(&node, column)| (node, hash::poseidon(column)));
    let column_tree = SparseTree::new(size, "columns", noise, hashes.collect());
    let encode = |&Challenge { node, .. }| {
        let key = columns[&node][shape::layers(size) - 1];
        (node, data.node(0, node) + key)
    };
    let replica = challenges.iter().flatten().map(encode).collect();
    let replica_tree = SparseTree::new(size, "replica", noise, replica);
    statement.comm_r = hash::poseidon(&[column_tree.root(), replica_tree.root()]);

    let parent = |node: &u32| Parent {
        column: columns[node].clone(),
        path: column_tree.path(*node),
    };
    let opening = |&Challenge { node, parents }: &Challenge| Opening {
        data: data.node(0, node),
        data_path: data.path(node),
        replica_path: replica_tree.path(node),
        column_path: column_tree.path(node),
        parents: parents.iter().map(parent).collect(),
    };
    let partition = |(index, challenges): (usize, &Vec<Challenge>)| Partition {
        statement: statement.clone(),
        index,
        comm_c: column_tree.root(),
        comm_r_last: replica_tree.root(),
        openings: challenges.iter().map(opening).collect(),
    };
    C1 {
        ticket,
        partitions: challenges.iter().enumerate().map(partition).collect(),
    }
}

/// The labels of every node that is opened. A challenged node may be another's parent, so labels
/// are made in the order of sealing.
fn columns(
    statement: &Statement,
    challenges: &[Challenge],
    noise: Noise,
) -> BTreeMap<u32, Vec<Scalar>> {
    let layers = shape::layers(statement.sector_size());
    let random = |node| {
        (0..layers)
            .map(|row| noise.value("label", row, node))
            .collect()
    };
    let mut columns: BTreeMap<u32, Vec<Scalar>> = (challenges.iter())
        .flat_map(|challenge| challenge.parents.into_iter().chain([challenge.node]))
        .map(|node| (node, random(node)))
        .collect();
    let challenged: BTreeMap<_, _> = challenges.iter().map(|c| (c.node, c.parents)).collect();
    for layer in 1..=layers {
        for (node, parents) in &challenged {
            let preimage = labels::parents(layer, |parent, row| columns[&parents[parent]][row]);
            let label = labels::label(statement.replica_id, layer, *node, &preimage);
            columns.get_mut(node).expect("inserted above")[layer - 1] = label;
        }
    }
    columns
}
