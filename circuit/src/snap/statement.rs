//! The public half of a SnapDeals proof: three commitments, and what follows from them.

use blstrs::Scalar;
use filecoin_proofs_api::RegisteredUpdateProof;
use serde::{Deserialize, Serialize};
use storage_proofs_update::Challenges;

use super::Shape;
use crate::gadgets::poseidon;
use crate::scalar_bytes;
use crate::sector_size::SectorSize;
use crate::spec::{CircuitSpec, Kind};

/// The registered proof types. There is one for each sector size, and its number is its place here.
pub(super) const PROOF_TYPES: [RegisteredUpdateProof; 5] = [
    RegisteredUpdateProof::StackedDrg2KiBV1,
    RegisteredUpdateProof::StackedDrg8MiBV1,
    RegisteredUpdateProof::StackedDrg512MiBV1,
    RegisteredUpdateProof::StackedDrg32GiBV1,
    RegisteredUpdateProof::StackedDrg64GiBV1,
];

/// All that is needed to verify the proofs of a sector's update.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    pub(super) sector_size: SectorSize,
    #[serde(with = "scalar_bytes")]
    pub(super) comm_r_old: Scalar,
    #[serde(with = "scalar_bytes")]
    pub(super) comm_d_new: Scalar,
    #[serde(with = "scalar_bytes")]
    pub(super) comm_r_new: Scalar,
}

impl Statement {
    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitSpec {
        CircuitSpec::new(Kind::Snap, self.sector_size)
    }

    /// The registered proof type. Its own `partitions` and key names are PoRep's, so avoid them.
    pub(crate) fn proof_type(&self) -> RegisteredUpdateProof {
        PROOF_TYPES[self.sector_size as usize]
    }

    /// The number of Groth16 proofs.
    pub fn partitions(&self) -> usize {
        self.shape().partitions()
    }

    /// A partition's public inputs, without the constant one.
    pub fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        let selector = Scalar::from(self.shape().selector(partition));
        vec![selector, self.comm_r_old, self.comm_d_new, self.comm_r_new]
    }

    pub(super) fn shape(&self) -> Shape {
        Shape(self.sector_size)
    }

    /// A partition's challenged nodes.
    pub(super) fn challenges(&self, partition: usize) -> Vec<u32> {
        Challenges::new(self.shape().nodes(), self.comm_r_new.into(), partition).collect()
    }

    /// How the new replica must be encoded. That does not depend on `comm_r_new`.
    pub(super) fn encoding(&self) -> Encoding {
        Encoding {
            shape: self.shape(),
            phi: poseidon::for_randomness().hash(&[self.comm_d_new, self.comm_r_old], |_| {}),
        }
    }
}

/// The rule by which a sector's new data is added to its old replica.
pub(super) struct Encoding {
    shape: Shape,
    /// The seed of every rho.
    phi: Scalar,
}

impl Encoding {
    /// The value of a node in the new replica.
    pub fn encode(&self, node: u32, old: Scalar, data: Scalar) -> Scalar {
        let high = self.shape.high_bits(node, self.shape.h());
        old + data * poseidon::for_randomness().hash(&[self.phi, high], |_| {})
    }
}
