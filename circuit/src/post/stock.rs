//! The stock PoSt circuit, which defines what we prove, and the stock verifiers.

use std::collections::BTreeMap;

use bellperson::util_cs::witness_cs::WitnessCS;
use bellperson::{Circuit, ConstraintSystem, SynthesisError};
use blstrs::Scalar;
use filecoin_proofs::{DefaultTreeHasher, MerkleTreeTrait};
use filecoin_proofs_api::PublicReplicaInfo;
use filecoin_proofs_api::post::{verify_window_post, verify_winning_post};
use storage_proofs_post::fallback::{PublicParams, PublicSector, Sector, SectorProof};
use tenfold_pce::{Labels, Pce, RecordError};

use super::{Input, ProofType, Statement};
use crate::stock::{self, StockRefusal, with_tree_shape};

const LABELS: Labels = Labels {
    starts_block: |name| name == "sector",
    is_bit: Labels::is_gadget_bit,
};

/// The stock circuit's blocks, one after another. `FallbackPoStCircuit` adds no constraint to them,
/// but it nests them in a namespace, and gives a `WitnessCS` a stray input for each thread.
struct Blocks<Tree: MerkleTreeTrait>(Vec<Sector<Tree>>);

impl<Tree: MerkleTreeTrait + 'static> Circuit<Scalar> for Blocks<Tree> {
    fn synthesize<CS: ConstraintSystem<Scalar>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        (self.0.iter()).try_for_each(|block| block.synthesize(&mut cs.namespace(|| "sector")))
    }
}

/// Records the PCE. Every block has the same constraints, so recording two of them is enough.
pub(crate) fn record_pce(proof_type: ProofType) -> Result<Pce, RecordError> {
    fn record<Tree: MerkleTreeTrait + 'static>(proof_type: ProofType) -> Result<Pce, RecordError> {
        let block = Sector::<Tree>::blank_circuit(&PublicParams {
            sector_size: proof_type.sector_size().bytes(),
            challenge_count: proof_type.challenges_per_block(),
            sector_count: proof_type.blocks(),
            api_version: proof_type.stock().version(),
        });
        Pce::record(Blocks(vec![block; 2]), LABELS, proof_type.blocks())
    }
    with_tree_shape!(proof_type.sector_size(), record(proof_type))
}

/// A partition's witness, from the stock gadgets on one thread.
pub(crate) fn plain_witness(partition: &Input) -> Result<WitnessCS<Scalar>, SynthesisError> {
    fn run<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static>(
        partition: &Input,
    ) -> Result<WitnessCS<Scalar>, SynthesisError> {
        stock::plain_witness(filled::<Tree>(partition))
    }
    let size = partition.statement.proof_type().sector_size();
    with_tree_shape!(size, run(partition))
}

fn filled<Tree: MerkleTreeTrait<Hasher = DefaultTreeHasher> + 'static>(
    partition: &Input,
) -> Blocks<Tree> {
    let proof_type = partition.statement.proof_type();
    let mut blocks = Vec::new();
    for (index, sector) in partition.statement.sectors.iter().enumerate() {
        // The stock paths' fields are private, so serde is the only way to make them.
        let proof: SectorProof<Tree::Proof> = bincode::serialize(&partition.sector_proof(index))
            .and_then(|bytes| bincode::deserialize(&bytes))
            .expect("the wire types mirror the stock ones");
        let public = PublicSector {
            id: sector.number.into(),
            comm_r: sector.comm_r.into(),
        };
        for paths in (proof.inclusion_proofs).chunks(proof_type.challenges_per_block()) {
            let part = SectorProof {
                inclusion_proofs: paths.to_vec(),
                ..proof
            };
            blocks.push(Sector::circuit(&public, &part).expect("it only copies values"));
        }
    }
    blocks.resize(proof_type.blocks(), blocks[blocks.len() - 1].clone());
    Blocks(blocks)
}

/// Asks the stock verifier, which needs its key as [`crate::stock::verify_seal`] does.
pub(crate) fn verify(statement: &Statement, proof: &[u8]) -> Result<(), StockRefusal> {
    let (seed, proof_type) = (statement.seed, statement.proof_type().stock());
    let replica = |comm_r: Scalar| PublicReplicaInfo::new(proof_type, comm_r.to_bytes_le());
    let replicas: BTreeMap<_, _> = (statement.sectors.iter())
        .map(|sector| (sector.number.into(), replica(sector.comm_r)))
        .collect();
    // The verifiers take the miner, but do not use it.
    let (randomness, miner) = (seed.randomness.to_bytes_le(), [0; 32]);
    if seed.proof_type.is_winning() {
        let answer = verify_winning_post(&randomness, proof, &replicas, miner);
        return stock::verdict("verify_winning_post", answer);
    }
    if seed.first_position > 0 {
        let partial = "it checks a V1 proof only whole, from partition 0";
        return stock::verdict("verify_window_post", Err(partial));
    }
    let answer = verify_window_post(&randomness, &[(proof_type, proof)], &replicas, miner);
    stock::verdict("verify_window_post", answer)
}

/// The identifier from which the stock crates name the circuit's key files.
pub(crate) fn circuit_identifier(proof_type: ProofType) -> String {
    let id = proof_type.stock().circuit_identifier();
    id.expect("a registered proof type has a circuit")
}
