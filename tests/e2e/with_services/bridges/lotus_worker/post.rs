//! PoSt, whose vanilla proofs come from the miner's storage.

use std::fs;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tenfold_circuit::Kind;
use tenfold_testkit::lotus::{Storage, Worker};
use tenfold_testkit::{free_port, until};

use super::{COMMIT2, Lotus, replica_cid};
use crate::node_checks::failed_checks;
use crate::simulator::Simulator;
use crate::support::SIZE;
use crate::with_services::bridges::kinds::{assert_valid, assert_valid_for};
use crate::with_services::bridges::stored::{RANDOMNESS, STORED, challenges, input_of, post_type};
use crate::with_services::rig::Coordinators;

const WINDOW: &str = "post/v0/windowproof";
const WINNING: &str = "post/v0/winningproof";

/// Reads the stored sectors, and damages the vanilla proof of sector `damaged`.
fn storage(damaged: Option<u64>) -> Storage {
    Arc::new(move |request: &Value| {
        let (sector, is_winning) = (&request["Sector"], request["ProofType"] == 0);
        let number = sector["SectorNumber"].as_u64().unwrap();
        assert_eq!(
            (&request["Miner"], &sector["Update"]),
            (&json!(1234), &json!(number == 5))
        );
        let kind = if is_winning {
            Kind::WinningPost
        } else {
            Kind::WindowPost
        };
        let leaves: Vec<u64> = serde_json::from_value(sector["Challenge"].clone()).unwrap();
        let mut proof = (STORED.vanilla_proof(kind, number, &leaves)).ok_or("sector not found")?;
        proof[200] ^= u8::from(damaged == Some(number));
        Ok(proof)
    })
}

async fn ask(worker: &Worker, kind: Kind, numbers: &[u64]) -> Result<Value, String> {
    let challenge = |(number, leaves): (u64, Vec<u64>)| {
        let comm_r = STORED.replica(number).map_or([1; 32], |it| it.comm_r);
        json!({
            "SealProof": 5, "SectorNumber": number, "SealedCID": replica_cid(comm_r),
            "Challenge": leaves, "Update": number == 5,
        })
    };
    let sectors: Value = challenges(kind, numbers)
        .into_iter()
        .map(challenge)
        .collect();
    let (proof_type, seed) = (post_type(kind).1, STANDARD.encode(RANDOMNESS));
    let (method, params) = match kind {
        Kind::WindowPost => (
            "GenerateWindowPoSt",
            json!([proof_type, 1234, sectors, 1, seed]),
        ),
        _ => (
            "GenerateWinningPoSt",
            json!([proof_type, 1234, sectors, seed]),
        ),
    };
    worker.call(method, params).await
}

fn start(cluster: &Coordinators) -> Lotus {
    let flags = ["--window-post", "--winning-post"];
    let lotus = Lotus::start(cluster, 1234, cluster.folder.path(), &flags);
    lotus.miner.set_storage(None, storage(None));
    lotus
}

