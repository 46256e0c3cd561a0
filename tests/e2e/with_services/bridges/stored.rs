//! A provider's sectors on disk, which the stock crates sealed and updated, and which they read for PoSt.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use filecoin_proofs_api::RegisteredSealProof::StackedDrg2KiBV1_1;
use filecoin_proofs_api::post::{
    generate_fallback_sector_challenges, generate_single_vanilla_proof,
};
use filecoin_proofs_api::{PrivateReplicaInfo, RegisteredPoStProof};
use tenfold_circuit::{AnyInput, Claims, Kind, Request};

use crate::support::{Sealed, seal};

pub const RANDOMNESS: [u8; 32] = [0x2a; 32];

pub struct Stored {
    /// Sectors 5, 6 and 7, of which the first has been updated.
    pub sealed: [Sealed; 3],
    pub update: Request,
}

pub static STORED: LazyLock<Stored> = LazyLock::new(|| {
    let sealed = [5, 6, 7].map(|number| seal(StackedDrg2KiBV1_1, number));
    let update = sealed[0].update();
    Stored { sealed, update }
});

/// What a PoSt opens in a sector.
pub struct Replica {
    pub comm_r: [u8; 32],
    pub file: PathBuf,
    pub cache: PathBuf,
}

/// The stock name of a kind of PoSt at 2 KiB, and the chain's number for it.
pub fn post_type(kind: Kind) -> (RegisteredPoStProof, u64) {
    match kind {
        Kind::WinningPost => (RegisteredPoStProof::StackedDrgWinning2KiBV1, 0),
        _ => (RegisteredPoStProof::StackedDrgWindow2KiBV1_2, 10),
    }
}

pub fn challenges(kind: Kind, numbers: &[u64]) -> BTreeMap<u64, Vec<u64>> {
    let ids: Vec<_> = numbers.iter().map(|&number| number.into()).collect();
    let all = generate_fallback_sector_challenges(post_type(kind).0, &RANDOMNESS, &ids, [0; 32]);
    let entry = |(id, leaves)| (u64::from(id), leaves);
    all.unwrap().into_iter().map(entry).collect()
}

pub fn input_of(json: &[u8]) -> AnyInput {
    AnyInput::read(json, &Claims::default()).unwrap()
}

impl Stored {
    pub fn replica(&self, number: u64) -> Option<Replica> {
        let sealed = self.sealed.iter().find(|it| it.sector == number)?;
        let (comm_r, file, cache) = match number {
            5 => (self.update.comm_r_new.unwrap(), "update", "update-cache"),
            _ => (sealed.output.comm_r, "sealed", "cache"),
        };
        let [file, cache] = [file, cache].map(|name| sealed.folder.path().join(name));
        Some(Replica {
            comm_r,
            file,
            cache,
        })
    }

    pub fn vanilla_proof(&self, kind: Kind, number: u64, leaves: &[u64]) -> Option<Vec<u8>> {
        let (replica, proof_type) = (self.replica(number)?, post_type(kind).0);
        let info = PrivateReplicaInfo::new(proof_type, replica.comm_r, replica.cache, replica.file);
        Some(generate_single_vanilla_proof(proof_type, number.into(), &info, leaves).unwrap())
    }

    /// The PoSt over these sectors, for checking a proof.
    pub fn post(&self, kind: Kind, numbers: &[u64]) -> AnyInput {
        let read = |(number, leaves): (u64, Vec<_>)| self.vanilla_proof(kind, number, &leaves);
        let proofs = challenges(kind, numbers).into_iter().filter_map(read);
        let request = Request {
            randomness: Some(RANDOMNESS),
            ..Request::new(kind, post_type(kind).1, proofs.collect())
        };
        input_of(&request.to_json())
    }
}
