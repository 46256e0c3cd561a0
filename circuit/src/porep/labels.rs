//! How sealing computes a node's label from the labels of its parents.

use blstrs::Scalar;
use sha2::{Digest, Sha256};

use super::shape::{DRG_PARENTS, PARENTS};
use crate::hash;

/// The number of parent labels in a label's preimage. The distinct ones are repeated to fill it.
pub(super) const PREIMAGE_PARENTS: usize = 37;

/// Where the distinct parent labels of a label in `layer` are: each is a parent, and a row of that
/// parent's column. Layers count from 1 and rows from 0. The first layer has no expander parents.
pub(super) fn sources(layer: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let parents = if layer == 1 { DRG_PARENTS } else { PARENTS };
    (0..parents).map(move |parent| (parent, layer - 1 - usize::from(parent >= DRG_PARENTS)))
}

/// The parent labels in the preimage of a label in `layer`. `label_at` takes a parent and a row.
pub(super) fn parents(layer: usize, label_at: impl Fn(usize, usize) -> Scalar) -> Vec<Scalar> {
    let sources = sources(layer).cycle().take(PREIMAGE_PARENTS);
    sources.map(|(parent, row)| label_at(parent, row)).collect()
}

/// The label of `node` in `layer`.
pub(super) fn label(replica_id: Scalar, layer: usize, node: u32, parents: &[Scalar]) -> Scalar {
    let mut hasher = Sha256::new()
        .chain_update(replica_id.to_bytes_le())
        .chain_update((layer as u32).to_be_bytes())
        .chain_update(u64::from(node).to_be_bytes())
        .chain_update([0; 20]);
    for parent in parents {
        hasher.update(parent.to_bytes_le());
    }
    hash::trim(hasher.finalize().into())
}
