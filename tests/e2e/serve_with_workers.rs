//! `tenfold serve` as the only service of workers on other machines.

use std::sync::Arc;
use std::time::Duration;

use tenfold_circuit::sample;
use tenfold_client::Client;
use tenfold_common::api::{JobState, Outcome};
use tenfold_coordinator::tokens::{Role, TokenFile};
use tenfold_testkit::{Process, eventually, free_port, until};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;

use crate::simulator::Simulator;
use crate::support::{SIZE, tenfold};

#[tokio::test(flavor = "multi_thread")]
async fn serve_without_a_prover_needs_no_proving_key_and_its_restart_costs_workers_nothing() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (prover, tokens) = (Simulator::new(SIZE), folder.path().join("tokens"));
    let [node, rented] =
        [("node", Role::Submitter), ("rented", Role::Worker)].map(|(name, role)| {
            let token = TokenFile::new(tokens.clone()).create(name.parse().unwrap(), role);
            Client::new(&format!("http://127.0.0.1:{port}"), Some(token.unwrap())).unwrap()
        });
    let mut serve = tenfold();
    serve
        .current_dir(&folder)
        .env("TENFOLD_KEYS", prover.keys.path());
    serve.args(["serve", "--no-prover", "--test-keys", "--tokens=tokens"]);
    serve.arg(format!("--listen=127.0.0.1:{port}"));
    let mut server = Process::start("serve", serve);
    until("it is ready", async || node.ready().await.is_ok()).await;

    let (prover, c1) = (Arc::new(prover), sample(SIZE, 1));
    let _released = prover.release_on_drop();
    prover.hold(c1.statement());
    let options = WorkerOptions::new("rented".parse().unwrap());
    let worker = Worker::without_broker(prover.clone(), Arc::new(rented), options);
    tokio::spawn(worker.run(CancellationToken::new()));
    let submitted = node.submit(&c1.to_json().into(), &Default::default()).await;
    let id = submitted.unwrap().job.id;
    until("it is being proved", async || {
        node.job(&id, Duration::ZERO).await.unwrap().state == JobState::Proving
    })
    .await;
    server.restart();
    until("it is ready", async || node.ready().await.is_ok()).await;
    prover.release();

    let job = node.wait(&id, |_| {}).await.unwrap();
    let outcomes = job.partitions[0].attempts.iter().map(|it| it.outcome);
    assert_eq!(Vec::from_iter(outcomes), [Some(Outcome::Proved)]);
    let proof = node.proof(&id).await.unwrap();
    (prover.verifier.verify_sector(c1.statement(), &proof)).unwrap();
    server.signal("TERM");
    let status = eventually("it exits", async || server.exit_status()).await;
    assert!(status.success());
}
