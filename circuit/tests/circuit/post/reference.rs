//! A request's circuit and public inputs, as the stock crates alone derive them from its bytes.

use blstrs::Scalar;
use filecoin_hashers::Domain;
use filecoin_proofs::parameters::{window_post_public_params, winning_post_public_params};
use filecoin_proofs::{
    DefaultTreeDomain, DefaultTreeHasher, FallbackPoStSectorProof, MerkleTreeTrait, PoStConfig,
    single_partition_vanilla_proofs,
};
use filecoin_proofs_api::RegisteredPoStProof;
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_post::fallback::{
    FallbackPoStCircuit, FallbackPoStCompound, PublicInputs, PublicParams, PublicSector,
};
use tenfold_circuit::{Kind, Request};

/// The stock type that a request names. serde numbers the variants as the chain does.
pub fn registered(request: &Request) -> RegisteredPoStProof {
    bincode::deserialize(&(request.registered_proof as u32).to_le_bytes()).unwrap()
}

pub struct Reference<Tree: MerkleTreeTrait> {
    config: PoStConfig,
    pub params: PublicParams,
    pub public: PublicInputs<DefaultTreeDomain>,
    proofs: Vec<FallbackPoStSectorProof<Tree>>,
}

impl<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static> Reference<Tree> {
    pub fn of(request: &Request) -> Self {
        let config = registered(request).as_v1_config();
        let proofs: Vec<FallbackPoStSectorProof<Tree>> = (request.vanilla_proofs.iter())
            .map(|bytes| bincode::deserialize(bytes).unwrap())
            .collect();
        let sectors = proofs.iter().map(|proof| PublicSector {
            id: proof.sector_id,
            comm_r: proof.comm_r,
        });
        let (params, sectors) = match request.kind {
            Kind::WinningPost => (
                winning_post_public_params::<Tree>(&config),
                sectors.cycle().take(config.challenge_count).collect(),
            ),
            _ => (
                window_post_public_params::<Tree>(&config),
                sectors.collect(),
            ),
        };
        let public = PublicInputs {
            randomness: Domain::try_from_bytes(&request.randomness.unwrap()).unwrap(),
            prover_id: Default::default(),
            sectors,
            k: None,
        };
        Reference {
            config,
            params: params.unwrap(),
            public,
            proofs,
        }
    }

    pub fn public_inputs(&self, partition: usize) -> Vec<Scalar> {
        let (public, params) = (&self.public, &self.params);
        FallbackPoStCompound::<Tree>::generate_public_inputs(public, params, Some(partition))
            .unwrap()
    }

    /// A partition's circuit, once its vanilla proofs have passed the stock check.
    pub fn circuit(&self, partition: usize) -> FallbackPoStCircuit<Tree> {
        let mut chunks = self.public.sectors.chunks(self.params.sector_count);
        let own = PublicInputs {
            sectors: chunks.nth(partition).unwrap().to_vec(),
            k: Some(partition),
            ..self.public.clone()
        };
        let vanilla =
            single_partition_vanilla_proofs(&self.config, &self.params, &own, &self.proofs);
        let (public, params) = (&self.public, &self.params);
        let private = Default::default();
        FallbackPoStCompound::circuit(public, private, &vanilla.unwrap(), params, Some(partition))
            .unwrap()
    }
}
