//! The Poseidon gadgets, in the form in which a witness defers them to the prover's device.
//!
//! Each is recorded from the gadget that computes it at once, so the two cannot differ.

use std::sync::LazyLock;

use blstrs::Scalar;
use tenfold_pce::{HashGadget, Segment};

use super::{merkle, poseidon};
use crate::tree::{Level, Tree};

/// Like [`poseidon::hash`] of two elements.
pub(crate) fn hash_pair(out: &mut Segment, pair: [Scalar; 2]) {
    static PAIR: LazyLock<HashGadget> = LazyLock::new(|| {
        HashGadget::record(poseidon::of_arity(2), |out, pair| {
            _ = poseidon::hash(out, pair)
        })
    });
    out.defer(&PAIR, &pair);
}

/// Like [`merkle::whole_level`] in a Poseidon tree.
pub(crate) fn whole_level(out: &mut Segment, level: &Level<'_>, own: Scalar) {
    static BINARY: LazyLock<Vec<HashGadget>> = LazyLock::new(|| levels(2));
    static OCTAL: LazyLock<Vec<HashGadget>> = LazyLock::new(|| levels(8));
    let children = level.children(own);
    let by_position = if children.len() == 2 { &BINARY } else { &OCTAL };
    out.defer(&by_position[level.position], &children);
}

/// A level's gadget for each position among `arity` children.
fn levels(arity: usize) -> Vec<HashGadget> {
    let record = |position| {
        HashGadget::record(poseidon::of_arity(arity), |out, children| {
            let mut siblings = children.to_vec();
            let own = siblings.remove(position);
            let level = Level {
                position,
                siblings: &siblings,
            };
            merkle::whole_level(out, Tree::Poseidon, &level, own);
        })
    };
    (0..arity).map(record).collect()
}
