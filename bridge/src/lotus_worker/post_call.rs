//! Reading a WindowPoSt or WinningPoSt call, which names the leaves to open and holds no vanilla proofs.

use serde::{Deserialize, Serialize};
use tenfold_circuit::{Kind, Miner, Request};

use super::wire::{Base64, Cid, RpcRequest};
use crate::failure::{Failure, field};

/// A call for one partition.
pub(super) struct Call {
    pub miner: u64,
    /// The PoSt, without its vanilla proofs.
    pub request: Request,
    pub challenges: Vec<Challenge>,
}

/// The leaves to open in one sector. The storage server takes it as it came.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Challenge {
    pub seal_proof: u64,
    pub sector_number: u64,
    #[serde(rename = "SealedCID")]
    pub sealed_cid: Cid,
    pub challenge: Vec<u64>,
    pub update: bool,
}

pub(super) fn window(request: &RpcRequest) -> Result<Call, Failure> {
    let (proof_type, miner, challenges, index, randomness) = request.params()?;
    let mut call = Call::new(Kind::WindowPost, proof_type, miner, challenges, randomness)?;
    call.request.partition_index = Some(index);
    Ok(call)
}

pub(super) fn winning(request: &RpcRequest) -> Result<Call, Failure> {
    let (proof_type, miner, challenges, randomness) = request.params()?;
    Call::new(Kind::WinningPost, proof_type, miner, challenges, randomness)
}

impl Call {
    fn new(
        kind: Kind,
        proof_type: u64,
        miner: u64,
        challenges: Vec<Challenge>,
        Base64(randomness): Base64,
    ) -> Result<Self, Failure> {
        let request = Request {
            miner: Some(Miner(miner)),
            randomness: Some(field("the randomness", &randomness)?),
            ..Request::new(kind, proof_type, Vec::new())
        };
        request.circuit()?;
        Ok(Self {
            miner,
            request,
            challenges,
        })
    }
}
