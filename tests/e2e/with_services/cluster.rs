//! The real circuit through real RabbitMQ, Redis and MinIO.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bellperson::groth16::{self, Proof, VerifyingKey};
use blstrs::Bls12;
use filecoin_proofs_api::RegisteredSealProof::{
    StackedDrg2KiBV1_1, StackedDrg2KiBV1_2_Feat_NonInteractivePoRep,
};
use filecoin_proofs_api::seal::get_seal_inputs;
use tenfold_circuit::PROOF_BYTES;
use tenfold_common::api::{JobState, JobView, ProofFormat, Via};
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tenfold_testkit::{Cluster, Process, Replay};
use tokio::sync::Mutex;

use crate::simulator::Simulator;
use crate::support::{CIRCUIT, SIZE, Sealed, cache_dir, keys, seal, succeeds, tenfold};

/// Enough for thirteen real proofs on a CPU that other tests use too.
const PROVING_TIMEOUT: Duration = Duration::from_secs(3600);

/// Held by each cluster that uses a shared test key. Queues are named after the key, so two such
/// clusters on one broker would take and purge each other's messages.
pub static TEST_KEY_QUEUES: Mutex<()> = Mutex::const_new(());

pub async fn start(keys: &Path) -> Cluster<'static> {
    let program = Path::new(env!("CARGO_BIN_EXE_tenfold"));
    Cluster::start(program, keys, Rabbit::shared(RabbitVersion::Current)).await
}

/// Starts a `tenfold worker` process that makes real proofs on the CPU.
fn real_worker(cluster: &Cluster<'_>, name: &str) -> Process {
    let mut command = cluster.worker_command(name);
    command.args(["--cpu", "--cache-dir"]).arg(cache_dir());
    Process::start(name, command)
}

/// Submits `body`, and returns the finished job and its proof.
async fn prove(cluster: &Cluster<'_>, body: Vec<u8>) -> (JobView, Vec<u8>) {
    let client = &cluster.admin;
    let submitted = client.submit(&body.into(), &Default::default()).await;
    let id = submitted.unwrap().job.id;
    let ended = tokio::time::timeout(PROVING_TIMEOUT, client.wait(&id, |_| {})).await;
    let job = ended.expect("the job should end").unwrap();
    assert_eq!(job.state, JobState::Done, "{job:#?}");
    (job, client.proof(&id).await.unwrap())
}

/// Asserts that the broker spread the job's partitions over several workers.
fn assert_shared(job: &JobView) {
    let winners: Vec<_> = job.partitions.iter().map(|p| p.winner().unwrap()).collect();
    // On a busy machine, a worker's polling fallback may now and then be quicker than the broker.
    let queued = winners.iter().filter(|attempt| attempt.via == Via::Queue);
    assert!(queued.count() > winners.len() / 2, "{job:#?}");
    let workers: BTreeSet<_> = winners.iter().map(|attempt| &attempt.worker).collect();
    assert!(workers.len() >= 2, "{job:#?}");
}

/// Asserts that the stock `verify_seal` accepts `proof` under the verifying key in `keys`.
fn assert_stock_accepts(keys: &Path, sealed: &Sealed, proof: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("c1"), sealed.json()).unwrap();
    std::fs::write(folder.path().join("proof"), proof).unwrap();
    let (miner, sector) = (sealed.miner, sealed.sector);
    let verify = format!("verify c1 proof --test-keys --stock --miner {miner} --sector {sector}");
    let mut command = tenfold();
    command.current_dir(&folder).env("TENFOLD_KEYS", keys);
    succeeds(command.args(verify.split(' ')));
}

/// Has the cluster's two workers prove a non-interactive sector, and checks both the aggregate and
/// each partition's proof with the stock crates.
async fn prove_13_partitions(cluster: &Cluster<'_>, keys: &Path) {
    let kind = StackedDrg2KiBV1_2_Feat_NonInteractivePoRep;
    let sealed = seal(kind, 8);
    cluster.wait_for_workers(2).await;
    let (job, aggregate) = prove(cluster, sealed.json()).await;
    assert_shared(&job);
    assert_stock_accepts(keys, &sealed, &aggregate);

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
    let key = VerifyingKey::<Bls12>::read(File::open(keys.join(CIRCUIT.vk_file_name())).unwrap());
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
#[ignore = "slow: a real proof"]
async fn a_worker_process_makes_a_proof_that_verify_seal_accepts() {
    let _queues = TEST_KEY_QUEUES.lock().await;
    let (sealed, cluster) = (seal(StackedDrg2KiBV1_1, 8), start(keys()).await);
    let _worker = real_worker(&cluster, "one");
    cluster.wait_for_workers(1).await;
    let (job, proof) = prove(&cluster, sealed.json()).await;
    assert_eq!(job.partitions[0].winner().unwrap().via, Via::Queue);
    assert_stock_accepts(keys(), &sealed, &proof);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_simulated_workers_share_the_13_partitions_of_a_non_interactive_sector() {
    let simulator = Arc::new(Simulator::slow(SIZE, Duration::from_millis(200)));
    simulator.add_srs();
    let cluster = start(simulator.keys.path()).await;
    let _workers = ["one", "two"].map(|name| cluster.local_worker(name, simulator.clone()));
    prove_13_partitions(&cluster, simulator.keys.path()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: makes 13 real proofs"]
async fn two_workers_share_the_13_partitions_of_a_non_interactive_sector() {
    let _queues = TEST_KEY_QUEUES.lock().await;
    let cluster = start(keys()).await;
    let _workers = ["one", "two"].map(|name| real_worker(&cluster, name));
    prove_13_partitions(&cluster, keys()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: makes and checks a 32 GiB C1"]
async fn a_32_gib_sector_goes_to_workers_that_replay_a_gpus_proofs() {
    let replay = Arc::new(Replay::new(Duration::from_millis(200)));
    let cluster = start(replay.keys.path()).await;
    let _workers = ["one", "two", "three"].map(|name| cluster.local_worker(name, replay.clone()));
    cluster.wait_for_workers(3).await;
    let (job, proof) = prove(&cluster, Replay::c1().to_json()).await;
    assert_shared(&job);
    assert!(job.test_key);
    assert_eq!((proof.len(), &proof), (1920, &replay.proof));
}
