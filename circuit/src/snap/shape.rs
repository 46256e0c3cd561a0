//! The counts that fix the shape of SnapDeals' circuit at each sector size.

use blstrs::Scalar;
use ff::PrimeField;
use storage_proofs_update::constants;

use crate::sector_size::SectorSize;

/// SnapDeals at one sector size.
///
/// A challenge is a node's index. From the lowest, its bits choose a leaf under an apex leaf, an
/// apex leaf, and a partition. The partition's bits are fixed, and the others are drawn at random.
#[derive(Clone, Copy)]
pub(crate) struct Shape(pub SectorSize);

impl Shape {
    /// The number of public inputs: the constant one, the selector and three commitments.
    pub const INPUTS: usize = 5;

    /// The number of the sector's 32-byte nodes.
    pub fn nodes(self) -> usize {
        1 << self.0.height()
    }

    pub fn partitions(self) -> usize {
        constants::partition_count(self.nodes())
    }

    /// The number of challenges in a partition.
    pub fn challenges(self) -> usize {
        constants::challenge_count(self.nodes())
    }

    /// The number of leaves in a partition's apex tree.
    pub fn apex_leaves(self) -> usize {
        constants::apex_leaf_count(self.nodes())
    }

    /// The number of a challenge's bits that give its partition.
    pub fn partition_bits(self) -> usize {
        self.partitions().ilog2() as usize
    }

    /// The number of its other bits. It is also the height of an apex tree's root in the data tree.
    pub fn random_bits(self) -> usize {
        self.0.height() - self.partition_bits()
    }

    /// The height of the apex leaves in the data tree.
    pub fn apex_height(self) -> usize {
        self.random_bits() - self.apex_leaves().ilog2() as usize
    }

    /// How many challenges are cut from the bits of one hash.
    pub fn challenges_per_digest(self) -> usize {
        Scalar::CAPACITY as usize / self.random_bits()
    }

    /// The number of hashes that a partition's challenges are cut from.
    pub fn digests(self) -> usize {
        self.challenges().div_ceil(self.challenges_per_digest())
    }

    /// How many of a node's high bits determine its rho, as the network has set it.
    pub fn h(self) -> usize {
        constants::h_default(self.nodes())
    }

    /// The values of h that the circuit supports.
    pub fn supported_h(self) -> [usize; 6] {
        constants::hs(self.nodes())
    }

    /// A mask that marks the network's h among those. Where they repeat, it marks the first.
    pub fn h_select(self) -> u64 {
        constants::h_select(self.nodes(), self.h())
    }

    /// The first public input, which packs the partition's index and the choice of h.
    pub fn selector(self, partition: usize) -> u64 {
        partition as u64 | self.h_select() << self.partition_bits()
    }

    /// The `h` high bits of a node's index.
    pub fn high_bits(self, node: u32, h: usize) -> Scalar {
        Scalar::from(u64::from(node) >> (self.0.height() - h))
    }
}
