//! A Merkle proof as the stock crates serialise it: its layout, its check, and writing one.

use blstrs::Scalar;
use serde::{Deserialize, Serialize};

use super::checks::{agree, count, index, scalar, scalars};
use super::lists::{list, values};
use super::{Bytes, C1Error, KnownHashes, Place};
use crate::sector_size::SectorSize;
use crate::tree::{Level, Tree};

#[derive(Serialize, Deserialize)]
pub(crate) struct MerkleProof {
    data: MerkleData,
}

/// A large sector's Poseidon tree is a tree of trees, in up to three tiers. The proof lists the
/// path through each tier separately.
#[derive(Serialize, Deserialize)]
enum MerkleData {
    Single {
        root: Bytes,
        leaf: Bytes,
        path: Path,
    },
    Sub {
        base_proof: Path,
        sub_proof: Path,
        root: Bytes,
        leaf: Bytes,
    },
    Top {
        base_proof: Path,
        sub_proof: Path,
        top_proof: Path,
        root: Bytes,
        leaf: Bytes,
    },
}

#[derive(Serialize, Deserialize)]
struct Path {
    #[serde(deserialize_with = "list")]
    path: Vec<PathElement>,
}

#[derive(Serialize, Deserialize)]
struct PathElement {
    #[serde(deserialize_with = "values")]
    hashes: Vec<Bytes>,
    index: u64,
}

/// A tree whose root is known, so that proofs can be checked against it or written for it.
#[derive(Clone, Copy)]
pub(crate) struct Commitment {
    /// What errors call the root, such as `comm_d`.
    pub name: &'static str,
    pub root: Scalar,
    pub tree: Tree,
    pub size: SectorSize,
}

impl MerkleProof {
    /// The root that the proof claims.
    pub fn root(&self) -> Result<Scalar, C1Error> {
        scalar(self.parts().0).at("root")
    }

    /// The root, the leaf, and the path through each tier from the base up.
    fn parts(&self) -> (&Bytes, &Bytes, Vec<&Path>) {
        match &self.data {
            MerkleData::Single { root, leaf, path } => (root, leaf, vec![path]),
            MerkleData::Sub {
                base_proof,
                sub_proof,
                root,
                leaf,
            } => (root, leaf, vec![base_proof, sub_proof]),
            MerkleData::Top {
                base_proof,
                sub_proof,
                top_proof,
                root,
                leaf,
            } => (root, leaf, vec![base_proof, sub_proof, top_proof]),
        }
    }
}

impl Commitment {
    /// Checks that the proof leads from leaf `node` to the root. Returns the leaf, and the sibling
    /// hashes from the leaves up.
    pub fn check(
        &self,
        proof: &MerkleProof,
        node: u32,
        known: &KnownHashes,
    ) -> Result<(Scalar, Vec<Scalar>), C1Error> {
        self.check_with(proof, node, |children| known.of(self.tree, children))
    }

    /// Like [`Commitment::check`], but gets the node above each level's children from `parent`.
    pub fn check_with(
        &self,
        proof: &MerkleProof,
        node: u32,
        mut parent: impl FnMut(&[Scalar]) -> Scalar,
    ) -> Result<(Scalar, Vec<Scalar>), C1Error> {
        let (given_root, leaf, tiers) = proof.parts();
        let (arities, upper) = (self.tree.arities(self.size), self.upper_tiers());
        count("tiers in the path", 1 + upper, tiers.len())?;
        for (i, tier) in tiers.iter().enumerate() {
            let expected = if i == 0 { arities.len() - upper } else { 1 };
            count("levels in the path", expected, tier.path.len())?;
        }

        let leaf = scalar(leaf).at("leaf")?;
        let (mut hash, mut rest) = (leaf, node as usize);
        let mut path = Vec::with_capacity(arities.iter().map(|arity| arity - 1).sum());
        let elements = tiers.iter().flat_map(|tier| &tier.path);
        for (height, (element, arity)) in elements.zip(arities).enumerate() {
            let position = rest % arity;
            let siblings = (element.check(arity, position)).at(format_args!("level {height}"))?;
            let level = Level {
                position,
                siblings: &siblings,
            };
            hash = parent(&level.children(hash));
            path.extend(siblings);
            rest /= arity;
        }
        agree(*given_root == self.root.to_bytes_le(), || {
            format!("the root is not {}", self.name)
        })?;
        agree(hash == self.root, || {
            format!("the path does not lead from the leaf to {}", self.name)
        })?;
        Ok((leaf, path))
    }

    /// The leaf that the proof opens, if it is a sound proof of any leaf.
    pub fn opened_leaf(&self, proof: &MerkleProof, known: &KnownHashes) -> Option<u32> {
        let (_, _, tiers) = proof.parts();
        let mut levels = tiers.iter().flat_map(|tier| &tier.path);
        let node = levels.try_rfold(0_u32, |above, level| {
            let first_child = above.checked_mul(level.hashes.len() as u32 + 1)?;
            first_child.checked_add(level.index.try_into().ok()?)
        })?;
        self.check(proof, node, known).is_ok().then_some(node)
    }

    /// The proof for which [`Commitment::check`] returns this leaf and these siblings.
    pub fn proof(&self, node: u32, leaf: Scalar, siblings: &[Scalar]) -> MerkleProof {
        let (root, leaf) = (self.root.to_bytes_le(), leaf.to_bytes_le());
        let element = |level: Level<'_>| PathElement {
            hashes: level.siblings.iter().map(Scalar::to_bytes_le).collect(),
            index: level.position as u64,
        };
        let levels = self.tree.levels(self.size, node, siblings);
        let mut path: Vec<_> = levels.map(element).collect();
        let mut highest = || Path {
            path: path.split_off(path.len() - 1),
        };
        let data = match self.upper_tiers() {
            0 => MerkleData::Single {
                root,
                leaf,
                path: Path { path },
            },
            1 => MerkleData::Sub {
                sub_proof: highest(),
                base_proof: Path { path },
                root,
                leaf,
            },
            _ => MerkleData::Top {
                top_proof: highest(),
                sub_proof: highest(),
                base_proof: Path { path },
                root,
                leaf,
            },
        };
        MerkleProof { data }
    }

    /// The number of tiers above the tree's base. Each of them is one level high.
    fn upper_tiers(&self) -> usize {
        match (self.tree, self.size) {
            (Tree::Poseidon, SectorSize::GiB32) => 1,
            (Tree::Poseidon, SectorSize::GiB64) => 2,
            _ => 0,
        }
    }
}

impl PathElement {
    /// Checks one level's length and position, and returns its siblings.
    fn check(&self, arity: usize, position: usize) -> Result<Vec<Scalar>, C1Error> {
        count("siblings", arity - 1, self.hashes.len())?;
        index("position", position as u64, self.index)?;
        scalars("sibling", &self.hashes)
    }
}