#[tokio::test(flavor = "multi_thread")]
async fn a_miner_gets_all_four_kinds_for_a_sector_that_the_stock_crates_sealed_and_updated() {
    let trapdoor = Simulator::of_kinds(SIZE, Kind::ALL);
    let (keys, sealed) = (trapdoor.keys.path(), &STORED.sealed[0]);
    let cluster = Coordinators::start(keys, &[], &[]).await;
    let _worker = cluster.simulated_worker("one", trapdoor.fork(Kind::ALL));
    let lotus = start(&cluster);
    for input in [input_of(&sealed.json()), input_of(&STORED.update.to_json())] {
        let proof = lotus.result(&lotus.call(5, &input).await).await.unwrap();
        assert_valid_for((sealed.miner, 5), keys, &input, &proof);
    }
    let assert_proves = |proof: &Value, kind, numbers: &[u64]| {
        assert_eq!(proof["PoStProof"], post_type(kind).1);
        let bytes = STANDARD.decode(proof["ProofBytes"].as_str().unwrap());
        assert_valid(keys, &STORED.post(kind, numbers), &bytes.unwrap());
    };
    let winning = lotus.miner.worker_for(WINNING).await;
    let answer = ask(&winning, Kind::WinningPost, &[5]).await.unwrap();
    assert_proves(&answer[0], Kind::WinningPost, &[5]);
    let window = lotus.miner.worker_for(WINDOW).await;
    let answer = ask(&window, Kind::WindowPost, &[5, 6]).await.unwrap();
    assert_proves(&answer["PoStProofs"], Kind::WindowPost, &[5, 6]);
    assert_eq!(answer["Skipped"], Value::Null);

    // Sector 8 is not stored, and only checking the vanilla proof of sector 6 shows its fault.
    lotus.miner.set_storage(None, storage(Some(6)));
    for (numbers, skipped) in [([7, 8], 8), ([6, 7], 6)] {
        let answer = ask(&window, Kind::WindowPost, &numbers).await.unwrap();
        assert_eq!(
            answer["Skipped"],
            json!([{"Miner": 1234, "Number": skipped}])
        );
        assert_eq!(answer["PoStProofs"]["ProofBytes"], Value::Null);
    }
    assert!(lotus.miner.has(&window));

    let config =
        "[Proving]\n  #DisableBuiltinWindowPoSt = true\n  DisableBuiltinWinningPoSt = true";
    fs::write(cluster.folder.path().join("config.toml"), config).unwrap();
    let doctor = || {
        let mut command = cluster.command(["doctor", "lotus", "--config=config.toml"]);
        failed_checks(command.env("MINER_API_INFO", lotus.miner.api_info()))
    };
    assert_eq!(doctor(), ["WinningPoSt"]);

    // Storage that only the bridge cannot reach must not make its sectors faulty.
    lotus.miner.set_storage(Some(free_port()), storage(None));
    assert_eq!(doctor(), ["storage", "WinningPoSt"]);
    let error = ask(&window, Kind::WindowPost, &[7]).await.unwrap_err();
    assert!(error.contains("cannot use the storage"), "{error}");
    until("it steps back", async || !lotus.miner.has(&window)).await;
    lotus
        .logs("leaving WindowPoSt to Lotus: one has failed")
        .await;

    // A method that it lacks is no PoSt, but a call of an unknown proof type is one that fails.
    winning.call("Enabled", json!([])).await.unwrap_err();
    assert_eq!(
        winning.call("Session", json!([])).await.unwrap(),
        winning.session
    );
    let unknown = json!([99, 1234, [], STANDARD.encode(RANDOMNESS)]);
    winning
        .call("GenerateWinningPoSt", unknown)
        .await
        .unwrap_err();
    until("it steps back", async || !lotus.miner.has(&winning)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bridge_leaves_post_to_lotus_while_the_cluster_cannot_prove_it() {
    let kinds = [Kind::PoRep, Kind::WindowPost, Kind::WinningPost];
    let trapdoor = Simulator::of_kinds(SIZE, &kinds);
    let mut cluster = Coordinators::start(trapdoor.keys.path(), &["--lease=4s"], &[]).await;
    let lotus = start(&cluster);
    lotus
        .logs("leaving WindowPoSt to Lotus: no live worker")
        .await;
    lotus.miner.worker_for(COMMIT2).await;
    assert_eq!(Vec::from_iter(lotus.miner.tasks().await), [COMMIT2]);

    let worker = cluster.simulated_worker("one", trapdoor.fork(&[Kind::WindowPost]));
    let first = lotus.miner.worker_for(WINDOW).await;
    cluster.front.kill();
    until("it steps back", async || !lotus.miner.has(&first)).await;
    cluster.front.restart();
    let second = lotus.miner.worker_for(WINDOW).await;
    assert_ne!(first.session, second.session);
    assert!(!lotus.miner.tasks().await.contains(WINNING));
    drop(worker);
    until("it steps back", async || !lotus.miner.has(&second)).await;
}
