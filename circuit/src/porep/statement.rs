//! The public half of a PoRep: its commitments, and the nodes that they cause to be challenged.

use blstrs::Scalar;
use filecoin_hashers::poseidon::{PoseidonDomain, PoseidonHasher};
use filecoin_hashers::sha256::Sha256Domain;
use serde::{Deserialize, Serialize};
use storage_proofs_core::drgraph::Graph;
use storage_proofs_porep::stacked::{PublicInputs, StackedBucketGraph, Tau};

use super::ProofType;
use super::shape::PARENTS;
use crate::scalar_bytes;
use crate::sector_size::SectorSize;
use crate::spec::CircuitSpec;

/// All that is needed to verify a sector's proofs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    pub(crate) proof_type: ProofType,
    #[serde(with = "scalar_bytes")]
    pub(crate) replica_id: Scalar,
    #[serde(with = "scalar_bytes")]
    pub(crate) comm_d: Scalar,
    #[serde(with = "scalar_bytes")]
    pub(crate) comm_r: Scalar,
    pub(crate) seed: [u8; 32],
}

/// A challenged node, and the parents from which its labels are made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Challenge {
    pub node: u32,
    pub parents: [u32; PARENTS],
}

impl Statement {
    /// The registered proof type.
    pub fn proof_type(&self) -> ProofType {
        self.proof_type
    }

    /// The size of the sector.
    pub fn sector_size(&self) -> SectorSize {
        self.proof_type.sector_size()
    }

    /// The circuit that proves it.
    pub fn circuit(&self) -> CircuitSpec {
        CircuitSpec::porep(self.sector_size())
    }

    /// The number of Groth16 proofs.
    pub fn partitions(&self) -> usize {
        self.proof_type.partitions()
    }

    /// The commitment to the sealed sector.
    pub fn comm_r(&self) -> [u8; 32] {
        self.comm_r.to_bytes_le()
    }

    /// The commitment to the sector's data.
    pub fn comm_d(&self) -> [u8; 32] {
        self.comm_d.to_bytes_le()
    }

    /// The randomness from which the challenges are drawn.
    pub fn seed(&self) -> [u8; 32] {
        self.seed
    }

    /// A partition's public inputs, without the constant one.
    pub fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        let mut inputs = vec![self.replica_id, self.comm_d, self.comm_r];
        for Challenge { node, parents } in self.challenges(partition) {
            // The circuit publishes a leaf's index for each Merkle path: in the data tree, and for
            // each parent. Then comes the node's index for its labels, its replica path and its column.
            let indices = [node].into_iter().chain(parents).chain([node; 3]);
            inputs.extend(indices.map(|index| Scalar::from(u64::from(index))));
        }
        inputs
    }

    /// The statement as the stock crates take it.
    pub fn to_stock(&self) -> PublicInputs<PoseidonDomain, Sha256Domain> {
        PublicInputs {
            replica_id: self.replica_id.into(),
            seed: Some(self.seed),
            tau: Some(Tau {
                comm_d: self.comm_d.into(),
                comm_r: self.comm_r.into(),
            }),
            k: None,
        }
    }

    /// Derives a partition's challenged nodes and their parents, as a verifier does.
    pub(crate) fn challenges(&self, partition: usize) -> Vec<Challenge> {
        let setup = self.proof_type.setup();
        let graph = StackedBucketGraph::<PoseidonHasher>::new_stacked(
            setup.nodes,
            setup.degree,
            setup.expansion_degree,
            setup.porep_id,
            setup.api_version,
        )
        .expect("a registered proof type has a graph");
        let nodes = (self.to_stock()).challenges(&setup.challenges, setup.nodes, Some(partition));
        let with_parents = |node| {
            let mut parents = [0; PARENTS];
            let found = graph.parents(node, &mut parents);
            found.expect("parents are computed, not read from a cache");
            Challenge {
                node: node as u32,
                parents,
            }
        };
        nodes.into_iter().map(with_parents).collect()
    }
}
