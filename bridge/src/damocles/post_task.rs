//! Reading a `window_post` or `winning_post` task, and finding the leaves that it challenges.

use std::collections::BTreeMap;
use std::path::PathBuf;

use filecoin_proofs_api::RegisteredPoStProof;
use filecoin_proofs_api::post::generate_fallback_sector_challenges;
use serde::Deserialize;
use tenfold_circuit::{Kind, Miner, Request};
use tenfold_common::text::{describe, plain};

use crate::Failure;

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
pub(super) struct Replica {
    pub sector_id: u64,
    pub comm_r: [u8; 32],
    pub cache_dir: PathBuf,
    pub sealed_file: PathBuf,
}

/// A task, ready for its sectors to be read.
pub(super) struct Plan {
    pub proof_type: RegisteredPoStProof,
    /// The PoSt, without its vanilla proofs.
    pub request: Request,
    /// Each sector with its challenged leaves, in ascending order and without repeats.
    pub sectors: Vec<(Replica, Vec<u64>)>,
}

pub(super) fn plan(kind: Kind, line: &[u8]) -> Result<Plan, Failure> {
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::{Value, json};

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
