//! A `window_post` or `winning_post` task, which names the sectors' files and holds no vanilla proofs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytes::Bytes;
use filecoin_proofs_api::post::{
    generate_fallback_sector_challenges, generate_single_vanilla_proof,
};
use filecoin_proofs_api::{PrivateReplicaInfo, RegisteredPoStProof};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tenfold_circuit::{Kind, Miner, Request};
use tenfold_common::text::{describe, plain};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use crate::sectors::{PostError, Sector, Unread};
use crate::{Bridge, Failure};

#[derive(Deserialize)]
struct Line {
    task: PostTask,
}

#[derive(Deserialize)]
struct PostTask {
    miner_id: u64,
    proof_type: RegisteredPoStProof,
    replicas: Vec<Replica>,
    seed: [u8; 32],
}

#[derive(Deserialize)]
struct Replica {
    sector_id: u64,
    comm_r: [u8; 32],
    cache_dir: PathBuf,
    sealed_file: PathBuf,
}

/// A task, ready for its sectors to be read.
struct Plan {
    proof_type: RegisteredPoStProof,
    /// The PoSt, without its vanilla proofs.
    request: Request,
    /// Each sector with its challenged leaves, in ascending order and without repeats.
    sectors: Vec<(Replica, Vec<u64>)>,
}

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

fn plan(kind: Kind, line: &[u8]) -> Result<Plan, Failure> {
    let refused = |why: String| Failure::Refused(plain(&why, 300));
    let line = serde_json::from_slice(line);
    let Line { task } = line.map_err(|error| refused(format!("the task is malformed: {error}")))?;
    let (proof_type, miner) = (task.proof_type, Miner(task.miner_id));
    let request = Request {
        miner: Some(miner),
        randomness: Some(task.seed),
        // The stock types are in the order of the chain's numbers.
        ..Request::new(kind, proof_type as u64, Vec::new())
    };
    let other_stage = |_| {
        format!(
            "this processor serves {}, and the task is {proof_type:?}",
            kind.title()
        )
    };
    request.circuit().map_err(other_stage).map_err(refused)?;

    // The chain repeats a good sector in the place of each skipped one.
    let by_number = |replica: Replica| (replica.sector_id.into(), replica);
    let replicas: BTreeMap<_, _> = task.replicas.into_iter().map(by_number).collect();
    if kind == Kind::WinningPost && replicas.len() > 1 {
        return Err(refused("a WinningPoSt has only one sector".to_owned()));
    }
    let ids: Vec<_> = replicas.keys().copied().collect();
    let leaves =
        generate_fallback_sector_challenges(proof_type, &task.seed, &ids, miner.prover_id());
    let leaves = leaves.map_err(|error| refused(describe(&*error)))?;
    Ok(Plan {
        proof_type,
        request,
        sectors: replicas.into_values().zip(leaves.into_values()).collect(),
    })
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn line(proof_type: &str, seed: u8, sectors: &[u64]) -> Vec<u8> {
        let (seed, comm_r) = ([seed; 32], [0; 32]);
        let replica =
            |id| json!({"sector_id": id, "comm_r": comm_r, "cache_dir": "c", "sealed_file": "s"});
        let replicas: Value = sectors.iter().map(replica).collect();
        let task =
            json!({"miner_id": 1, "proof_type": proof_type, "replicas": replicas, "seed": seed});
        json!({"id": 1, "task": task}).to_string().into_bytes()
    }

    #[test]
    fn a_stock_name_gives_the_chains_number_and_a_bad_task_is_named() {
        let (window, winning) = ("StackedDrgWindow32GiBV1_2", "StackedDrgWinning64GiBV1");
        for (kind, name, number) in [
            (Kind::WinningPost, winning, 4),
            (Kind::WindowPost, "StackedDrgWindow8MiBV1", 6),
            (Kind::WindowPost, window, 13),
        ] {
            let request = plan(kind, &line(name, 1, &[1])).unwrap().request;
            assert_eq!(request.registered_proof, number);
        }
        for (line, reason) in [
            (line(window, 1, &[1]), "serves WinningPoSt"),
            (line(winning, 1, &[1, 2]), "only one sector"),
            (line(winning, 1, &[]), "no sectors"),
            (line(winning, 255, &[1]), "randomness"),
            (line("32GiB", 1, &[1]), "unknown variant"),
        ] {
            let error = plan(Kind::WinningPost, &line).err().unwrap().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn sectors_are_sorted_without_repeats_and_a_damaged_task_never_panics(
            mut sectors in vec(0..9_u64, 1..9),
            damage: (prop::sample::Index, u8),
        ) {
            let mut line = line("StackedDrgWindow2KiBV1_2", 1, &sectors);
            let planned = plan(Kind::WindowPost, &line).unwrap().sectors;
            sectors.sort_unstable();
            sectors.dedup();
            prop_assert_eq!(Vec::from_iter(planned.iter().map(|it| it.0.sector_id)), sectors);
            *damage.0.get_mut(&mut line) = damage.1;
            drop(plan(Kind::WindowPost, &line));
        }
    }
}
