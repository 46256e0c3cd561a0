//! Hashing each node of a Merkle tree only once, however many of an input's paths pass through it.

use std::collections::HashMap;
use std::sync::Mutex;

use blstrs::Scalar;

use crate::hash;
use crate::tree::Tree;

/// The Poseidon hashes that a check has computed so far, on any of its threads.
///
/// Paths meet near the root, and a node's parents in its own layer lie close to it. So half of the
/// nodes on a large C1's paths are repeats, and Poseidon is most of the check's time.
#[derive(Default)]
pub(crate) struct KnownHashes(Mutex<HashMap<blake3::Hash, Scalar>>);

impl KnownHashes {
    /// The same as [`Tree::hash`].
    pub fn of(&self, tree: Tree, children: &[Scalar]) -> Scalar {
        if tree == Tree::Data {
            return tree.hash(children);
        }
        // A node is known by all of its children and not by its place, so that every path is still
        // checked in full. Their digest takes an eighth of their memory.
        let mut hasher = blake3::Hasher::new();
        for child in children {
            hasher.update(&child.to_bytes_le());
        }
        let (key, hashes) = (hasher.finalize(), || {
            self.0.lock().expect("no holder panics")
        });
        if let Some(&known) = hashes().get(&key) {
            return known;
        }
        let parent = hash::poseidon(children);
        hashes().insert(key, parent);
        parent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_node_stands_for_no_other_children() {
        let (known, children) = (
            KnownHashes::default(),
            [1, 2, 3, 4, 5, 6, 7, 8].map(Scalar::from),
        );
        let mut lists = vec![children.to_vec(), children[..2].to_vec()];
        for place in 0..8 {
            lists.push(children.to_vec());
            lists[2 + place].swap(place, (place + 1) % 8);
        }
        for list in lists.iter().chain(&lists) {
            assert_eq!(known.of(Tree::Poseidon, list), hash::poseidon(list));
        }
        assert_eq!(known.0.into_inner().unwrap().len(), lists.len());
    }
}
