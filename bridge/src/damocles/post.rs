//! Answering a `window_post` or `winning_post` task, which names the sectors' files and holds no vanilla proofs.

use bytes::Bytes;
use filecoin_proofs_api::post::generate_single_vanilla_proof;
use filecoin_proofs_api::{PrivateReplicaInfo, RegisteredPoStProof};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tenfold_circuit::Kind;
use tenfold_common::text::describe;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::post_task::{Replica, plan};
use crate::sectors::{PostError, Sector, Unread};
use crate::{Bridge, Failure};

/// The task's output: its proof, or for a WindowPoSt its faulty sectors.
pub(super) async fn answer(bridge: &Bridge, kind: Kind, line: Bytes) -> Result<Value, Failure> {
    match (prove(bridge, kind, line).await, kind) {
        (Ok(proof), Kind::WindowPost) => Ok(json!({"proofs": [proof], "faults": []})),
        (Ok(proof), _) => Ok(json!({"proofs": [proof]})),
        (Err(PostError::Faults(faults)), Kind::WindowPost) => {
            Ok(json!({"proofs": [], "faults": faults}))
        }
        (Err(error), _) => {
            tracing::error!("a {} has failed: {error}", kind.title());
            Err(error.into())
        }
    }
}

async fn prove(bridge: &Bridge, kind: Kind, line: Bytes) -> Result<Vec<u8>, PostError> {
    let planned = spawn_blocking(move || plan(kind, &line)).await;
    let plan = planned.map_err(|error| Failure::Refused(error.to_string()))??;
    let read = |(replica, leaves): (Replica, _)| {
        let (number, comm_r) = (replica.sector_id, replica.comm_r);
        let reading = vanilla_proof(plan.proof_type, replica, leaves);
        (Sector { number, comm_r }, reading)
    };
    let reads = plan.sectors.into_iter().map(read).collect();
    let mut proofs = bridge.reader.read_all(kind, reads).await?.into_iter();

    // Each partition is a job, since a whole deadline may be more than a coordinator takes at once.
    let next = || {
        Some(Vec::from_iter(
            proofs.by_ref().take(plan.proof_type.sector_count()),
        ))
    };
    let partitions = std::iter::from_fn(next).take_while(|sectors| !sectors.is_empty());
    let jobs = (0..).zip(partitions).map(|(index, sectors)| {
        let mut request = plan.request.clone();
        request.partition_index = (kind == Kind::WindowPost).then_some(index);
        async move { bridge.prove_sectors(&request, sectors).await }
    });
    let (mut proof, mut faults) = (Vec::new(), Vec::new());
    for outcome in join_all(jobs).await {
        match outcome {
            Ok(partition) => proof.extend(partition),
            Err(PostError::Faults(more)) => faults.extend(more),
            Err(failure) => return Err(failure),
        }
    }
    match faults.is_empty() {
        true => Ok(proof),
        false => Err(PostError::Faults(faults)),
    }
}

/// Reads on threads of its own, so that a hung disk leaves the other sectors their threads.
async fn vanilla_proof(
    proof_type: RegisteredPoStProof,
    replica: Replica,
    leaves: Vec<u64>,
) -> Result<Vec<u8>, Unread> {
    // The stock reader opens its leaves in parallel, and a WinningPoSt has 66.
    let threads = rayon::ThreadPoolBuilder::new().num_threads(leaves.len().div_ceil(5));
    let threads = threads.panic_handler(drop).build();
    let threads = threads.map_err(|error| Unread::NoAccess(format!("cannot read: {error}")))?;
    let (sender, outcome) = oneshot::channel();
    threads.spawn(move || {
        let (cache, file) = (replica.cache_dir, replica.sealed_file);
        let info = PrivateReplicaInfo::new(proof_type, replica.comm_r, cache, file);
        let read =
            generate_single_vanilla_proof(proof_type, replica.sector_id.into(), &info, &leaves);
        // The receiver is gone if the sector's time has run out.
        let _ = sender.send(read.map_err(|error| describe(&*error)));
    });
    let panicked = |_| Err("its files made the stock reader panic".to_owned());
    outcome
        .await
        .unwrap_or_else(panicked)
        .map_err(Unread::Fault)
}
