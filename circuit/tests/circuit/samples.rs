//! Samples are valid by the stock rules, and survive every form that we give them.

use filecoin_proofs::parameters::public_params;
use filecoin_proofs::{DefaultPieceHasher, MerkleTreeTrait, VanillaSealProof as Vanilla};
use filecoin_proofs_api::seal::{SealCommitPhase1Output, VanillaSealProof};
use storage_proofs_core::compound_proof::CompoundProof;
use storage_proofs_core::proof::ProofScheme;
use storage_proofs_porep::stacked::{StackedCompound, StackedDrg};
use tenfold_circuit::{
    C1, Claims, Partition, ProofType, SAMPLE_MINER, SectorSize, Statement, sample,
};

fn assert_stock_inputs<
    Tree: MerkleTreeTrait<Hasher = filecoin_proofs::DefaultTreeHasher> + 'static,
>(
    statement: &Statement,
) {
    let params = public_params::<Tree>(&statement.proof_type().stock().as_v1_config()).unwrap();
    for k in 0..statement.partitions() {
        let stock = StackedCompound::<Tree, DefaultPieceHasher>::generate_public_inputs(
            &statement.to_stock(),
            &params,
            Some(k),
        );
        assert_eq!(statement.public_inputs(k), stock.unwrap());
    }
}

fn assert_stock_accepts<
    Tree: MerkleTreeTrait<Hasher = filecoin_proofs::DefaultTreeHasher> + 'static,
>(
    statement: &Statement,
    proofs: &[Vec<Vanilla<Tree>>],
) {
    let params = public_params::<Tree>(&statement.proof_type().stock().as_v1_config()).unwrap();
    let verdict = StackedDrg::verify_all_partitions(&params, &statement.to_stock(), proofs);
    assert!(verdict.unwrap());
    assert_eq!(proofs.len(), statement.partitions());
}

#[test]
#[ignore = "slow: the stock check of the large sizes"]
fn a_sample_of_each_size_is_what_the_stock_crates_write_and_accept() {
    for size in SectorSize::ALL {
        let c1 = sample(size, 7);
        let json = c1.to_json();
        let stock: SealCommitPhase1Output = serde_json::from_slice(&json).unwrap();
        assert!(serde_json::to_vec(&stock).unwrap() == json);
        match &stock.vanilla_proofs {
            VanillaSealProof::StackedDrg2KiBV1(proofs)
            | VanillaSealProof::StackedDrg8MiBV1(proofs)
            | VanillaSealProof::StackedDrg512MiBV1(proofs) => {
                assert_stock_accepts(c1.statement(), proofs);
            }
            VanillaSealProof::StackedDrg32GiBV1(proofs) => {
                assert_stock_accepts(c1.statement(), proofs);
            }
            VanillaSealProof::StackedDrg64GiBV1(proofs) => {
                assert_stock_accepts(c1.statement(), proofs);
            }
        }
        let claims = Claims {
            miner: Some(SAMPLE_MINER),
            sector: Some(7),
            proof_type: Some(size.proof_type()),
        };
        assert!(C1::read(&json, &claims).unwrap() == c1);
        for partition in c1.partitions() {
            assert!(Partition::decode(&partition.encode()).unwrap() == *partition);
        }
    }
}

/// Among 63 nodes, challenges are often each other's parents.
#[test]
fn small_samples_are_valid_for_every_seed() {
    for seed in 0..100 {
        let c1 = sample(SectorSize::KiB2, seed);
        assert_eq!(C1::read(&c1.to_json(), &Claims::default()).unwrap(), c1);
    }
}

#[test]
fn public_inputs_are_the_stock_ones_for_every_proof_type() {
    let mut statement = serde_json::to_value(sample(SectorSize::KiB2, 1).statement()).unwrap();
    for proof_type in ProofType::all() {
        statement["proof_type"] = u64::from(proof_type).into();
        let statement: Statement = serde_json::from_value(statement.clone()).unwrap();
        match proof_type.sector_size() {
            SectorSize::GiB32 => {
                assert_stock_inputs::<filecoin_proofs::SectorShapeSub8>(&statement)
            }
            SectorSize::GiB64 => {
                assert_stock_inputs::<filecoin_proofs::SectorShapeTop2>(&statement)
            }
            _ => assert_stock_inputs::<filecoin_proofs::SectorShapeBase>(&statement),
        }
    }
}

#[test]
fn a_damaged_partition_object_is_refused() {
    let good = sample(SectorSize::KiB2, 1).partition(0).encode();
    for place in (0..64).chain((64..good.len()).step_by(97)) {
        let mut flipped = good.clone();
        flipped[place] ^= 1;
        assert!(Partition::decode(&flipped).is_err());
        assert!(Partition::decode(&good[..place]).is_err());
    }
}

/// Job ids derive from this digest, and it covers the bytes of the stored partition objects.
#[test]
fn the_digest_and_the_stored_form_do_not_change() {
    let digest = hex::encode(sample(SectorSize::KiB2, 1).digest());
    assert_eq!(
        digest,
        "3bbc830132e9874290928ba3e971f4b9532db207d7bef2c9fa791ae20bda7981"
    );
}
