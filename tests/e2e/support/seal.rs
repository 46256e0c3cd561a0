//! 2 KiB sectors, really sealed by the stock crates.

use std::fs::{self, File};

use filecoin_proofs_api::seal::{self, SealCommitPhase1Output};
use filecoin_proofs_api::update::{empty_sector_update_encode_into, generate_partition_proofs};
use filecoin_proofs_api::{
    ApiFeature, RegisteredSealProof, RegisteredUpdateProof, UnpaddedBytesAmount,
};
use tenfold_circuit::{Kind, Miner, Request};

/// A sector's commit phase 1 output, with its miner and number.
pub struct Sealed {
    pub output: SealCommitPhase1Output,
    pub miner: Miner,
    pub sector: u64,
    /// Holds the replica, `sealed`, and its trees in `cache`.
    pub folder: tempfile::TempDir,
}

impl Sealed {
    /// The C1 as JSON, with no wrapper around it.
    pub fn json(&self) -> Vec<u8> {
        serde_json::to_vec(&self.output).unwrap()
    }

    /// Puts new data into the sector, as `update` and `update-cache`, and returns the request that a
    /// node would then make.
    pub fn update(&self) -> Request {
        let seal_type = self.output.registered_proof;
        let update_type = RegisteredUpdateProof::StackedDrg2KiBV1;
        let [old, old_cache, new, new_cache, staged] =
            ["sealed", "cache", "update", "update-cache", "new-data"]
                .map(|name| self.folder.path().join(name));
        fs::create_dir(&new_cache).unwrap();
        fs::write(&new, [0; 2048]).unwrap();

        let data: Vec<u8> = (0..2032).map(|i| (i * i / 11) as u8).collect();
        let (target, size) = (File::create(&staged).unwrap(), UnpaddedBytesAmount(2032));
        let (piece, _) = seal::add_piece(seal_type, &data[..], target, size, &[]).unwrap();
        let encoded = empty_sector_update_encode_into(
            update_type,
            &new,
            &new_cache,
            &old,
            &old_cache,
            &staged,
            &[piece],
        )
        .unwrap();
        let (old_r, new_r, new_d) = (self.output.comm_r, encoded.comm_r_new, encoded.comm_d_new);
        let proofs = generate_partition_proofs(
            update_type,
            old_r,
            new_r,
            new_d,
            old,
            old_cache,
            new,
            new_cache,
        );
        let proofs = proofs.unwrap().into_iter().map(|bytes| bytes.0).collect();
        Request {
            comm_r_old: Some(old_r),
            comm_r_new: Some(new_r),
            comm_d_new: Some(new_d),
            ..Request::new(Kind::Snap, update_type as u64, proofs)
        }
    }

    /// Asks the stock verifier. Call it inside [`super::with_stock_keys`].
    pub fn is_proved_by(&self, proof: &[u8]) -> bool {
        let c1 = &self.output;
        let (prover, sector) = (self.miner.prover_id(), self.sector.into());
        let (kind, ticket, seed) = (c1.registered_proof, c1.ticket, c1.seed);
        seal::verify_seal(
            kind, c1.comm_r, c1.comm_d, prover, sector, ticket, seed, proof,
        )
        .unwrap()
    }
}

/// Seals a sector of varied data, with a 2 KiB proof type.
pub fn seal(kind: RegisteredSealProof, sector: u64) -> Sealed {
    let (miner, ticket, seed) = (Miner(1234), [7; 32], [9; 32]);
    let (prover, id) = (miner.prover_id(), sector.into());
    let folder = tempfile::tempdir().unwrap();
    let [cache, staged, sealed] =
        ["cache", "staged", "sealed"].map(|name| folder.path().join(name));
    fs::create_dir(&cache).unwrap();
    File::create(&sealed).unwrap();

    let data: Vec<u8> = (0..2032).map(|i| (i * i / 7 + sector) as u8).collect();
    let (target, size) = (File::create(&staged).unwrap(), UnpaddedBytesAmount(2032));
    let (piece, _) = seal::add_piece(kind, &data[..], target, size, &[]).unwrap();
    let pieces = &[piece];
    let labels =
        seal::seal_pre_commit_phase1(kind, &cache, &staged, &sealed, prover, id, ticket, pieces);
    let trees = seal::seal_pre_commit_phase2(labels.unwrap(), &cache, &sealed).unwrap();
    if kind.feature_enabled(ApiFeature::SyntheticPoRep) {
        seal::generate_synth_proofs(&cache, &sealed, prover, id, ticket, trees.clone(), pieces)
            .unwrap();
    }
    let output = seal::seal_commit_phase1(&cache, &sealed, prover, id, ticket, seed, trees, pieces);
    Sealed {
        output: output.unwrap(),
        miner,
        sector,
        folder,
    }
}
