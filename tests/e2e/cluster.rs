//! The real circuit through real RabbitMQ, Redis and MinIO.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bellperson::groth16::{self, Proof, VerifyingKey};
use blstrs::Bls12;
use filecoin_proofs_api::RegisteredSealProof;
use filecoin_proofs_api::seal::get_seal_inputs;
use tenfold_circuit::PROOF_BYTES;
use tenfold_common::api::{JobState, JobView, ProofFormat, Via};
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tenfold_testkit::{Cluster, Process, Replay};

use crate::support::{SIZE, cache_dir, keys, seal, succeeds, tenfold_with_keys};

/// Thirteen proofs on a CPU that other tests use too.
const PROVING_PATIENCE: Duration = Duration::from_secs(3600);

async fn start(keys: &Path) -> Cluster<'static> {
    let program = Path::new(env!("CARGO_BIN_EXE_tenfold"));
    Cluster::start(program, keys, Rabbit::shared(RabbitVersion::Current)).await
}

/// Submits `body`, and returns its job and proof once the work has been shared through the broker.
async fn prove(cluster: &Cluster<'_>, body: Vec<u8>) -> (JobView, Vec<u8>) {
    let client = &cluster.admin;
    let id = client
        .submit(&body.into(), &Default::default())
        .await
        .unwrap()
        .job
        .id;
    let ended = tokio::time::timeout(PROVING_PATIENCE, client.wait(&id, |_| {})).await;
    let job = ended.expect("the job should end").unwrap();
    assert_eq!(job.state, JobState::Done, "{job:#?}");
    let winners: Vec<_> = job.partitions.iter().map(|p| p.winner().unwrap()).collect();
    // On a machine this busy, the safety net may now and then be quicker than the broker.
    let queued = winners.iter().filter(|attempt| attempt.via == Via::Queue);
    assert!(queued.count() > winners.len() / 2, "{job:#?}");
    let workers: BTreeSet<_> = winners.iter().map(|attempt| &attempt.worker).collect();
    assert!(workers.len() >= 2, "{job:#?}");
    (job, client.proof(&id).await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn two_workers_share_the_13_partitions_of_a_non_interactive_sector() {
    let kind = RegisteredSealProof::StackedDrg2KiBV1_2_Feat_NonInteractivePoRep;
    let sealed = seal(kind, 8);
    let cluster = start(keys()).await;
    let _workers = ["one", "two"].map(|name| {
        let mut command = cluster.worker_command(name);
        command.args(["--cpu", "--cache-dir"]).arg(cache_dir());
        Process::start(name, command)
    });
    cluster.wait_for_workers(2).await;
    let (job, aggregate) = prove(&cluster, sealed.json()).await;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("c1"), sealed.json()).unwrap();
    std::fs::write(folder.path().join("proof"), aggregate).unwrap();
    let stock = "verify c1 proof --stock --miner 1234 --sector 8";
    succeeds((tenfold_with_keys().current_dir(&folder)).args(stock.split(' ')));

    let proof = cluster.admin.proof_as(&job.id, ProofFormat::Partitions);
    let proof = proof.await.unwrap();
    assert_eq!((job.partitions.len(), proof.len()), (13, 13 * PROOF_BYTES));

    let (c1, prover, sector) = (
        &sealed.output,
        sealed.miner.prover_id(),
        sealed.sector.into(),
    );
    let inputs = get_seal_inputs(
        kind, c1.comm_r, c1.comm_d, prover, sector, c1.ticket, c1.seed,
    );
    let key = VerifyingKey::<Bls12>::read(File::open(keys().join(SIZE.vk_file_name())).unwrap());
    let (inputs, key) = (
        inputs.unwrap(),
        groth16::prepare_verifying_key(&key.unwrap()),
    );
    assert_eq!(inputs.len(), 13);
    for (inputs, proof) in inputs.iter().zip(proof.chunks(PROOF_BYTES)) {
        assert!(groth16::verify_proof(&key, &Proof::read(proof).unwrap(), inputs).unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_32_gib_sector_goes_to_workers_that_replay_a_gpus_proofs() {
    let replay = Arc::new(Replay::new(Duration::from_millis(200)));
    let cluster = start(replay.keys.path()).await;
    let _workers = ["one", "two", "three"].map(|name| cluster.local_worker(name, replay.clone()));
    cluster.wait_for_workers(3).await;
    let (job, proof) = prove(&cluster, Replay::c1().to_json()).await;
    assert!(job.test_key);
    assert_eq!((proof.len(), &proof), (1920, &replay.proof));
}
