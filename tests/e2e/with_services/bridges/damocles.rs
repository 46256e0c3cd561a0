//! Damocles's four stages, on sectors that the stock crates sealed and updated.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tenfold_circuit::Kind;
use tenfold_testkit::output_of;

use super::kinds::{assert_valid, assert_valid_for, wait_for_workers};
use super::nodes::Processor;
use super::stored::{RANDOMNESS, STORED, input_of, post_type};
use crate::curio_client::Answer;
use crate::simulator::Simulator;
use crate::support::SIZE;
use crate::with_services::rig::Coordinators;

async fn ask(processor: &mut Processor, task: &Value) -> Answer {
    let line = json!({"id": 7, "task": task}).to_string();
    processor.send(7, &line).answer().await
}

fn post_task(kind: Kind, numbers: &[u64]) -> Value {
    let replica = |&number: &u64| {
        let it = STORED.replica(number).unwrap();
        json!({"sector_id": number, "comm_r": it.comm_r, "cache_dir": it.cache, "sealed_file": it.file})
    };
    let replicas: Value = numbers.iter().map(replica).collect();
    json!({"miner_id": 1234, "proof_type": post_type(kind).0, "replicas": replicas, "seed": RANDOMNESS})
}

/// A PoSt's one proof, or else its faults as the error.
fn post_proof(output: &Value) -> Result<&Value, String> {
    let (proofs, faults) = (output["proofs"].as_array().unwrap(), &output["faults"]);
    match (&proofs[..], faults.as_array().is_none_or(Vec::is_empty)) {
        ([proof], true) => Ok(proof),
        ([], false) => Err(faults.to_string()),
        _ => panic!("{output}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_stage_gets_its_proof_and_a_window_post_names_its_faulty_sectors() {
    let trapdoor = Simulator::of_kinds(SIZE, Kind::ALL);
    let (keys, sealed, update) = (trapdoor.keys.path(), &STORED.sealed[0], &STORED.update);
    let cluster = Coordinators::start(keys, &[], &[]).await;
    let _worker = cluster.simulated_worker("one", trapdoor.fork(Kind::ALL));
    wait_for_workers(&cluster, 1).await;
    let start = |stage: &str, proof_in, flags: &[&str]| {
        Processor::of_stage(
            stage,
            proof_in,
            &cluster,
            &[&["--stage", stage], flags].concat(),
        )
    };

    let prover = sealed.miner.prover_id();
    let task =
        json!({"c1out": sealed.output, "prover_id": prover, "sector_id": 5, "miner_id": 1234});
    let proof = ask(&mut Processor::start(&cluster, &[]), &task)
        .await
        .unwrap();
    assert_valid_for((sealed.miner, 5), keys, &input_of(&sealed.json()), &proof);

    let mut snap = start("snap_prove", |output| Ok(output), &[]);
    let mut task = json!({
        "registered_proof": "StackedDrg2KiBV1",
        "vannilla_proofs": update.vanilla_proofs,
        "comm_r_old": update.comm_r_old,
        "comm_r_new": update.comm_r_new,
        "comm_d_new": update.comm_d_new,
    });
    let proof = ask(&mut snap, &task).await.unwrap();
    assert_valid(keys, &input_of(&update.to_json()), &proof);
    task["comm_d_new"] = json!(update.comm_r_old);
    let error = ask(&mut snap, &task).await.unwrap_err();
    assert!(error.contains("partition 0"), "{error}");

    let mut winning = start("winning_post", post_proof, &[]);
    let mut task = post_task(Kind::WinningPost, &[5]);
    let proof = ask(&mut winning, &task).await.unwrap();
    assert_valid(keys, &STORED.post(Kind::WinningPost, &[5]), &proof);
    task["replicas"][0]["cache_dir"] = json!("gone");
    let error = ask(&mut winning, &task).await.unwrap_err();
    assert_eq!(error, "these sectors are faulty: [5]");

    // Three sectors make a full partition and a short one.
    let mut window = start("window_post", post_proof, &[]);
    let good = post_task(Kind::WindowPost, &[7, 5, 6, 5]);
    let proof = ask(&mut window, &good).await.unwrap();
    assert_valid(keys, &STORED.post(Kind::WindowPost, &[5, 6, 7]), &proof);

    let mut task = good.clone();
    let zeros = cluster.folder.path().join("zeros");
    fs::write(&zeros, [0; 2048]).unwrap();
    task["replicas"][0]["sealed_file"] = json!(zeros);
    task["replicas"][2]["cache_dir"] = json!("gone");
    assert_eq!(ask(&mut window, &task).await.unwrap_err(), "[6,7]");

    // Another sector's files can be read, and only the check of the vanilla proof shows the fault.
    let mut task = good;
    task["replicas"][0]["comm_r"] = task["replicas"][1]["comm_r"].clone();
    assert_eq!(ask(&mut window, &task).await.unwrap_err(), "[7]");

    // Opening a pipe that nobody writes to blocks, as reading a dead network mount does.
    let hung = cluster.folder.path().join("hung");
    fs::create_dir(&hung).unwrap();
    output_of(Command::new("mkfifo").arg(hung.join("p_aux")));
    let mut task = post_task(Kind::WindowPost, &[5, 6]);
    task["replicas"][0]["cache_dir"] = json!(hung);
    let flags = ["--read-timeout=4s", "--parallel-reads=1"];
    let mut impatient = start("window_post", post_proof, &flags);
    assert_eq!(ask(&mut impatient, &task).await.unwrap_err(), "[5]");
}
